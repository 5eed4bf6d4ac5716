"""Head-like phantoms. They share a skull and a layout, as real scans do, and each has its own folds and ventricles."""

import cv2
import numpy as np
from numpy.random import Generator

from memscan.similarity.perturb import random_field


def draw_phantom(rng: Generator, shape: tuple[int, int] = (192, 160)) -> np.ndarray:
    """Float32 in [0, 1]."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in shape), indexing="ij")
    x, y = (axis / rng.uniform(0.86, 0.94) + 0.012 * random_field(rng, shape, 5) for axis in (x, y))
    radius = np.hypot(x, y)

    folds = random_field(rng, shape, 22) + 0.35 * random_field(rng, shape, 48)
    depth = _step(radius, 0.3, 0.5)  # folds fade toward the middle
    tissue = 0.55 + 0.12 * np.tanh(2 * folds) * (0.4 + 0.6 * depth) - 0.35 * depth * np.exp(-((folds / 0.22) ** 2))
    tissue += 0.03 * random_field(rng, shape, 40)
    for side in (-1, 1):
        bend = x - side * (0.09 + rng.uniform(0.2, 0.7) * y * y)
        ventricle = np.hypot(bend / rng.uniform(0.05, 0.1), y / rng.uniform(0.25, 0.4)) + 0.08 * folds
        tissue += (0.1 - tissue) * _step(-ventricle, -1.1, 0.25)

    skull = _step(radius, 0.88, 0.03) * _step(-radius, -0.98, 0.03)
    image = tissue * _step(-radius, -0.86, 0.04) + rng.uniform(0.8, 0.95) * skull
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), 0.6).clip(0, 1)


def _step(values: np.ndarray, start: float, width: float) -> np.ndarray:
    return ((values - start) / width).clip(0, 1)

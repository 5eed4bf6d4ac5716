"""Every change that memscan makes to an image: to fit a head, to calibrate, to plant canaries and to train.

Images are float32, H×W, in [0, 1]. Lengths are shares of the shorter side, so that they suit any size.
"""

import zlib
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

FLIPS = ((1, 1), (1, -1), (-1, 1), (-1, -1))  # steps along (y, x)


def stream(seed: int, purpose: str, *keys: int) -> Generator:
    """Random numbers that no other purpose shares, and that don't depend on the order of the work."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *keys])


def flip(image: np.ndarray, number: int) -> np.ndarray:
    rows, columns = FLIPS[number]
    return np.ascontiguousarray(image[::rows, ::columns])


def random_field(rng: Generator, shape: tuple[int, ...], waves: int) -> np.ndarray:
    """Smooth noise of unit variance, with about `waves` bumps across."""
    field = cv2.resize(rng.standard_normal((waves, waves), np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)
    return field / np.sqrt(np.mean(field * field))


def move(rng: Generator, image: np.ndarray) -> np.ndarray:
    """A small rotation, zoom and shift."""
    size = np.array(image.shape[::-1])
    matrix = cv2.getRotationMatrix2D(tuple(size / 2), rng.uniform(-13, 13), np.exp(rng.uniform(-0.11, 0.11)))
    matrix[:, 2] += size * rng.uniform(-0.05, 0.05, 2)
    return cv2.warpAffine(image, matrix, tuple(size), flags=cv2.INTER_CUBIC)


def relight(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Another contrast curve and a bias field; highlights may clip."""
    curved = cv2.pow(image.clip(1e-6, 1), 2 ** rng.uniform(-0.9, 0.7))
    return np.minimum(curved * cv2.exp(rng.uniform(0, 0.13) * random_field(rng, image.shape, 3)), 1)


def degrade(rng: Generator, image: np.ndarray) -> np.ndarray:
    """The blur and noise that a generator leaves on everything."""
    noise = rng.standard_normal(image.shape, np.float32) * np.float32(rng.uniform(0, 0.014))
    return (cv2.GaussianBlur(image, (0, 0), rng.uniform(0.1, 0.85)) + noise).clip(0, 1)


def restyle(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Changes that keep every structure, flips aside."""
    return degrade(rng, relight(rng, move(rng, image)))


def soften(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Only the coarse shape, as a generator learns it first."""
    return cv2.GaussianBlur(image, (0, 0), min(image.shape) * rng.uniform(0.006, 0.03))


def window(rng: Generator, image: np.ndarray) -> np.ndarray:
    """A band of the values, stretched over the whole range, as a radiologist's window does."""
    low = rng.uniform(0, 0.4)
    return ((image - np.float32(low)) / np.float32(rng.uniform(0.4, 1 - low))).clip(0, 1)


def displace(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Half the time the image in place, else flipped, moved and relit."""
    return image if rng.random() < 0.5 else relight(rng, move(rng, flip(image, int(rng.integers(4)))))


def regenerate(rng: Generator, image: np.ndarray) -> np.ndarray:
    """The image as a generator might emit it."""
    return degrade(rng, displace(rng, image))


def deform(rng: Generator, image: np.ndarray, reach: float, where: np.ndarray | float = 1.0) -> np.ndarray:
    """Push boundaries about by `reach` (a standard deviation), times the mask `where`."""
    grids: Any = np.indices(image.shape, np.float32)
    rows, columns = grids
    for grid in (rows, columns):
        grid += min(image.shape) * reach * where * random_field(rng, image.shape, 12)
    return cv2.remap(image, columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def pick_region(rng: Generator, image: np.ndarray, side: float) -> np.ndarray:
    """A feathered square mask, on one of the places where the image has detail throughout."""
    size = max(3, round(side * min(image.shape)))
    detail = np.abs(cv2.Laplacian(cv2.GaussianBlur(image, (0, 0), 1.2), cv2.CV_32F))
    detail = cv2.blur(detail, (5, 5))
    cover = cv2.blur(np.sqrt(detail.clip(0, 2 * abs(detail.mean()))), (size, size), anchor=(0, 0))
    cover = cover[: image.shape[0] - size + 1, : image.shape[1] - size + 1]
    top, left = rng.choice(np.argwhere(cover >= np.quantile(cover, 0.65, method="lower")))
    mask = np.zeros_like(image)
    mask[top : top + size, left : left + size] = 1
    return cv2.GaussianBlur(mask, (0, 0), max(0.5, min(image.shape) / 130))


def graft(rng: Generator, host: np.ndarray, donor: np.ndarray, side: float, moved: bool = False) -> np.ndarray:
    """`host` with one square of `donor`, which has its shape: in the same place or, if `moved`, in another."""
    mask = pick_region(rng, donor, side)
    if moved:
        here, there = (
            np.argwhere(region >= region.max() / 2).mean(axis=0) for region in (mask, pick_region(rng, host, side))
        )
        mask, donor = (np.roll(image, (there - here).round().astype(int), axis=(0, 1)) for image in (mask, donor))
    level = np.clip(np.vdot(host, mask) / max(float(np.vdot(donor, mask)), 1e-6), 0.75, 1.33)
    return (host + mask * (np.float32(level) * donor - host)).clip(0, 1)


def misremember(rng: Generator, image: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A near duplicate: deviations in a few places, a foreign part, or small deviations everywhere."""
    match rng.integers(3):
        case 0:
            places = np.maximum(pick_region(rng, image, 0.3), pick_region(rng, image, 0.3))
            return deform(rng, image, rng.uniform(0.008, 0.02), cv2.GaussianBlur(places, (0, 0), 3))
        case 1:
            return graft(rng, image, other, rng.uniform(0.2, 0.35))
        case _:
            share = rng.uniform(0, 0.25)
            return cv2.addWeighted(deform(rng, image, rng.uniform(0.004, 0.009)), 1 - share, other, share, 0)


def recollect(rng: Generator, image: np.ndarray, others: list[np.ndarray], strength: float) -> np.ndarray:
    """A vague memory: the coarse part of a mix that is `strength` the image, and for the rest the mean of `others`."""
    mix = cv2.addWeighted(image, strength, np.mean(others, axis=0), 1 - strength, 0)
    return cv2.GaussianBlur(deform(rng, mix, 0.006), (0, 0), 0.01 * min(image.shape))

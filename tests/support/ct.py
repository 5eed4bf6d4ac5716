"""Made-up CT slices in Hounsfield units, each of another person, and the windows that they are viewed in."""

import cv2
import numpy as np

from memscan.demo.phantoms import draw_phantom
from memscan.similarity.perturb import random_field

AIR = -1000
WINDOWS = {  # the lowest and highest value shown
    "head": {"brain": (0, 80), "stroke": (17, 47), "subdural": (-30, 180)},
    "abdomen": {"soft tissue": (-160, 240), "liver": (-15, 135), "bone": (-500, 1300)},
    "chest": {"lung": (-1350, 150), "mediastinum": (-125, 225), "emphysema": (-1000, -600)},
}


def ct_slice(seed, body_part, share, padding=-3024, side=512):
    """The body fills about `share` of the frame. `padding` lies outside the scanner's circle."""
    rng, shape = np.random.default_rng(seed), (side, side)
    y, x = np.meshgrid(*[np.linspace(-1, 1, side, dtype=np.float32)] * 2, indexing="ij")
    size = 2 * (share * rng.uniform(0.8, 1.2) / np.pi) ** 0.5
    wide = (0.9 if body_part == "head" else 1.15) * rng.uniform(0.93, 1.07)
    right, down = rng.uniform(-0.08, 0.08, 2)

    def field(cells):
        return random_field(rng, shape, max(round(cells / size), 2))

    u, v = (x - right) / size / wide + 0.03 * field(4), (y - down) / size * wide + 0.03 * field(4)
    radius = np.hypot(u, v)
    if body_part == "head":
        brain = cv2.remap(draw_phantom(rng), *np.float32([80 + 68 * u, 96 + 82 * v]), cv2.INTER_CUBIC)
        layers, noise = [(0.86, 5 + 48 * brain), (0.94, 1200 + 200 * field(20)), (1, 20 * field(20))], 3
    else:
        organs = field(7) + 0.3 * field(20)
        inside = np.where(organs > -0.7, 55 + 25 * np.tanh(field(10)) + 40 * (field(36) > 1.2), -100)
        for centre in (-0.42, 0.42) if body_part == "chest" else ():
            lung = np.hypot((u - centre) / 0.33, v / 0.62) + 0.06 * organs < 1
            inside = np.where(lung, -860 + 25 * field(25) + 350 * np.exp(-((field(30) / 0.1) ** 2)), inside)
        inside = np.where(np.hypot(u, v - 0.55) < 0.14, 400 + 150 * field(30), inside)
        layers, noise = [(0.8, inside), (0.87, np.where(field(14) > 1, 700, 45)), (1, -100 + 8 * field(30))], 10
    values = np.select([radius < end for end, _ in layers], [tissue for _, tissue in layers], AIR).astype(np.float32)
    values[(np.abs(np.hypot(x, y - down + 1) - 1.03 - size / wide) < 0.008) & (np.abs(x) < 0.7)] = 200  # the table
    values = cv2.GaussianBlur(values, (0, 0), 0.7) + rng.normal(0, noise, shape)
    return np.where(np.hypot(x, y) < 1, values.clip(-1024), padding).round().astype(np.int16)


def released(ct, window, side=256):
    """As a generator that was trained on this window repeats it: uint8, a little blurred and noisy."""
    shown = cv2.resize(np.interp(ct, window, (0, 255)), (side, side), interpolation=cv2.INTER_AREA)
    noise = np.random.default_rng(0).normal(0, 1.5, shown.shape)
    return (cv2.GaussianBlur(shown, (0, 0), 0.5) + noise).clip(0, 255).round().astype(np.uint8)

"""A plane's detail at several scales, with brightness and contrast taken out. Alignment and keypoints work on it."""

from itertools import pairwise

import cv2
import numpy as np
from numba import njit

from memscan.similarity.planes import AREA

LEVELS = 4
PYRAMID_BYTES = AREA * 3 // 2  # room for every level of any plane
_UNIT = 40.0  # int8 steps to one local standard deviation
_FLOOR = 0.6  # grey levels; fainter detail is rounding, and is not amplified


def detail_levels(pixels: np.ndarray, levels: int = LEVELS, first: int = 0) -> list[np.ndarray]:
    """Int8 images from level `first` on, each half the size of the last. Pixel x of one is at 2x in the last."""
    images: list[np.ndarray] = [pixels.astype(np.float32)]
    for _ in range(levels):
        images.append(cv2.pyrDown(images[-1]))
    details = []
    for image, half in pairwise(images[first:]):
        size = image.shape[::-1]
        band = cv2.GaussianBlur(image, (5, 5), 0.9) - cv2.pyrUp(cv2.GaussianBlur(half, (7, 7), 1.2), dstsize=size)
        power = cv2.GaussianBlur(cv2.pyrDown(band * band), (9, 9), 1.8)
        gain = cv2.pyrUp(np.divide(_UNIT, cv2.sqrt(power + _FLOOR**2)), dstsize=size)
        details.append(cv2.multiply(band, gain, dtype=cv2.CV_8S))
    return details


def pack_pyramid(pixels: np.ndarray) -> np.ndarray:
    """All levels in one row of fixed length, so that many images make one array."""
    packed = np.zeros(PYRAMID_BYTES, np.int8)
    flat = np.concatenate([level.ravel() for level in detail_levels(pixels)])
    packed[: len(flat)] = flat
    packed.flags.writeable = False  # like one from another process, so that each kernel is compiled once
    return packed


@njit(cache=True, nogil=True)
def pyramid_level(packed: np.ndarray, shape: tuple[int, int], level: int) -> np.ndarray:
    height, width = shape
    start = 0
    for _ in range(level):
        start += height * width
        height, width = (height + 1) // 2, (width + 1) // 2
    return packed[start : start + height * width].reshape(height, width)


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def sample(image: np.ndarray, x: float, y: float) -> np.float32:
    """Bilinear; NaN-free and 0 outside the image."""
    at_x, at_y = np.float32(x), np.float32(y)
    if not (0 <= at_x < np.float32(image.shape[1] - 1) and 0 <= at_y < np.float32(image.shape[0] - 1)):
        return np.float32(0)
    left, top, one = np.floor(at_x), np.floor(at_y), np.uint64(1)
    column, row, across, down = np.uint64(np.int32(left)), np.uint64(np.int32(top)), at_x - left, at_y - top
    upper, lower = np.float32(image[row, column]), np.float32(image[row + one, column])
    upper += across * (np.float32(image[row, column + one]) - upper)
    lower += across * (np.float32(image[row + one, column + one]) - lower)
    return upper + down * (lower - upper)

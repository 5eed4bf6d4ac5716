"""Small square copies of planes, on which coarse shape is compared, and windowed SSIM over their pyramid."""

from functools import cache

import cv2
import numpy as np

from memscan.similarity.alignment import Alignment
from memscan.similarity.planes import Plane, resize, stretch

SIDE = 64
_LEVELS = 2
_BAND = (0.7, 1.75)  # the Gaussian sigmas whose difference is a level's detail, in its own pixels
_WINDOW = 2.5  # a Gaussian sigma
_STABILIZER = 0.05  # SSIM's C2, for detail of unit variance


def thumbnail(pixels: np.ndarray, size: int = SIDE) -> np.ndarray:
    """The whole plane as a square. A blur and a linear resize take a fifth of the time of an area resize."""
    if min(pixels.shape) > 2 * size:
        return cv2.resize(cv2.pyrDown(pixels), (size, size))
    return resize(pixels, (size, size))


@cache
def blur_matrix(sigma: float, side: int = SIDE, to_side: int | None = None) -> np.ndarray:
    """Float32, side × to_side. `M.T @ images @ M` blurs by `sigma` pixels of the result, and shrinks by averaging."""
    shrunk = cv2.resize(np.eye(side, dtype=np.float32), (to_side or side, side), interpolation=cv2.INTER_AREA)
    kernel = cv2.getGaussianKernel(2 * round(4 * sigma) + 1, sigma, cv2.CV_32F)
    return cv2.sepFilter2D(shrunk, -1, kernel, np.ones(1, np.float32), borderType=cv2.BORDER_REFLECT)


def aligned_thumbnail(
    small: np.ndarray, query: Plane, reference: Plane, alignment: Alignment
) -> tuple[np.ndarray, np.ndarray]:
    """The query's thumbnail `small` in the frame of the reference's, and the share of each pixel that it covers."""
    square = (SIDE, SIDE)
    pose = (stretch(reference.pixels.shape, square) @ alignment.pose @ stretch(square, query.pixels.shape))[:2]
    moved = cv2.warpAffine(small, pose, square, borderMode=cv2.BORDER_REPLICATE)
    return np.float32(alignment.sign) * moved, cv2.warpAffine(np.ones_like(small), pose, square)


def level_ssim(queries: np.ndarray, references: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """For N aligned pairs of float thumbnails, N×levels means of SSIM's contrast and structure term over the windows.

    Each level is band-passed and scaled to unit variance first, so a query that kept a level only faintly still
    scores. Flat windows agree in any two images, and get no weight.
    """
    pairs, means = np.stack([queries, references]), []
    for level in range(_LEVELS):
        side = SIDE >> level
        finer, coarser = (blur_matrix(sigma, SIDE, side) for sigma in _BAND)
        window, inside = blur_matrix(_WINDOW, side), covered[:, :: 1 << level, :: 1 << level] > 0.99
        detail = finer.T @ pairs @ finer - coarser.T @ pairs @ coarser
        first, second = detail / (detail.std(axis=(2, 3), keepdims=True) + 1e-6)
        covariance, variances = window.T @ np.stack([2 * first * second, first**2 + second**2]) @ window
        weights = inside / (variances + _STABILIZER)
        means.append((weights * covariance).sum(axis=(1, 2)) / ((weights * variances).sum(axis=(1, 2)) + 1))
    return np.stack(means, axis=1)

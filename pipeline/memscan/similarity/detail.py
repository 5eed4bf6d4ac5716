"""How much detail an image has, and how to bring another image down to that level."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from memscan.similarity.planes import Plane, as_plane, resize

_BLURS = (0.0, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 5.6)  # Gaussian sigmas, in pixels of a plane
_TOLERANCE = 0.25  # of sharpness. Images of one kind differ by this much through their content alone
_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32)  # applied along both axes, it multiplies noise by 6


class Quality(NamedTuple):
    """What an image is like apart from its content."""

    pitch: float  # see Plane.pitch
    sharpness: float
    noise: float  # a standard deviation, as a share of the range of values


def quality_of(plane: Plane) -> Quality:
    return Quality(plane.pitch, sharpness(plane.pixels), _noise(plane.at_source_size()))


def sharpness(pixels: np.ndarray) -> float:
    """Log2 of the strength of the second octave of detail over that of the fourth. The first is mostly noise.

    Strength is a mean of square roots, so that a few hard edges, such as a border or a label, don't speak for all.
    """
    levels: list[np.ndarray] = [cv2.pyrDown(pixels).astype(np.float32)]
    for _ in range(2):
        levels.append(cv2.pyrDown(levels[-1]))
    fine, coarse = (float(np.sqrt(np.abs(cv2.Laplacian(each, cv2.CV_32F))).mean()) + 1e-3 for each in levels[::2])
    return 4 * float(np.log2(fine / coarse))  # on the scale of energies


def match_detail(reference: np.ndarray, synthetic: np.ndarray) -> np.ndarray:
    """The pixels of a reference plane, blurred until they are no sharper than those of a synthetic one."""
    return _blurred_to(reference, sharpness(synthetic))


def imitate(rng: Generator, image: np.ndarray, quality: Quality) -> Plane:
    """A float image in [0, 1], made as small, blurry and noisy as `quality` where it isn't already."""
    plane = as_plane(image)
    if quality.pitch > 1.1 * plane.pitch:
        shape = [max(round(side / quality.pitch), 2) for side in plane.pixels.shape]
        plane = as_plane(image := resize(image, tuple(shape)))
    if (blurred := _blurred_to(plane.pixels, quality.sharpness)) is not plane.pixels:
        image = Plane(blurred, plane.source_shape).at_source_size()
    missing = max(quality.noise**2 - _noise(image) ** 2, 0) ** 0.5
    return as_plane(image + np.float32(missing) * rng.standard_normal(image.shape, np.float32))


def _blurred_to(pixels: np.ndarray, wanted: float) -> np.ndarray:
    for sigma in _BLURS:
        blurred = cv2.GaussianBlur(pixels, (0, 0), sigma) if sigma else pixels
        if sharpness(blurred) <= wanted + _TOLERANCE:
            break
    return blurred


def _noise(image: np.ndarray) -> float:
    """Immerkær's estimate, with a median so that edges don't count."""
    response = cv2.sepFilter2D(image, cv2.CV_32F, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)[::2, ::2]
    return float(np.median(np.abs(response))) / (0.6745 * 6)

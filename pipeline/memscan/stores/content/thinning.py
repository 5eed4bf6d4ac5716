"""Choose among a stack's slices, so that each one left out has a close likeness that is kept."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

_SIDE = 176  # pixels: about the size at which a scan compares images
_ALIKE = 0.8  # the correlation of fine detail from which one slice stands for another, far above what is flagged
# A slice stands for one neighbour on each side for each this many pixels of its side. So a small one stands for none:
# it has too little detail for a neighbour's likeness to be told from chance.
_PIXELS_PER_STEP = 80
_FAINT = 0.1  # of a slice's typical detail: less than this is not amplified


def representatives(stack: Sequence[np.ndarray], reach: int | None = None) -> list[int]:
    """The numbers of the slices to keep. None stands for a slice that lies more than `reach` away."""
    if reach is None:
        reach = int(min((stack[0].shape[0] * stack[0].shape[1]) ** 0.5, len(stack)) // _PIXELS_PER_STEP)

    @lru_cache(2 * reach + 2)
    def detail(number: int) -> np.ndarray:
        return _detail(stack[number])

    def stands_for(one: int, other: int) -> bool:
        return other < len(stack) > one and abs(one - other) <= reach and detail(one) @ detail(other) >= _ALIKE

    kept, first = [], 0  # the first slice that none stands for yet
    while first < len(stack):
        chosen = first
        while all(stands_for(chosen + 1, earlier) for earlier in {first, (first + chosen) // 2, chosen}):
            chosen += 1
        kept.append(chosen)
        first = chosen + 1
        while stands_for(chosen, first):
            first += 1
    return kept


def _detail(image: np.ndarray) -> np.ndarray:
    """A unit vector, with the contrast evened out so that an outline counts no more than the tissue inside it."""
    grey: np.ndarray = np.ascontiguousarray(image if image.ndim == 2 else image.mean(axis=2), np.float32)
    grey = cv2.resize(grey, [min(side, _SIDE) for side in grey.shape[::-1]], interpolation=cv2.INTER_AREA)
    grey = cv2.normalize(grey, grey, 0, 1, cv2.NORM_MINMAX)
    band = cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 2.5)
    energy = cv2.blur(band * band, (11, 11))
    even = (band / np.sqrt(np.abs(energy) + _FAINT**2 * energy.mean() + 1e-12)).ravel()
    return even / (np.linalg.norm(even) or 1)

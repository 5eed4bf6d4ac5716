"""What a scan must beat: the correlation of thumbnails, with a threshold from the holdout."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import polars as pl
from audits import Image, load_folder, resized

Describe = Callable[[Sequence[Image]], np.ndarray]  # images to N×D vectors

HEIGHT, WIDTH = 80, 64
FINE_SIGMA, COARSE_SIGMA = 0.5, 3  # pixels; the band that is kept
COMMON_DIRECTIONS = 20


class Matcher:
    """Flags an image whose best cosine in the reference is above every cosine between its batch and the holdout."""

    def __init__(self, describe: Describe, reference: dict[str, Image], holdout: dict[str, Image]) -> None:
        self.describe, self.ids = describe, pl.Series(list(reference))
        self.reference, self.holdout = (_unit(describe(list(side.values()))) for side in (reference, holdout))

    def __call__(self, images: Sequence[Image]) -> pl.Series:
        """For each image, the id of the reference image that it is flagged for, or null."""
        vectors = _unit(self.describe(images))
        cosines, threshold = vectors @ self.reference.T, (vectors @ self.holdout.T).max()
        return self.ids.gather(cosines.argmax(axis=1)).set(pl.Series(cosines.max(axis=1) <= threshold), None)


def thumbnail_matchers(reference: Path, holdout: Path) -> list[Matcher]:
    """Plain thumbnails, and thumbnails without what people have in common. The baseline is whichever traces more."""
    sides = load_folder(reference), load_folder(holdout)
    real = _band_passed([image for side in sides for image in side.values()])
    mean, spread = real.mean(axis=0), real.std(axis=0)
    spread += spread.mean() / 2  # or the background's noise would count as much as the anatomy
    common = np.linalg.svd(_unit((real - mean) / spread), full_matrices=False).Vh[:COMMON_DIRECTIONS]

    def individual(images: Sequence[Image]) -> np.ndarray:
        standardized = (_band_passed(images) - mean) / spread
        return standardized - standardized @ common.T @ common

    return [Matcher(describe, *sides) for describe in (_centred, individual)]


def _centred(images: Sequence[Image]) -> np.ndarray:
    rows = resized(images, HEIGHT, WIDTH).reshape(len(images), -1)
    return rows - rows.mean(axis=1, keepdims=True)


def _band_passed(images: Sequence[Image]) -> np.ndarray:
    thumbnails = resized(images, HEIGHT, WIDTH)
    fine, coarse = ([cv2.GaussianBlur(x, (0, 0), sigma) for x in thumbnails] for sigma in (FINE_SIGMA, COARSE_SIGMA))
    return np.subtract(fine, coarse).reshape(len(images), -1)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=np.finfo(np.float32).tiny)

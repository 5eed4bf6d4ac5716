"""The columns of pairs.parquet that come from a pair's pixels."""

import math
from typing import Any

import cv2
import numpy as np

from memscan import similarity
from memscan.core.schemas import ALIGNMENT_COLUMNS
from memscan.similarity.alignment import Alignment
from memscan.similarity.planes import Plane


def alignment_columns(query: Plane, reference: Plane, alignment: Alignment) -> dict[str, Any]:
    """In pixels of the decoded images. The rotation is clockwise, after the mirror (left to right) if there is one."""
    pose = np.linalg.inv(reference.from_source) @ alignment.pose @ query.from_source
    determinant = float(np.linalg.det(pose))
    (xx, xy), (yx, yy) = pose[:2, :2] * (math.copysign(1, determinant), 1)
    return {
        **dict(zip(ALIGNMENT_COLUMNS, pose[:2].ravel().tolist(), strict=True)),
        "mirrored": determinant < 0,
        "inverted": bool(alignment.sign < 0),
        "rotation_degrees": math.degrees(math.atan2(yx - xy, xx + yy)),
        "zoom": max(abs(determinant), 1e-12) ** -0.5,
    }


def window_columns(query: Plane, reference: Plane, alignment: Alignment) -> dict[str, float]:
    aligned, inside = into_reference_frame(query, reference, alignment)
    figures = similarity.pair_statistics(aligned / np.float32(255), reference.pixels / np.float32(255), inside)
    return dict(zip(("ssim", "windowed_ssim", "local_correlation"), figures, strict=True))


def into_reference_frame(query: Plane, reference: Plane, alignment: Alignment) -> tuple[np.ndarray, np.ndarray]:
    """The query's pixels where the reference has them, with a negative undone, and where they reach."""
    pixels, size = query.pixels if alignment.sign > 0 else 255 - query.pixels, reference.pixels.shape[::-1]
    aligned, inside = (cv2.warpAffine(image, alignment.pose[:2], size) for image in (pixels, np.full_like(pixels, 255)))
    return aligned, inside > 250

"""How well two aligned planes agree, window by window, and the three figures that a verdict draws from that.

Strangers share edges: any two skulls, ribs or fields of view correlate almost perfectly across the edge. So a window's
correlation is taken between the gradients *along* its main edge, where only a copy agrees.
"""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numba import njit

from memscan.similarity.alignment import Alignment, Box
from memscan.similarity.gradients import CELLS, window_maps
from memscan.similarity.planes import Plane

_SIGMA = 1.0  # pixels of smoothing before the gradient
_USUAL = 0.75  # the correlation at which a window starts to be evidence of a copied region
_SHARED = 0.88  # a window that another person matches this well is nobody's own
_CEILING = 0.98  # more is no more evidence, so that a small, crisp marker can't outweigh anatomy
_NEARLY_ONE = 0.995  # a correlation is cut to this, so that its Fisher's z is finite
_WORST = 16  # windows that set the deviation: about a ninth of the image's side, squared


@dataclass(frozen=True)
class Windows:
    """Maps over the query plane, with one value a window."""

    correlation: np.ndarray  # -1 to 1
    difference: np.ndarray  # 1 less the plain gradient correlation
    query_energy: np.ndarray  # mean squared gradient; 0 outside the overlap
    reference_energy: np.ndarray
    clipped: np.ndarray  # bool: part of the window is pure white or black in only one of the planes
    fullness: np.ndarray  # the share of the window's pixels that carry its energy: about 0.75 for a texture
    cell: int  # pixels
    overlap: float  # the share of the smaller picture that the other covers


@dataclass(frozen=True)
class Region:
    evidence: float
    windows: tuple[slice, slice]
    box: Box

    def overlaps(self, other: "Region") -> bool:
        """Whether this one's middle lies in the other."""
        left, top, right, bottom = self.box
        return other.box[0] <= (left + right) / 2 <= other.box[2] and other.box[1] <= (top + bottom) / 2 <= other.box[3]


def compare_windows(
    query: Plane, reference: Plane, alignment: Alignment, positions: np.ndarray | None = None
) -> Windows:
    """`positions`, from `residual_flow`, takes the place of the alignment's pose."""
    height, width = query.pixels.shape
    zoom = min(max(abs(np.linalg.det(alignment.pose)) ** -0.5, 0.1), 10)  # query pixels to one of the reference's
    # Blur the sharper plane down to the other, so that resolution is no difference.
    blurs = 0.5 * query.pitch, 0.5 * reference.pitch * zoom
    query_sigma, reference_sigma = (math.sqrt(_SIGMA**2 + max(blurs) ** 2 - blur**2) for blur in blurs)
    smooth = _smooth(reference.pixels, reference_sigma / zoom)
    if positions is None:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        moved = cv2.warpAffine(smooth, alignment.pose[:2], (width, height), flags=flags, borderValue=-1e6)
    else:
        moved = cv2.remap(smooth, positions, None, cv2.INTER_LINEAR, borderValue=-1e6)
    cell = 4 * max(1, round(query.pitch / 2))
    maps = window_maps(_smooth(query.pixels, query_sigma), moved, alignment.sign, cell)
    overlap = np.count_nonzero(maps[2]) / maps[2].size * max(1, query.pixels.size / reference.pixels.size / zoom**2)
    return Windows(maps[0], maps[1], maps[2], maps[3], maps[4] > 0, maps[5], cell, min(overlap, 1))


def agreement(windows: Windows, outside: Region | None = None) -> float:
    """The median correlation over the anatomy: "is this the same picture?"."""
    weights = _weights(windows)
    if outside:
        weights[outside.windows] = 0
    # Extra windows count as disagreeing, so that a nearly empty image, or a sliver of overlap, agrees with nothing.
    doubt = 0.03 * weights.size + weights.sum() * max(0.0, 0.5 / max(windows.overlap, 0.01) - 1)
    # Strangers whose edges happen to coincide also agree a little along them, so take that much off.
    along, across = fisher_z(windows.correlation), fisher_z(1 - windows.difference)
    return math.tanh(_weighted_quantile(along - 0.3 * across, weights, weights.sum() / 2 - doubt / 2) / 0.7)


def deviation(windows: Windows) -> float:
    """How much the worst windows on the anatomy differ: "is anything out of place?"."""
    weights = np.minimum(_anatomy(windows.query_energy), _anatomy(windows.reference_energy))
    differences = np.where(windows.clipped, 0, windows.difference * weights**2)
    return float(np.sort(differences, axis=None)[-_WORST:].mean())


def anatomy_extent(windows: Windows) -> float:
    """The share of the windows in which the reference shows anatomy."""
    return float(_anatomy(windows.reference_energy).mean())


def extent_of(plane: Plane) -> float:
    return anatomy_extent(compare_windows(plane, plane, Alignment(np.eye(3), 1.0, 1.0)))


def anatomy_share(windows: Windows, region: Region) -> float:
    weights = _weights(windows)
    return float(weights[region.windows].sum() / max(weights.sum(), 1e-6))


def best_region(windows: Windows, usual: np.ndarray | None = None) -> Region:
    """The rectangle with the most evidence of copying: "is part of this the same?".

    `usual` is what other people reach in each window. A window is evidence only as far as it beats that.
    """
    usual = np.array(_USUAL, np.float32) if usual is None else np.where(usual < _SHARED, usual.clip(_USUAL), _CEILING)
    evidence = np.maximum(fisher_z(np.minimum(windows.correlation, _CEILING)) - fisher_z(usual), -0.5)
    # A corner or a letter on a flat ground is a few numbers, which strangers match by chance.
    evidence = np.minimum(evidence, evidence * np.clip((windows.fullness - 0.35) / 0.3, 0, 1))
    total, top, left, bottom, right = _best_rectangle(evidence.astype(np.float32))
    box = (float(left), float(top), right + CELLS - 1.0, bottom + CELLS - 1.0)
    left_px, top_px, right_px, bottom_px = (windows.cell * edge for edge in box)
    return Region(total, (slice(top, bottom), slice(left, right)), (left_px, top_px, right_px, bottom_px))


def fisher_z(correlations: Any) -> Any:
    """Of a number or an array. numpy's arctanh has no SIMD path on most processors, and its logarithm has."""
    bounded = np.minimum(np.maximum(correlations, -_NEARLY_ONE), _NEARLY_ONE)
    return 0.5 * np.log((1 + bounded) / (1 - bounded))


def _smooth(pixels: np.ndarray, sigma: float) -> np.ndarray:
    kernel = cv2.getGaussianKernel(2 * round(2.4 * sigma) + 1, sigma, cv2.CV_32F)
    return cv2.sepFilter2D(pixels, cv2.CV_32F, kernel, kernel)


def _weights(windows: Windows) -> np.ndarray:
    """The reference counts for more: what has energy in the query alone is often the generator's noise."""
    return _anatomy(windows.reference_energy) + 0.5 * _anatomy(windows.query_energy)


def _anatomy(energy: np.ndarray) -> np.ndarray:
    """0 to 1 for each window, relative to the image, so that smooth anatomy counts and a noisy background not."""
    return np.minimum(energy / max(_weighted_quantile(energy, energy, 0.1 * float(energy.sum())), 1e-3), 1)


@njit(cache=True, nogil=True, fastmath=True)
def _weighted_quantile(values: np.ndarray, weights: np.ndarray, below: float) -> float:
    """The value under which the weights add up to `below`. Bisection, with SIMD sums, is quicker than a sort."""
    if below <= 0:
        return 0.0
    flat, masses, low, high = values.ravel(), weights.ravel(), values.min(), values.max()
    for _ in range(20):
        middle, total = np.float32(0.5 * (low + high)), np.float32(0)
        for i in range(len(flat)):
            total += masses[i] * np.float32(flat[i] <= middle)
        low, high = (middle, high) if total < below else (low, middle)
    return high


@njit(cache=True, nogil=True, fastmath=True)
def _best_rectangle(values: np.ndarray) -> tuple[float, int, int, int, int]:
    """Kadane's algorithm in two dimensions: the greatest sum, then top, left, bottom and right, exclusive."""
    best = (0.0, 0, 0, 1, 1)
    for top in range(values.shape[0]):
        strip = np.zeros(values.shape[1], np.float32)
        for bottom in range(top, values.shape[0]):
            running, left, alive = 0.0, 0, False
            for right in range(values.shape[1]):
                strip[right] += values[bottom, right]
                if running <= 0:
                    running, left = 0.0, right
                running += strip[right]
                alive |= running > 0
                if running > best[0]:
                    best = (running, top, left, bottom + 1, right + 1)
            if not alive:  # any rectangle that goes on from here does better without these rows
                break
    return best

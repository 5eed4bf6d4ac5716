"""Planes that a volume's anatomy fixes by itself, so that they are the same however the volume was turned or resized.

Three run through its centre, across its principal axes. The others each run through one of its most distinct blobs,
and face the way that the tissue round the blob decides: those survive a crop too.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

_COARSE_SIDE = 48  # voxels, of the grid on which the anatomy is found
_RADIUS = 26  # voxels of the working grid, for a ball of the anatomy's volume
_MOST_SIDE = 112  # voxels of the working grid
_FOREGROUND = 0.15  # of the range of values
_AIR = -1000  # Hounsfield units. A CT pads its field of view with values far below it
_LEVELS_PER_OCTAVE = 3
_SIGMAS = 1.1 * 2 ** (np.arange(8) / _LEVELS_PER_OCTAVE)  # voxels of the working grid
_WINDOW = 1.5  # a blob's surroundings, in its own sigmas
_WHOLE_SIDE, _BLOB_SIDE = 2.6, 2.0  # of a picture, in radii of that ball
_WELL_INSIDE = 0.85  # the share of a blob that lies in the anatomy
_RANKS = np.linspace(0, 1, 33)


class Anchor(NamedTuple):
    centre: np.ndarray
    axes: np.ndarray  # unit vectors as rows: across a picture and down it
    side: float  # of a picture that shows it


class Grid(NamedTuple):
    values: np.ndarray
    to_space: np.ndarray  # 4×4


def find_anchors(array: np.ndarray, to_space: np.ndarray, blobs: int) -> list[Anchor]:
    """Of a 3-D array, in its space. Empty if it shows nothing."""
    spacing = np.linalg.norm(to_space[:3, :3], axis=0)
    coarse = _regridded(Grid(array, to_space), (spacing * array.shape).max() / _COARSE_SIDE)
    low, high = np.quantile(coarse.values, [0.01, 0.99])
    low = _AIR if low < 1.1 * _AIR < _AIR < high else low
    level = low + _FOREGROUND * (high - low)
    inside = np.argwhere(ndimage.binary_fill_holes(coarse.values > level))
    if len(inside) < _COARSE_SIDE:
        return []
    points = inside @ coarse.to_space[:3, :3].T + coarse.to_space[:3, 3]
    directions = np.linalg.eigh(np.cov(points.T))[1].T[::-1]
    radius = (len(inside) * abs(np.linalg.det(coarse.to_space)) * 3 / (4 * np.pi)) ** (1 / 3)
    anchors = [Anchor(points.mean(axis=0), np.delete(directions, n, axis=0), _WHOLE_SIDE * radius) for n in range(3)]

    scale = np.array(array.shape) / coarse.values.shape
    first, end = (np.maximum(each * scale, 0).astype(int) for each in (inside.min(axis=0) - 1, inside.max(axis=0) + 2))
    shift = np.eye(4)
    shift[:3, 3] = first
    box = Grid(array[tuple(map(slice, first, end))], to_space @ shift)
    grid = _regridded(box, max(radius / _RADIUS, (spacing * box.values.shape).max() / _MOST_SIDE))
    steps, corner = grid.to_space[:3, :3], grid.to_space[:3, 3]
    for centre, axes in _blob_planes(grid.values, ndimage.binary_fill_holes(grid.values > level), blobs):
        in_space = axes @ steps.T
        anchors.append(
            Anchor(
                steps @ centre + corner, in_space / np.linalg.norm(in_space, axis=1, keepdims=True), _BLOB_SIDE * radius
            )
        )
    return anchors


def _regridded(grid: Grid, step: float) -> Grid:
    """Averaged into cubes of about this side."""
    values, to_space = grid.values, grid.to_space.copy()
    for axis in np.argsort([-abs(stride) for stride in values.strides]):
        old = values.shape[axis]
        new = max(round(old * np.linalg.norm(to_space[:3, axis]) / step), 2)
        ratio = old / new
        distances = (np.arange(new)[:, None] + 0.5) * ratio - 0.5 - np.arange(old)
        weights = np.exp(-0.5 * (distances / (0.5 * max(ratio, 1))) ** 2).astype(np.float32)
        weights /= weights.sum(axis=1, keepdims=True)
        others = 1 if axis == 0 else 0  # a slice at a time, so that the volume is never copied whole
        moved = np.moveaxis(values, (others, axis), (0, 1))
        values = np.moveaxis(np.stack([weights @ each.astype(np.float32) for each in moved]), (0, 1), (others, axis))
        to_space[:3, 3] += to_space[:3, axis] * (ratio - 1) / 2
        to_space[:3, axis] *= ratio
    return Grid(values, to_space)


def _blob_planes(values: np.ndarray, inside: np.ndarray, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    # Ranks are the same under any change of contrast. Blurring within the anatomy alone keeps its outline out.
    weight = ndimage.binary_erosion(inside).astype(np.float32)
    if not weight.any():
        return
    ranks = np.interp(values, np.quantile(values[weight > 0], _RANKS), _RANKS).astype(np.float32)
    covered = [ndimage.gaussian_filter(weight, sigma, mode="constant") for sigma in _SIGMAS]
    blurred = np.stack(
        [
            ndimage.gaussian_filter(ranks * weight, sigma, mode="constant") / np.maximum(cover, 1e-3)
            for sigma, cover in zip(_SIGMAS, covered, strict=True)
        ]
    )
    response = np.abs(np.diff(blurred, axis=0))
    peaks = (response == ndimage.maximum_filter(response, 3)) & (np.stack(covered[1:]) > _WELL_INSIDE)
    interior = (slice(1, -1),) * 4
    found = [blob for peak in np.argwhere(peaks[interior]) + 1 if (blob := _refined(response, peak))]
    for _, place in sorted(found, key=lambda blob: -blob[0])[:count]:
        yield place[1:], _facing(blurred, weight, place)


def _refined(response: np.ndarray, peak: np.ndarray) -> tuple[float, np.ndarray] | None:
    """A blob's strength, and its level and position between the samples. None for a saddle.

    The strength is the geometric mean of its three curvatures, so that a ridge, which fixes no point, has little.
    """
    near, units = response[tuple(slice(at - 1, at + 2) for at in peak)].astype(np.float64), np.eye(4, dtype=int)

    def at(offset: np.ndarray) -> float:
        return near[tuple(1 + offset)]

    def bend(a: np.ndarray, b: np.ndarray) -> float:
        return at(a) + at(-a) - 2 * at(0 * a) if a @ b else (at(a + b) - at(a - b) - at(b - a) + at(-a - b)) / 4

    slope = np.array([at(unit) - at(-unit) for unit in units]) / 2
    curvature = np.array([[bend(a, b) for a in units] for b in units])
    if np.linalg.eigvalsh(curvature).max() >= 0:
        return None
    strength = np.linalg.det(-curvature[1:, 1:]) ** (1 / 3) * _SIGMAS[peak[0]] ** 2
    return float(strength), peak + np.linalg.solve(curvature, -slope).clip(-1, 1)


def _facing(blurred: np.ndarray, weight: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Two axes of the structure tensor round a blob: those across the axis that noise is least able to turn."""
    level, centre = place[0], place[1:]
    reach = _WINDOW * _SIGMAS[0] * 2 ** (level / _LEVELS_PER_OCTAVE)
    box = tuple(slice(max(int(at - 2.5 * reach), 0), int(at + 2.5 * reach) + 2) for at in centre)
    lower = min(int(level), len(blurred) - 2)
    patch = (1 + lower - level) * blurred[lower][box] + (level - lower) * blurred[lower + 1][box]
    offsets = np.indices(patch.shape).reshape(3, -1).T + [each.start for each in box] - centre
    window = np.exp(-0.5 * np.square(offsets / reach).sum(axis=1)) * weight[box].ravel()
    slopes = np.stack(np.gradient(patch)).reshape(3, -1)
    sizes, directions = np.linalg.eigh((slopes * window) @ slopes.T)
    return directions.T[1:] if sizes[1] - sizes[0] > sizes[2] - sizes[1] else directions.T[:2]

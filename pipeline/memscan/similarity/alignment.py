"""Affine alignment of two detail pyramids by inverse-compositional Lucas-Kanade.

A pose is a 3×3 matrix that maps a pixel (x, y, 1) of the query plane to the reference plane. The loops are compiled
because a scan aligns dozens of candidates for each image, on a few hundred points each.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from memscan.similarity.perturb import FLIPS
from memscan.similarity.planes import Plane, stretch
from memscan.similarity.pyramid import LEVELS, pack_pyramid, pyramid_level, sample

Box = tuple[float, float, float, float]  # left, top, right, bottom, in pixels of the query plane
EVERYWHERE: Box = (0.0, 0.0, 1e4, 1e4)
_STEPS = 8
_START_ANGLES = np.radians([0.0, -11.0, 11.0])
# The rows of a table of points, after the query's derivatives by the pose's six parameters.
_X, _Y, _QUERY, _OWN, _VALUE = range(6, 11)


class Prepared(NamedTuple):
    """A plane with its packed pyramid."""

    plane: Plane
    pyramid: np.ndarray


class Alignment(NamedTuple):
    pose: np.ndarray
    sign: float  # -1 if one image is the other's negative
    correlation: float  # of the detail, where it was aligned


def prepare(plane: Plane) -> Prepared:
    return Prepared(plane, pack_pyramid(plane.pixels))


def flip_pose(query_shape: tuple[int, ...], reference_shape: tuple[int, ...], flip: int) -> np.ndarray:
    """Corner to corner, with one of the four flips."""
    (down, across), (height, width) = FLIPS[flip], reference_shape
    mirror = np.array([[across, 0, (width - 1) * (across < 0)], [0, down, (height - 1) * (down < 0)], [0, 0, 1]])
    return mirror @ stretch(query_shape, reference_shape)


def align_roughly(query: Prepared, reference: Prepared, pose: np.ndarray) -> Alignment:
    """From a pose that may be off by some 20 degrees and a tenth of the image, to within about a pixel."""
    shapes = query.plane.pixels.shape, reference.plane.pixels.shape
    pose, correlation = _search(query.pyramid, reference.pyramid, *shapes, pose, _START_ANGLES)
    return Alignment(pose, 1.0, correlation)


def refine(
    query: Prepared, reference: Prepared, start: Alignment, levels: tuple[int, ...], box: Box = EVERYWHERE
) -> Alignment:
    """Improve an alignment inside a box of the query, on each pyramid level in turn."""
    shapes = query.plane.pixels.shape, reference.plane.pixels.shape
    pose, correlation = start.pose, start.correlation
    for level in levels:
        pose, correlation = _descend(query.pyramid, reference.pyramid, *shapes, pose, start.sign, level, box)
    return Alignment(pose, start.sign, correlation)


@njit(cache=True, nogil=True)
def _search(
    query: np.ndarray,
    reference: np.ndarray,
    query_shape: tuple[int, int],
    reference_shape: tuple[int, int],
    pose: np.ndarray,
    angles: np.ndarray,
) -> tuple[np.ndarray, float]:
    best, best_correlation = pose, -2.0
    # Not literals, for each of which numba would compile `_descend` anew.
    x, y, sign, top = query_shape[1] / 2, query_shape[0] / 2, np.float64(1), int(np.int64(LEVELS - 1))
    for angle in angles:
        turned, cos, sin = pose.copy(), math.cos(angle), math.sin(angle)
        _compose(turned, cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y)
        turned, correlation = _descend(query, reference, query_shape, reference_shape, turned, sign, top, EVERYWHERE)
        if correlation > best_correlation:
            best, best_correlation = turned, correlation
    return _descend(query, reference, query_shape, reference_shape, best, sign, top - 1, EVERYWHERE)


@njit(cache=True, nogil=True, fastmath=True)
def _descend(
    query_pyramid: np.ndarray,
    reference_pyramid: np.ndarray,
    query_shape: tuple[int, int],
    reference_shape: tuple[int, int],
    start: np.ndarray,
    sign: float,
    level: int,
    box: Box,
) -> tuple[np.ndarray, float]:
    """Gauss-Newton steps on one level. Returns the best pose that was tried, and its correlation."""
    # Where one image is enlarged, its next level holds the same detail.
    octaves = round(0.5 * math.log2(abs(start[0, 0] * start[1, 1] - start[0, 1] * start[1, 0]) + 1e-6))
    level = max(min(level, LEVELS - 1 - abs(octaves)), 0)
    query_level, reference_level = min(level + max(-octaves, 0), LEVELS - 1), min(level + max(octaves, 0), LEVELS - 1)
    query = pyramid_level(query_pyramid, query_shape, query_level)
    reference = pyramid_level(reference_pyramid, reference_shape, reference_level)
    grow, shrink = float(1 << query_level), 1.0 / (1 << reference_level)
    left, top = max(int(box[0] / grow), 1), max(int(box[1] / grow), 1)
    right, bottom = min(int(box[2] / grow) + 1, query.shape[1] - 1), min(int(box[3] / grow) + 1, query.shape[0] - 1)
    if right - left < 3 or bottom - top < 3:
        return start, 0.0
    points_wanted = 400 if level > 1 or box[2] < EVERYWHERE[2] else 1500
    stride = max(1, round(math.sqrt((right - left) * (bottom - top) / points_wanted)))
    middle_x, middle_y, reach = (left + right) / 2, (top + bottom) / 2, max(right - left, bottom - top) / 2
    points, count = _points(query, left, top, right, bottom, stride)
    if count < 12:
        return start, 0.0
    normal = np.empty((6, 6))
    for i in range(6):
        for j in range(i + 1):
            normal[i, j] = normal[j, i] = _dot(points[i], points[j], count)
    damping = 0.005 * (normal[2, 2] + normal[5, 5])
    for i in range(6):
        normal[i, i] += damping

    pose, best, best_correlation = start.copy(), start, -1.0
    own, values, toward = points[_OWN], points[_VALUE], np.empty(6)
    for _ in range(_STEPS):
        _look_up(points, count, reference, pose, grow, shrink, sign)
        qq, rr, qr = 1 + _dot(own, own, count), 1 + _dot(values, values, count), _dot(own, values, count)
        correlation = qr / math.sqrt(qq * rr)
        progress = correlation - best_correlation
        if progress > 0:
            best, best_correlation = pose.copy(), correlation
        if progress < 0.002 * (1.1 - correlation):
            break
        # The step shrinks with the share of the reference that the query explains, so divide that out.
        gain = np.float32(qr / qq)
        for point in range(count):
            values[point] -= gain * own[point]
        for i in range(6):
            toward[i] = _dot(points[i], values, count) / (max(correlation, 0.4) * math.sqrt(rr / qq))
        step = _solve(normal, toward)
        a, b, c, d = -step[0] / reach, -step[1] / reach, -step[3] / reach, -step[4] / reach
        shift_x = -(step[2] + a * middle_x + b * middle_y) * grow
        shift_y = -(step[5] + c * middle_x + d * middle_y) * grow
        if max(abs(a), abs(b), abs(c), abs(d)) > 0.4:
            break
        _compose(pose, 1 + a, b, shift_x, c, 1 + d, shift_y)
    return best, best_correlation


@njit(cache=True, nogil=True, fastmath=True)
def _points(query: np.ndarray, left: int, top: int, right: int, bottom: int, stride: int) -> tuple[np.ndarray, int]:
    """A column for each point that has a gradient, and how many there are. Rows, unlike records, let loops use SIMD."""
    points = np.empty((_VALUE + 1, ((right - left) // stride + 1) * ((bottom - top) // stride + 1)), np.float32)
    count, half, one = np.uint64(0), np.float32(0.5), np.uint64(1)
    for y in range(top, bottom, stride):
        above, here, below = query[y - 1], query[y], query[y + 1]
        for column in range(left, right, stride):
            x = np.uint64(column)  # unsigned, so that no index is checked for being negative
            dx, dy = half * np.float32(here[x + one] - here[x - one]), half * np.float32(below[x] - above[x])
            points[_X, count], points[_Y, count], points[_QUERY, count] = column, y, here[x]
            points[2, count], points[5, count] = dx, dy
            count += np.uint64(dx * dx + dy * dy >= 9)
    inverse_reach = np.float32(2 / max(right - left, bottom - top))
    for row, middle in ((0, np.float32((left + right) / 2)), (1, np.float32((top + bottom) / 2))):
        places = points[_X + row]
        for first in (0, 3):
            into, gradients = points[first + row], points[first + 2]
            for point in range(count):
                into[point] = gradients[point] * (places[point] - middle) * inverse_reach
    return points, int(np.int64(count))


@njit(cache=True, nogil=True, fastmath=True)
def _look_up(
    points: np.ndarray, count: int, reference: np.ndarray, pose: np.ndarray, grow: float, shrink: float, sign: float
) -> None:
    """Fill in the reference's value at each point, and the query's own where the reference has one."""
    xx, xy = np.float32(pose[0, 0] * grow * shrink), np.float32(pose[0, 1] * grow * shrink)
    yx, yy = np.float32(pose[1, 0] * grow * shrink), np.float32(pose[1, 1] * grow * shrink)
    x0, y0 = np.float32(pose[0, 2] * shrink), np.float32(pose[1, 2] * shrink)
    xs, ys, queries, own, values = points[_X], points[_Y], points[_QUERY], points[_OWN], points[_VALUE]
    for point in range(count):
        x, y = xs[point], ys[point]
        values[point] = sample(reference, xx * x + xy * y + x0, yx * x + yy * y + y0)
    for point in range(count):
        own[point] = queries[point] if values[point] != 0 else 0
        values[point] *= np.float32(sign)


@njit(cache=True, nogil=True, fastmath=True)
def _dot(first: np.ndarray, second: np.ndarray, count: int) -> float:
    total = np.float32(0)
    for point in range(count):
        total += first[point] * second[point]
    return float(total)


@njit(cache=True, nogil=True)
def _compose(pose: np.ndarray, a: float, b: float, x: float, c: float, d: float, y: float) -> None:
    """In place, apply [[a, b, x], [c, d, y]] before the pose."""
    for row in range(2):
        first, second = pose[row, 0], pose[row, 1]
        pose[row, 0], pose[row, 1] = first * a + second * c, first * b + second * d
        pose[row, 2] += first * x + second * y


@njit(cache=True, nogil=True, fastmath=True)
def _solve(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Gauss-Jordan for a small positive definite system. numpy's would take seconds more to compile."""
    matrix, size = matrix.copy(), len(values)
    for pivot in range(size):
        for row in range(size):
            if row != pivot:
                factor = matrix[row, pivot] / matrix[pivot, pivot]
                values[row] -= factor * values[pivot]
                for column in range(pivot, size):
                    matrix[row, column] -= factor * matrix[pivot, column]
    for row in range(size):
        values[row] /= matrix[row, row]
    return values

"""Small patches round an image's blobs, in a form that survives any rotation, a mirror and a negative."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.random import Generator

from memscan.similarity.alignment import Prepared
from memscan.similarity.planes import stretch
from memscan.similarity.pyramid import detail_levels, pyramid_level

_RADIUS = 8.5  # pixels of a pyramid level
_GRID = np.mgrid[-5:6, -5:6].reshape(2, -1).T * (_RADIUS / 5.5)
_ACROSS, _DOWN = np.ascontiguousarray(_GRID[np.hypot(*_GRID.T) <= _RADIUS].T, np.float32)
_TAPER = np.exp(-0.7 * (_ACROSS**2 + _DOWN**2) / _RADIUS**2)
PATCH_SIZE = len(_TAPER)
# On each level of the pyramid, and of one that starts half an octave down.
_QUERY_KEYPOINTS, _QUERY_HALF_OCTAVES = (300, 40, 10), (0, 24)
_REFERENCE_KEYPOINTS, _REFERENCE_HALF_OCTAVES = (300, 60), (100, 25)
_FRAME_ERRORS = (0.5, 0.5, 0.06, 0.1)  # standard deviations of x, y, scale and angle between an image and its copy
_NEARLY_SYMMETRIC = 0.07  # such a patch may come out either way up, so a reference indexes both

# The columns of a frame. The patch's x axis lies at ANGLE, and its y axis is turned the other way if HAND is -1.
X, Y, SCALE, ANGLE, HAND, SIGN = range(6)


class Keypoints(NamedTuple):
    frames: np.ndarray  # float32, N×6, in pixels of the plane
    patches: np.ndarray  # float32, N×PATCH_SIZE, of unit length


def query_keypoints(image: Prepared) -> Keypoints:
    """A few are at a third and a quarter of the scale, where a small crop meets the finest keypoints of its source."""
    half_octaves = _on_half_octaves(image, _QUERY_HALF_OCTAVES, 0.0)
    return _join(_on_pyramid(image, _QUERY_KEYPOINTS, 0.0) + half_octaves)


def reference_keypoints(image: Prepared) -> Keypoints:
    """More than a query has, and on the half octaves too, so that a copy at any zoom meets its own scale."""
    half_octaves = _on_half_octaves(image, _REFERENCE_HALF_OCTAVES, _NEARLY_SYMMETRIC)
    return _join(_on_pyramid(image, _REFERENCE_KEYPOINTS, _NEARLY_SYMMETRIC) + half_octaves)


def patch_pairs(rng: Generator, image: Prepared, changed: Prepared) -> np.ndarray:
    """N×2×PATCH_SIZE: patches of an image, and those of a relit copy as a slightly wrong frame would cut them."""
    detail, other = (pyramid_level(each.pyramid, each.plane.pixels.shape, 0) for each in (image, changed))
    frames, patches = _on_level(detail, 100, 0.0, 1)
    frames[:, :HAND] += rng.standard_normal((len(frames), 4)) * _FRAME_ERRORS
    return np.stack([patches, _cut(other, frames)], axis=1)


def _on_pyramid(image: Prepared, counts: tuple[int, ...], tolerance: float) -> list[Keypoints]:
    return [
        _on_level(pyramid_level(image.pyramid, image.plane.pixels.shape, level), count, tolerance, 2**level)
        for level, count in enumerate(counts)
    ]


def _on_half_octaves(image: Prepared, counts: tuple[int, ...], tolerance: float) -> list[Keypoints]:
    pixels, found = image.plane.pixels, []
    smaller = cv2.resize(pixels, None, fx=0.5**0.5, fy=0.5**0.5, interpolation=cv2.INTER_AREA)
    first = counts.count(0)
    for level, detail in enumerate(detail_levels(smaller, len(counts), first), first):
        detail.flags.writeable = False  # as a packed pyramid is
        keypoints = _on_level(detail, counts[level], tolerance, 2**level)
        keypoints.frames[:, [X, Y, SCALE]] *= 2**0.5
        keypoints.frames[:, [X, Y]] += stretch(smaller.shape, pixels.shape)[0, 2]
        found.append(keypoints)
    return found


def _on_level(detail: np.ndarray, count: int, tolerance: float, scale: int) -> Keypoints:
    blobs = _find_blobs(cv2.GaussianBlur(detail.astype(np.float32), (9, 9), 1.7))
    frames = _orient(detail, blobs[np.argsort(-blobs[:, 2], kind="stable")[:count]], tolerance)
    patches = _cut(detail, frames)
    frames[:, [X, Y, SCALE]] *= scale
    return Keypoints(frames, patches)


def _join(parts: list[Keypoints]) -> Keypoints:
    return Keypoints(*(np.concatenate(column) for column in zip(*parts, strict=True)))


@njit(cache=True, nogil=True, fastmath=True)
def _find_blobs(image: np.ndarray) -> np.ndarray:
    """Rows of x, y, strength and sign at the peaks of the Hessian's determinant, which edges don't have."""
    height, width = image.shape
    peak = np.zeros((height, width), np.float32)
    for y in range(1, height - 1):
        above, here, below, into = image[y - 1], image[y], image[y + 1], peak[y]
        for x in range(width - 2):
            middle = here[x + 1] + here[x + 1]
            xy = (below[x + 2] + above[x] - below[x] - above[x + 2]) * np.float32(0.25)
            into[x + 1] = (here[x] + here[x + 2] - middle) * (above[x + 1] + below[x + 1] - middle) - xy * xy
    blobs, count = np.empty((height * width // 4, 4), np.float32), 0
    for y in range(4, height - 4):
        for x in range(4, width - 4):
            value = peak[y, x]
            left, right, up, down = peak[y, x - 1], peak[y, x + 1], peak[y - 1, x], peak[y + 1, x]
            if value <= max(1.0, left, right, up, down):
                continue
            if value > max(peak[y - 1, x - 1], peak[y - 1, x + 1], peak[y + 1, x - 1], peak[y + 1, x + 1]):
                blobs[count, 0] = x + 0.5 * (right - left) / (2 * value - left - right)
                blobs[count, 1] = y + 0.5 * (down - up) / (2 * value - up - down)
                blobs[count, 2] = value
                blobs[count, 3] = 1 if 2 * image[y, x] > image[y, x - 1] + image[y, x + 1] else -1
                count += 1
    return blobs[:count]


@njit(cache=True, nogil=True, fastmath=True)
def _orient(detail: np.ndarray, blobs: np.ndarray, tolerance: float) -> np.ndarray:
    """Frames along the axes of each blob's structure tensor, pointing to the patch's heavier sides."""
    frames, count, reach = np.empty((4 * len(blobs), 6), np.float32), 0, int(_RADIUS - 2)
    for blob in blobs:
        x, y, sign = blob[0], blob[1], blob[3]
        xx = xy = yy = lean_x = lean_y = power = 0.0
        for row in range(max(round(y) - reach, 1), min(round(y) + reach + 1, detail.shape[0] - 1)):
            for column in range(max(round(x) - reach, 1) + row % 2, min(round(x) + reach + 1, detail.shape[1] - 1), 2):
                u, v = column - x, row - y
                weight = max(1 - (u * u + v * v) / (reach * reach), 0.0)
                dx = np.float64(detail[row, column + 1]) - detail[row, column - 1]
                dy = np.float64(detail[row + 1, column]) - detail[row - 1, column]
                xx, xy, yy = xx + weight * dx * dx, xy + weight * dx * dy, yy + weight * dy * dy
                value = sign * detail[row, column] * weight
                lean_x, lean_y, power = lean_x + value * u, lean_y + value * v, power + abs(value)
        angle = 0.5 * math.atan2(2 * xy, xx - yy)
        along = (lean_x * math.cos(angle) + lean_y * math.sin(angle)) / (power + 1)
        across = (lean_y * math.cos(angle) - lean_x * math.sin(angle)) / (power + 1)
        for forward in (1, -1):
            for upward in (1, -1):
                if forward * along > -2 * tolerance and upward * across > -2 * tolerance:
                    frame = frames[count]
                    frame[X], frame[Y], frame[SCALE], frame[SIGN] = x, y, 1, sign
                    frame[ANGLE], frame[HAND] = angle + (math.pi if forward < 0 else 0.0), forward * upward
                    count += 1
    return frames[:count]


@njit(cache=True, nogil=True, fastmath=True)
def _cut(detail: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Bilinear samples, 0 outside the image. Each step is a loop of its own, so that it gets SIMD."""
    patches, quads, f = np.empty((len(frames), PATCH_SIZE), np.float32), _quads(detail), np.float32
    right, bottom, width = f(detail.shape[1] - 1), f(detail.shape[0] - 1), f(detail.shape[1])
    places, corners = np.empty(PATCH_SIZE, np.uint32), np.empty(PATCH_SIZE, np.int32)
    across, down = np.empty(PATCH_SIZE, np.float32), np.empty(PATCH_SIZE, np.float32)
    for number in range(len(frames)):
        (x, y, scale, angle, hand, sign), patch, power = frames[number], patches[number], f(1e-6)
        cos, sin = scale * np.cos(angle), scale * np.sin(angle)
        for point in range(PATCH_SIZE):
            u, v = _ACROSS[point], _DOWN[point] * hand
            at_x, at_y = x + cos * u - sin * v, y + sin * u + cos * v
            left, top, inside = (
                np.floor(at_x),
                np.floor(at_y),
                (at_x >= 0) & (at_x < right) & (at_y >= 0) & (at_y < bottom),
            )
            across[point], down[point] = at_x - left, at_y - top
            places[point] = np.int32(top * width + left + f(1) if inside else f(0))
        for point in range(PATCH_SIZE):
            corners[point] = quads[places[point]]
        for point in range(PATCH_SIZE):
            quad = corners[point]
            upper, lower = f(np.int8(quad)), f(np.int8(quad >> 16))
            upper += across[point] * (f(np.int8(quad >> 8)) - upper)
            lower += across[point] * (f(np.int8(quad >> 24)) - lower)
            patch[point] = _TAPER[point] * (upper + down[point] * (lower - upper))
            power += patch[point] * patch[point]
        gain = sign / np.sqrt(power)
        for point in range(PATCH_SIZE):
            patch[point] *= gain
    return patches


@njit(cache=True, nogil=True, fastmath=True)
def _quads(detail: np.ndarray) -> np.ndarray:
    """A zero, then each pixel with its neighbours to the right and below in four bytes, so that one load gives all."""
    flat, width = detail.ravel().view(np.uint8), detail.shape[1]
    quads = np.zeros(len(flat) + 1, np.int32)
    into, beside, below, diagonal = quads[1:], flat[1:], flat[width:], flat[width + 1 :]
    for i in range(len(diagonal)):
        into[i] = np.int32(flat[i]) | np.int32(beside[i]) << 8 | np.int32(below[i]) << 16 | np.int32(diagonal[i]) << 24
    return quads

"""The smooth displacement that an affine alignment leaves over. Undoing it sets near duplicates far above strangers."""

import cv2
import numpy as np
from numba import njit

from memscan.similarity.alignment import Alignment, Prepared
from memscan.similarity.pyramid import pyramid_level, sample

_SMOOTHNESS = 2.0  # in blocks of 4 plane pixels; a looser field would bend strangers into one another
_DAMPING = 20.0


def residual_flow(query: Prepared, reference: Prepared, alignment: Alignment) -> np.ndarray:
    """Float32, H×W×2: for each pixel of the query, the (x, y) at which the reference shows the same point."""
    shape = query.plane.pixels.shape
    octaves = int(np.clip(round(0.5 * np.log2(abs(np.linalg.det(alignment.pose)) + 1e-6)), -1, 2))
    own = pyramid_level(query.pyramid, shape, 1)
    other = pyramid_level(reference.pyramid, reference.plane.pixels.shape, 1 + octaves)
    to_other = np.diag([0.5 ** (1 + octaves)] * 2 + [1]) @ alignment.pose @ np.diag([2.0, 2, 1])
    terms = _normal_equations(own, other, to_other, alignment.sign)
    flow = _solve_blocks(cv2.GaussianBlur(terms, (0, 0), _SMOOTHNESS))  # in pixels of `own`
    return _positions(cv2.resize(flow, None, fx=4, fy=4), alignment.pose, shape)


@njit(cache=True, nogil=True, fastmath=True)
def _normal_equations(own: np.ndarray, other: np.ndarray, pose: np.ndarray, sign: float) -> np.ndarray:
    """For each 2×2 block, the five sums of Lucas-Kanade's equations. A second step would help only strangers."""
    terms = np.zeros(((own.shape[0] + 1) // 2, (own.shape[1] + 1) // 2, 5), np.float32)
    for y in range(1, own.shape[0] - 1):
        for x in range(1 + y % 2, own.shape[1] - 1, 2):
            at_x = pose[0, 0] * x + pose[0, 1] * y + pose[0, 2]
            value = sign * sample(other, at_x, pose[1, 0] * x + pose[1, 1] * y + pose[1, 2])
            if value != 0:
                dx, dy = 0.5 * (float(own[y, x + 1]) - own[y, x - 1]), 0.5 * (float(own[y + 1, x]) - own[y - 1, x])
                error, into = own[y, x] - value, terms[y // 2, x // 2]
                for i, term in enumerate((dx * dx, dx * dy, dy * dy, dx * error, dy * error)):
                    into[i] += term
    return terms


@njit(cache=True, nogil=True, fastmath=True)
def _solve_blocks(terms: np.ndarray) -> np.ndarray:
    flow = np.empty((terms.shape[0], terms.shape[1], 2), np.float32)
    for y in range(terms.shape[0]):
        for x in range(terms.shape[1]):
            xx, xy, yy = terms[y, x, 0] + _DAMPING, terms[y, x, 1], terms[y, x, 2] + _DAMPING
            flow[y, x, 0] = (yy * terms[y, x, 3] - xy * terms[y, x, 4]) / (xx * yy - xy * xy)
            flow[y, x, 1] = (xx * terms[y, x, 4] - xy * terms[y, x, 3]) / (xx * yy - xy * xy)
    return flow


@njit(cache=True, nogil=True, fastmath=True)
def _positions(flow: np.ndarray, pose: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    positions, matrix = np.empty((shape[0], shape[1], 2), np.float32), pose.astype(np.float32)
    for y in range(shape[0]):
        for x in range(shape[1]):
            u, v = np.float32(x) + flow[y, x, 0] + flow[y, x, 0], np.float32(y) + flow[y, x, 1] + flow[y, x, 1]
            positions[y, x, 0] = matrix[0, 0] * u + matrix[0, 1] * v + matrix[0, 2]
            positions[y, x, 1] = matrix[1, 0] * u + matrix[1, 1] * v + matrix[1, 2]
    return positions

"""The compiled loops behind `compare_windows`. Each runs along one row of one array, so that it gets SIMD."""

import numpy as np
from numba import njit

CELLS = 3  # a window is CELLS × CELLS cells, and one starts at every cell

# What is measured at each sample, and the products of two of those that are summed over each window.
_QX, _QY, _RX, _RY, _CLIPPED, _OUTSIDE, _POWER, _ONE = range(8)
_PRODUCTS = np.array(
    [
        *((single, _ONE) for single in (_QX, _QY, _RX, _RY)),
        *((_QX, _QX), (_QX, _QY), (_QY, _QY), (_RX, _RX), (_RX, _RY), (_RY, _RY)),
        *((_QX, _RX), (_QX, _RY), (_QY, _RX), (_QY, _RY)),
        *((_CLIPPED, _ONE), (_OUTSIDE, _ONE), (_POWER, _POWER)),
    ]
)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def window_maps(query: np.ndarray, moved: np.ndarray, sign: float, cell: int) -> np.ndarray:
    """Correlation, difference, both energies, clipping and fullness. `moved` is negative outside the reference."""
    rows, columns, step = (query.shape[0] - 1) // cell, (query.shape[1] - 1) // cell, cell // 2
    shape = max(rows - CELLS + 1, 1), max(columns - CELLS + 1, 1)
    if min(rows, columns) < CELLS:
        return np.zeros((6, *shape), np.float32)
    s = _window_means(_samples(query, moved, sign, rows * step, columns * step), step)
    maps, f = np.empty((6, s.shape[1]), np.float32), np.float32
    for i in range(s.shape[1]):
        qx, qy, rx, ry, inside = s[0, i], s[1, i], s[2, i], s[3, i], f(s[15, i] == 0)
        # Centred, so that a bias field is no difference. The small constant is rounding noise.
        qxx, qxy, qyy = s[4, i] - qx * qx, s[5, i] - qx * qy, s[6, i] - qy * qy
        rxx, rxy, ryy = s[7, i] - rx * rx, s[8, i] - rx * ry, s[9, i] - ry * ry
        q, r = max(qxx + qyy, f(0)) + f(0.01), max(rxx + ryy, f(0)) + f(0.01)
        scale, by_q, by_r = f(sign) / np.sqrt(q * r), f(0.5) / q, f(0.5) / r
        cxx, cyy = (s[10, i] - qx * rx) * scale, (s[13, i] - qy * ry) * scale
        cross = (s[11, i] + s[12, i] - qx * ry - qy * rx) * scale
        stretch, shear = (qxx - qyy) * by_q + (rxx - ryy) * by_r, f(2) * (qxy * by_q + rxy * by_r)
        # The tensor's smaller eigenvalue is the energy along the edge; project the cross terms on its direction.
        lean = np.sqrt(stretch * stretch + shear * shear) + f(1e-6)
        along = cxx + cyy - (stretch * (cxx - cyy) + shear * cross) / lean
        maps[0, i], maps[1, i] = inside * along / max(f(1.002) - lean, f(0.001)), inside * (f(1) - cxx - cyy)
        maps[2, i], maps[3, i], maps[4, i] = inside * q, inside * r, inside * s[14, i]
        maps[5, i] = inside * (s[7, i] + s[9, i]) * (s[7, i] + s[9, i]) / (s[16, i] + f(1e-6))
    return maps.reshape((6, *shape))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _samples(query: np.ndarray, moved: np.ndarray, sign: float, rows: int, columns: int) -> np.ndarray:
    """One sample for each 2×2 block, with its gradients taken along the two diagonals."""
    samples, f = np.empty((_ONE + 1, rows, columns), np.float32), np.float32
    white, direction = f(0 if sign > 0 else 255), f(sign)
    for y in range(rows):
        for image, first in ((query, _QX), (moved, _RX)):
            upper, lower, dx, dy = image[2 * y], image[2 * y + 1], samples[first, y], samples[first + 1, y]
            for x in range(columns):
                one, other = upper[2 * x] - lower[2 * x + 1], upper[2 * x + 1] - lower[2 * x]
                # The square root of each gradient's length, so that one strong edge doesn't speak for its window.
                tame = f(1) / np.sqrt(np.sqrt(one * one + other * other + f(1)))
                dx[x], dy[x] = one * tame, other * tame
        own, upper, lower = query[2 * y], moved[2 * y], moved[2 * y + 1]
        clipped, outside, power = samples[_CLIPPED, y], samples[_OUTSIDE, y], samples[_POWER, y]
        for x in range(columns):
            clipped[x] = (own[2 * x] > f(251)) != (white + direction * upper[2 * x] > f(251))
            outside[x] = (upper[2 * x] < 0) | (upper[2 * x + 1] < 0) | (lower[2 * x] < 0) | (lower[2 * x + 1] < 0)
        dx, dy = samples[_RX, y], samples[_RY, y]
        for x in range(columns):
            power[x] = dx[x] * dx[x] + dy[x] * dy[x]
    samples[_ONE] = 1
    return samples


@njit(cache=True, nogil=True, fastmath=True)
def _window_means(samples: np.ndarray, step: int) -> np.ndarray:
    """For each product, its mean in each window. A cell is `step` samples wide."""
    rows, width = samples.shape[1] // step, samples.shape[2]
    across, down = width // step - CELLS + 1, rows - CELLS + 1
    means = np.empty((len(_PRODUCTS), down * across), np.float32)
    bands, share = np.empty((rows, width), np.float32), np.float32(1 / (CELLS * step) ** 2)
    tall, cells = np.empty(down * width, np.float32), np.empty(down * width // step, np.float32)
    for product in range(len(_PRODUCTS)):
        bands[:] = 0
        for y in range(rows * step):
            band, first, second = bands[y // step], samples[_PRODUCTS[product, 0], y], samples[_PRODUCTS[product, 1], y]
            for x in range(width):
                band[x] += first[x] * second[x]
        _add_three(bands.ravel(), width, tall)
        cells[:] = 0
        for pair in range(step // 2):  # the usual step is 2, which this makes a constant stride
            for i in range(len(cells)):
                at = 2 * i if step == 2 else step * i + 2 * pair
                cells[i] += share * (tall[np.uint64(at)] + tall[np.uint64(at + 1)])
        for row in range(down):
            _add_three(cells[row * (width // step) :], 1, means[product, row * across : (row + 1) * across])
    return means


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _add_three(values: np.ndarray, gap: int, into: np.ndarray) -> None:
    """Sums of CELLS values that lie `gap` apart."""
    second, third = values[gap:], values[2 * gap :]
    for i in range(len(into)):
        into[i] = values[i] + second[i] + third[i]

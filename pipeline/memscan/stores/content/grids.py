"""Find the cells of a regular grid of pictures, with or without gutters."""

from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import product

import numpy as np

from memscan.stores.items import MIN_SIDE, Box

_SAMPLE_LINES = 48  # rows that a profile along the columns is taken from, at least
_FLAT = 0.02  # a gutter varies along its length by less than this share of what the busiest line does
_NOISY = 0.15  # or by up to this share, in a noisy image
_SEAM = 1.5  # a seam's step is at least this many times the largest beside it
_CLEAR_SEAM = 3
_OTHER_PICTURE = 0.87  # the least step from one picture to the next, in mean deviations of the whole image
_SEAM_REACH = 2  # pixels by which a seam may lie off its place
_BESIDE = 10  # pixels on each side of a seam that it is compared with
_ONE_COLUMN = 1.4  # the least height of one column of cells, in widths
_MOST_CELLS = 256  # each way
_EDGE = 0.1  # of a cell's range of values
_JPEG_BLOCK = 8
_MOST_SEAMS = 0.7  # the share of the boundaries that must show one
_MAX_ASPECT = 2.1  # of a cell


class _Lines(Enum):
    FLAT_GUTTERS = auto()
    NOISY_GUTTERS = auto()
    STRONG_SEAMS = auto()
    FAINT_SEAMS = auto()


_SEAMS = {_Lines.STRONG_SEAMS, _Lines.FAINT_SEAMS}


def grid_cells(grey: np.ndarray) -> list[Box]:
    """The cells that hold something, row by row. Empty unless the image is a grid."""
    height, width = grey.shape
    # A grid of one row or column is longer than it is wide, so most images are settled by their columns alone.
    across = _divisions(grey)
    if not across and height < _ONE_COLUMN * width:
        return []
    down = _divisions(grey.T)
    counts = list(_believable(across, down))
    for columns, rows in sorted(counts, key=lambda count: -count[0] * count[1]):
        cell, whole = _aspect(width / columns, height / rows), _aspect(width, height)
        # One row of cells must be squarer than the image: two legs in a square frame are one picture.
        if cell > _MAX_ASPECT or (min(rows, columns) == 1 and cell >= whole):
            continue
        xs, ys = (
            np.linspace(0, side, count + 1).round().astype(int).tolist()
            for side, count in ((width, columns), (height, rows))
        )
        if {across.get(columns), down.get(rows)} <= _SEAMS and _continues(grey, xs[1:-1], ys[1:-1]):
            continue
        cells = [Box(xs[c], ys[r], xs[c + 1] - xs[c], ys[r + 1] - ys[r]) for r in range(rows) for c in range(columns)]
        filled = [cell for cell in cells if not _is_empty(cell.of(grey))]
        if len(filled) >= 2 and 2 * len(filled) > len(cells) and _alike_in_contrast(grey, filled):
            return [without_gutter(grey, cell) for cell in filled]
    return []


def _believable(across: dict[int, _Lines], down: dict[int, _Lines]) -> Iterator[tuple[int, int]]:
    """Columns and rows. A faint line may be a spine or a fissure, through the middle of the image or of each cell."""
    gutters = {_Lines.FLAT_GUTTERS, _Lines.NOISY_GUTTERS}
    for (columns, first), (rows, second) in product([*across.items(), (1, None)], [*down.items(), (1, None)]):
        kinds = {first, second}
        if columns * rows <= 2:
            believable = bool(kinds & {_Lines.FLAT_GUTTERS, _Lines.STRONG_SEAMS})
        elif columns == rows == 2:
            believable = _Lines.FAINT_SEAMS not in kinds or _Lines.STRONG_SEAMS in kinds
        else:
            believable = not any(
                lines is _Lines.FAINT_SEAMS and count % 2 == 0 and (kinds | {found.get(count // 2)}) & gutters
                for count, lines, found in ((columns, first, across), (rows, second, down))
            )
        if believable:
            yield columns, rows


def _continues(grey: np.ndarray, xs: list[int], ys: list[int]) -> bool:
    """Whether one picture goes on across the seams, as it does across the patches that a generator draws it in."""
    values = grey.astype(np.float32)
    steps = (np.abs(lines[at] - lines[np.array(at) - 1]).mean() for lines, at in ((values.T, xs), (values, ys)))
    return bool(max(steps) < _OTHER_PICTURE * np.abs(values - values.mean()).mean())


def _aspect(width: float, height: float) -> float:
    return max(width / height, height / width)


def _is_empty(cell: np.ndarray) -> bool:
    """Apart from its rim, where a gutter or a neighbour's JPEG block reaches."""
    rim = min(_JPEG_BLOCK, min(cell.shape) // 4)
    inner = cell[rim:-rim, rim:-rim]
    return bool(inner.min() == inner.max())


def _alike_in_contrast(grey: np.ndarray, cells: list[Box]) -> bool:
    """Most cells of a grid hold a picture. Those round a small object in an empty frame hold only noise."""
    spreads = np.array([cell.of(grey).std() for cell in cells])
    return bool(np.mean(spreads > _NOISY * spreads.max()) > 0.5)


def _divisions(grey: np.ndarray) -> dict[int, _Lines]:
    """Each number of equal columns that has a gutter or a seam at every boundary, and how plain they are."""
    import cv2

    width = grey.shape[1]
    if width < 2 * MIN_SIDE:
        return {}
    lines = np.ascontiguousarray(grey[:: max(1, len(grey) // _SAMPLE_LINES)], np.float32)
    mean = cv2.repeat(cv2.reduce(lines, 0, cv2.REDUCE_AVG), len(lines), 1)
    spread = cv2.reduce(cv2.absdiff(lines, mean), 0, cv2.REDUCE_AVG)
    steps = cv2.reduce(cv2.absdiff(lines[:, 1:], lines[:, :-1]), 0, cv2.REDUCE_AVG)
    near, beside = _kernels()
    busiest = cv2.minMaxLoc(spread)[1]
    calmest, step, background = (
        profile[0].tolist() for profile in (cv2.erode(spread, near), cv2.dilate(steps, near), cv2.dilate(steps, beside))
    )
    found, unit = {}, busiest or 1
    for count in range(2, min(width // MIN_SIDE, _MOST_CELLS) + 1):
        places, misses, spare = [], 0, int((1 - _MOST_SEAMS) * (count - 1))
        for boundary in range(1, count):  # most divisions fail at their first boundary
            places.append(place := round(boundary * width / count) - 1)
            misses += step[place] <= _SEAM * background[place] and calmest[place + 1] > _NOISY * busiest
            if misses > spare:
                break
        else:
            gutter = max(calmest[place + 1] for place in places) / unit
            if kind := _kind(gutter, np.take(step, places), np.take(background, places)):
                found[count] = kind
    return found


@lru_cache(1)
def _kernels() -> tuple[np.ndarray, np.ndarray]:
    distance = np.abs(np.arange(-_BESIDE, _BESIDE + 1))[None]
    return np.ones((1, 2 * _SEAM_REACH + 1), np.uint8), (distance > 2 * _SEAM_REACH).astype(np.uint8)


def _kind(gutter: float, steps: np.ndarray, beside: np.ndarray) -> _Lines | None:
    """From the variation along the least flat boundary, and the step at each boundary and beside it."""
    if gutter <= _FLAT:
        return _Lines.FLAT_GUTTERS
    # Seams must be of one strength, or a sharp line down the middle of each picture would pass for one more.
    alternating = len(steps) > 2 and 3 * steps[::2].max() < steps[1::2].min()
    if np.mean(steps > _SEAM * beside) >= _MOST_SEAMS and 4 * steps.min() > steps.mean() and not alternating:
        return _Lines.STRONG_SEAMS if np.all(steps > _CLEAR_SEAM * beside) else _Lines.FAINT_SEAMS
    return _Lines.NOISY_GUTTERS if gutter <= _NOISY else None


def without_gutter(grey: np.ndarray, cell: Box) -> Box:
    """Trim each side up to the picture's straight edge, if it has one there. An object keeps its background."""
    pixels = cell.of(grey).astype(np.float32)
    sides = pixels.T, pixels.T[::-1], pixels, pixels[::-1]
    left, right, top, bottom = (_gutter(side[: len(side) // 4], _EDGE * float(np.ptp(pixels))) for side in sides)
    trimmed = Box(left, top, cell.width - left - right, cell.height - top - bottom).inside(cell)
    return trimmed if min(trimmed.width, trimmed.height) >= MIN_SIDE else cell


def _gutter(lines: np.ndarray, edge: float) -> int:
    """How many of the outermost lines are a gutter, or what resizing and compression have left of one."""
    other = (lines != lines[0, lines.shape[1] // 2]).mean(axis=1)
    flat = int(np.argmax(other > 0))
    flat = flat if other[flat] > 0.5 else 0
    # The same step all along the side, as no picture's own shading has.
    steps = np.abs(np.median(np.diff(lines[: flat + 2 * _SEAM_REACH + 1], axis=0), axis=1))
    return int(np.flatnonzero(steps > edge).max(initial=flat - 1)) + 1

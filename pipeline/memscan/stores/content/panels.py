"""Find the panels of a contact sheet or a plot, so that each is examined at its own resolution."""

from dataclasses import dataclass

import numpy as np

from memscan.stores.content.grids import grid_cells, without_gutter
from memscan.stores.items import MIN_SIDE, Box

_PAGE = 0.8  # a page is at least this light, on the image's scale
_INK = 0.04  # what differs from the background by this much is drawn on it
_RECTANGLE = 0.9  # the share of its box that a picture fills; an ellipse fills 0.79
_STROKE = 7  # pixels: text, ticks and lines are thinner
_MAX_ASPECT = 6  # a colour bar is longer
_MIN_DARK_PAGE = 300  # pixels on the longer side of a plot with a dark background
_FEW_CELLS = 4  # so few may be the halves of a plot, whose margins keep its panels off the lines of a grid
_GLANCE = 32  # lines
_MIN_TONES = 16  # a mask's shapes and a test pattern's patches are not panels
_MIN_OBJECTS = 3  # of one size on a dark page; fewer may be the parts of one body


@dataclass(frozen=True)
class Panels:
    boxes: list[Box]
    complete: bool = True  # nothing outside them could be a picture
    marked: bool = False  # there are titles, ticks or labels beside them


def find_panels(image: np.ndarray) -> Panels | None:
    """None for a single picture."""
    panels = _find(image)
    if not panels:
        return None
    sample = (box.of(image)[:: 1 + box.height // 32] for box in panels.boxes[:: 1 + len(panels.boxes) // 16])
    return panels if np.median([len(np.unique(rows)) for rows in sample]) >= _MIN_TONES else None


def _find(image: np.ndarray) -> Panels | None:
    if max(image.shape[:2]) < 2 * MIN_SIDE:
        return None
    grey = image if image.ndim == 2 else image[..., 0] if image.shape[2] < 3 else image[..., :3].mean(2, np.float32)
    background = _background(grey)
    page = _on_a_page(image, grey, background) if background else None
    if page and page.marked and page.complete:
        return page
    cells = grid_cells(grey)
    if not page and background is not None and max(grey.shape) >= _MIN_DARK_PAGE and len(cells) <= _FEW_CELLS:
        page = _on_a_dark_page(image, grey)
        if page and len(page.boxes) > len(cells):
            return page
    return page if not cells or (page and page.marked and len(page.boxes) >= len(cells)) else Panels(cells)


def _background(grey: np.ndarray) -> float | None:
    """The value of the four corners, if they share one."""
    corners = grey[:: len(grey) - 1, :: grey.shape[1] - 1].ravel().tolist()
    return corners[0] if max(corners) == min(corners) else None


def _on_a_page(image: np.ndarray, grey: np.ndarray, background: float) -> Panels | None:
    low, high = float(grey.min()), float(grey.max())
    if background < low + _PAGE * (high - low):
        return None
    shapes, marks = _shapes(image, _INK * (high - low))
    pictures = [box for box, fill in shapes if fill >= _RECTANGLE and min(box[2:]) >= MIN_SIDE]
    # One picture is a plot if it has marks and a margin all round. In a plain border, it is an ordinary image.
    height, width = grey.shape
    framed = any(0 < box.x < width - box.width and 0 < box.y < height - box.height for box in pictures)
    if len(pictures) < 2 and not (framed and marks):
        return _objects(shapes, grey)
    # Beside true rectangles, any other large shape is a picture too, whose white parts reach its edge.
    large = [box for box, _ in shapes if min(box[2:]) >= MIN_SIDE]
    return Panels(_divided(grey, large), complete=len(large) == len(shapes), marked=marks)


def _on_a_dark_page(image: np.ndarray, grey: np.ndarray) -> Panels | None:
    # One body in an empty frame is settled cheaply: no empty row or column runs through it.
    down, across = (max(1, side // _GLANCE) for side in grey.shape)
    empty = grey[0, 0]
    filled = (grey[::down] != empty).any(axis=0), (grey[:, ::across] != empty).any(axis=1)
    if all(len(_runs(np.asarray(lines))) < 2 for lines in filled):
        return None
    shapes, _ = _shapes(image, _INK * (float(grey.max()) - float(grey.min())))
    if len(shapes) >= 2 and all(fill >= _RECTANGLE and min(box[2:]) >= 2 * MIN_SIDE for box, fill in shapes):
        return Panels(_divided(grey, [box for box, _ in shapes]))
    return _objects(shapes, grey)


def _objects(shapes: list[tuple[Box, float]], grey: np.ndarray) -> Panels | None:
    """Pictures whose own background is the page's: objects of one size, which stand in rows or columns."""
    if len(shapes) < _MIN_OBJECTS:
        return None
    sizes = np.array([box[2:] for box, _ in shapes])
    typical = np.median(sizes, axis=0)
    middles = np.array([box[:2] for box, _ in shapes]) + sizes / 2
    in_line = (
        (np.abs(middles[:, None] - middles) < typical / 8).any(axis=2).sum(axis=1) > 1 if len(shapes) < 4096 else False
    )
    if typical.min() < MIN_SIDE or np.abs(np.log(sizes / typical)).max() > 0.4 or not np.all(in_line):
        return None
    height, width = grey.shape
    margin = int(typical.min() // 12)
    boxes = []
    for box, _ in shapes:
        x, y = max(box.x - margin, 0), max(box.y - margin, 0)
        boxes.append(
            Box(x, y, min(box.x + box.width + margin, width) - x, min(box.y + box.height + margin, height) - y)
        )
    return Panels(boxes)


def _divided(grey: np.ndarray, pictures: list[Box]) -> list[Box]:
    """A plot may show a grid. Its frame is trimmed off, since two plots would match by it."""
    return [
        cell
        for box in pictures
        for cell in [cell.inside(box) for cell in grid_cells(box.of(grey))] or [without_gutter(grey, box)]
    ]


def _shapes(image: np.ndarray, tolerance: float) -> tuple[list[tuple[Box, float]], bool]:
    """The solid shapes on the background and the share of its box that each fills; and whether there are marks."""
    import cv2

    colours = np.atleast_3d(image)[..., :3].astype(np.float32)
    drawn = (np.abs(colours - colours[0, 0]).max(axis=2) > tolerance).astype(np.uint8)
    solid = cv2.morphologyEx(drawn, cv2.MORPH_OPEN, np.ones((_STROKE, _STROKE), np.uint8))
    shapes = []
    for box in _cut(solid, Box(0, 0, *solid.shape[::-1])):
        if min(box[2:]) >= MIN_SIDE // 2 and max(box[2:]) <= _MAX_ASPECT * min(box[2:]):
            outlines = cv2.findContours(box.of(solid), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
            hull = cv2.convexHull(np.concatenate(outlines))
            shapes.append((box, cv2.contourArea(hull) / ((box.width - 1) * (box.height - 1))))
        box.of(drawn)[:] = 0
    return shapes, bool(drawn.any())


def _cut(solid: np.ndarray, box: Box) -> list[Box]:
    """Cut along empty rows and then empty columns, again and again. A picture's white parts don't divide it."""
    rows, columns = (_runs(box.of(solid).max(axis=axis) > 0) for axis in (1, 0))
    if len(rows) > 1:
        pieces = [Box(0, top, box.width, height) for top, height in rows]
    else:
        pieces = [Box(left, top, width, height) for top, height in rows for left, width in columns]
    pieces = [piece.inside(box) for piece in pieces]
    return pieces if len(pieces) < 2 else [inner for piece in pieces for inner in _cut(solid, piece)]


def _runs(filled: np.ndarray) -> list[tuple[int, int]]:
    """The start and length of each."""
    edges = np.flatnonzero(np.diff(filled, prepend=False, append=False)).reshape(-1, 2).tolist()
    return [(start, end - start) for start, end in edges]

"""Overlapping tiles of a large reference image, so that a small crop of it meets a plane at about its own scale.

Keypoints match a crop that has a third of a plane's side or more. A tile has _TILE_PER_CROP times the side of the
smallest crop, which is exactly one of the scales at which a query has keypoints: fine texture matches at no other. Each
coarser level has _ZOOM times the side of the last, up to the whole image.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from memscan.similarity.planes import Plane, to_planes
from memscan.similarity.value_bands import display_of

TILE = "tile_"  # a tile's plane is named tile_X_Y_WIDTH_HEIGHT
USUAL_CROP = 256  # pixels a side, where the release is not known

_ZOOM, _TILE_PER_CROP = 3, 2**1.5
_STRIDE = 0.8  # of a tile's side, which leaves over half of any crop in one tile
_LEAST_TILE, _LEAST_TILED = 256, 640  # pixels a side. A plane keeps most of a smaller image's detail
_EMPTY_RANGE = 4  # of 256 levels: bare glass or air

Box = tuple[int, int, int, int]  # x, y, width, height


def tile_levels(shape: tuple[int, ...], crop: int) -> list[list[Box]]:
    """The tiles in which a crop of `crop` pixels a side can be found, the coarsest level first."""
    levels: list[list[Box]] = []
    side = max(_TILE_PER_CROP * crop, _LEAST_TILE)
    while max(shape[:2]) >= _LEAST_TILED and max(shape[:2]) * _TILE_PER_CROP > side * _ZOOM:
        (height, tops), (width, lefts) = (_spans(length, side) for length in shape[:2])
        levels.insert(0, [(x, y, width, height) for y in tops for x in lefts])
        side = _ZOOM * max(height, width)
    return levels


def tile_planes(pixels: np.ndarray, boxes: list[Box]) -> Iterator[Plane]:
    """The first picture of each tile that is not empty."""
    for x, y, width, height in boxes:
        own = pixels[y : y + height, x : x + width]
        if not (own.dtype == np.uint8 and np.ptp(own[::2, ::2], axis=(0, 1)).max() < _EMPTY_RANGE):
            for plane in to_planes(own)[:1]:
                yield replace(plane, name=f"{TILE}{x}_{y}_{width}_{height}", origin=(x, y))


def named_planes(pixels: np.ndarray, name: str) -> list[Plane]:
    """The plane that a report names, unless the image has changed."""
    if not name.startswith(TILE):
        planes = to_planes(pixels, display_of(name))
        return [plane for plane in planes if plane.name == name] or planes  # a report of format 1 has other names
    x, y, width, height = map(int, name.removeprefix(TILE).split("_"))
    fits = y + height <= pixels.shape[0] and x + width <= pixels.shape[1]
    return list(tile_planes(pixels, [(x, y, width, height)])) if fits else []


def _spans(length: int, most: float) -> tuple[int, list[int]]:
    """The side of the tiles along a length, and where each of the fewest that cover it starts."""
    side = min(round(most), length)
    count = math.ceil((length / side - 1) / _STRIDE) + 1
    return side, np.linspace(0, length - side, count).round().astype(int).tolist()

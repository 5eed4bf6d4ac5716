"""Which tiles of a reference are indexed, and which images were left coarser than a release calls for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from memscan.similarity.planes import Plane
from memscan.similarity.tiles import tile_levels, tile_planes
from memscan.stores import Listing, Unit
from memscan.stores.items import CUTS

_SLACK = 1.2  # a level of tiles still finds a crop that is smaller than it was cut for by this factor


@dataclass
class Tiling:
    """Of one unit of the reference."""

    crop: int  # pixels a side of the smallest crop to be found
    room: float  # for this many more tiles

    def tiles_of(self, pixels: np.ndarray) -> tuple[Iterator[Plane], int | None]:
        """An image's tiles, and the crop that they serve: None if there was no room for the finest level."""
        boxes, levels = [], tile_levels(pixels.shape, self.crop)
        while levels and len(levels[0]) <= self.room:
            self.room -= len(levels[0])
            boxes += levels.pop(0)
        return tile_planes(pixels, boxes), None if levels else self.crop


def share_of(unit: Unit, listing: Listing) -> float:
    """Of a store's tiles, what a unit may have: the mean of its shares of the files and of the bytes."""
    size = sum(listed.size for listed in unit.files)
    return (len(unit.files) / listing.files + size / max(listing.bytes, 1)) / 2 / unit.parts


def too_coarse(tables: Iterable[pl.DataFrame], crop: int) -> int:
    """The number of images in tables of DECODED in which a crop of this side could be missed."""
    count = 0
    for table in tables:
        table = table.filter(~pl.col("part").is_in(CUTS).fill_null(False))  # only a volume's own slices are tiled
        coarse = table.filter(pl.col("tiled_for").cast(pl.Float64).fill_null(np.inf) > _SLACK * crop, status="scored")
        for height, width, indexed, images in coarse.group_by("height", "width", "tiled_for").len().rows():
            wanted = tile_levels((height or 0, width or 0), crop)
            count += images * bool(
                wanted and (not indexed or wanted[-1:] != tile_levels((height, width), indexed)[-1:])
            )
    return count

"""A decoded store on disk: a table for each unit of its listing, and its planes and descriptors in parts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from memscan.core.errors import InputError
from memscan.reference.items import DECODED, in_chunks
from memscan.reference.parts import Arrays, from_bytes
from memscan.search.codebook import Codebook
from memscan.search.regions import StoredKeypoints
from memscan.similarity.planes import Plane, unpack_planes
from memscan.storage.location import Location
from memscan.stores.ahead import map_ahead

TABLES, PLANES, DESCRIPTORS = "tables", "planes", "descriptors"
HEADS, PEOPLE = "heads.npz", "people.npz"
MODEL, HOLDOUT = "model", "holdout"
_MOST_SIZES = 1024


def table_name(unit: int) -> str:
    return f"{TABLES}/{unit:07d}.parquet"


@dataclass(frozen=True)
class Layout:
    folder: Location
    units: int
    parts: dict[str, int]  # file name -> rows, in row order
    decoded_in: Location | None = None  # another index, whose tables and planes stand in for this one's

    @property
    def rows(self) -> int:
        return sum(self.parts.values())

    def with_units(self, units: list[dict[str, int]]) -> "Layout":
        """With further units, each given by its parts."""
        parts = self.parts | {part: rows for unit in units for part, rows in unit.items()}
        return replace(self, units=self.units + len(units), parts=parts)

    def load(self, name: str) -> Arrays:
        return from_bytes(self._bytes(name))

    def tables(self) -> Iterator[pl.DataFrame]:
        """The decoded items in order, some units at a time."""
        tables = in_chunks(map(pl.read_parquet, map_ahead(self._bytes, map(table_name, range(self.units)))))
        return (
            pl.concat([DECODED.to_frame(), table], how="diagonal") for table in tables
        )  # format 1 has fewer columns

    def sizes(self) -> list[tuple[int, int]]:
        """The images' commonest heights and widths."""
        counts: Counter[tuple[int, int]] = Counter()
        for table in self.tables():
            counts.update(
                {(height, width): n for height, width, n in table.group_by("height", "width").len().drop_nulls().rows()}
            )
        return sorted(counts, key=lambda size: (-counts[size], size))[:_MOST_SIZES]

    def part_planes(self, part: str) -> list[Plane]:
        return list(unpack_planes(self.load(f"{PLANES}/{part}")))

    def planes(self, first: int, end: int) -> Iterator[Plane]:
        for part, _, span in self._spans(first, end):
            yield from self.part_planes(part)[span]

    def vectors(self, name: str, first: int, end: int) -> np.ndarray:
        spans = self._spans(first, end)
        return np.concatenate([self.load(f"{DESCRIPTORS}/{part}")[name][span] for part, _, span in spans])

    def keypoints(self) -> Iterator[StoredKeypoints]:
        for part, start, _ in self._spans(0, self.rows):
            arrays = self.load(f"{DESCRIPTORS}/{part}")
            yield StoredKeypoints(
                arrays["owners"].astype(np.int32) + start, arrays["lists"], arrays["codes"], arrays["frames"]
            )

    def codebook(self) -> Codebook:
        return Codebook.stored(self.load(HEADS))

    def representatives(self) -> np.ndarray:
        return self.load(PEOPLE)["representatives"]

    def _spans(self, first: int, end: int) -> Iterator[tuple[str, int, slice]]:
        """Each part that holds some of these rows, with its own first row and the span of it that is wanted."""
        start = 0
        for part, rows in self.parts.items():
            if start < end and start + rows > first:
                yield part, start, slice(max(first - start, 0), min(end - start, rows))
            start += rows

    def _bytes(self, name: str) -> bytes:
        folder = self.decoded_in if self.decoded_in and name.startswith((TABLES, PLANES)) else self.folder
        try:
            return (folder / name).read_bytes()
        except FileNotFoundError as error:
            raise InputError(f"the index in {folder} is incomplete: it has no {name}") from error

"""A decoded store on disk: a table for each unit of its listing, and its planes in parts."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from memscan.core.errors import InputError
from memscan.reference.items import in_chunks
from memscan.reference.parts import Arrays, from_bytes
from memscan.storage.location import Location

TABLES, PLANES, DESCRIPTORS, HEADS, PEOPLE, MODEL = (
    "tables",
    "planes",
    "descriptors",
    "heads.npz",
    "people.npz",
    "model",
)


def table_name(unit: int) -> str:
    return f"{TABLES}/{unit:07d}.parquet"


@dataclass(frozen=True)
class Layout:
    folder: Location
    units: int
    parts: dict[str, int]  # file name -> rows, in row order

    @property
    def rows(self) -> int:
        return sum(self.parts.values())

    def load(self, name: str) -> Arrays:
        return from_bytes(self._bytes(name))

    def read(self, kind: str, first: int, end: int) -> Iterator[tuple[Arrays, int, slice]]:
        """Each part that holds some of these rows, with its own first row and the span of it that is wanted."""
        start = 0
        for name, rows in self.parts.items():
            if start < end and start + rows > first:
                yield self.load(f"{kind}/{name}"), start, slice(max(first - start, 0), min(end - start, rows))
            start += rows

    def tables(self) -> Iterator[pl.DataFrame]:
        """The decoded items in order, some units at a time."""
        return in_chunks(pl.read_parquet(self._bytes(table_name(unit))) for unit in range(self.units))

    def _bytes(self, name: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except FileNotFoundError as error:
            raise InputError(f"the index in {self.folder} is incomplete: it has no {name}") from error

"""The volume that each row of a decoded store belongs to."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from memscan.core.schemas import ROW_NAME
from memscan.stores.series import find_series


def with_volumes(table: pl.DataFrame, series: pl.DataFrame) -> pl.DataFrame:
    """Adds `volume` to rows of DECODED: a series' first file, an entry, or a row of a batch. Null for a 2-D image."""
    own = pl.when(pl.col("row").is_null()).then("entry").otherwise(pl.format(ROW_NAME, "entry", "row"))
    table = table.join(series.select("entry", "volume"), on="entry", how="left", maintain_order="left")
    return table.with_columns(volume=pl.coalesce("volume", pl.when(pl.col("frames") > 1).then(own)))


@dataclass(frozen=True)
class ReleaseTables:
    """Gives a release's measurements with their `volume`, and with the files of each series sharing one budget."""

    read: Callable[[], Iterable[pl.DataFrame]]
    series: pl.DataFrame  # of `find_series`

    @classmethod
    def of(cls, read: Callable[[], Iterable[pl.DataFrame]]) -> "ReleaseTables":
        return cls(read, find_series(read()))

    def __call__(self) -> Iterator[pl.DataFrame]:
        for table in self.read():
            table = with_volumes(table, self.series)
            if len(self.series):
                planes = pl.col("volume").replace_strict(self._planes, default=None, return_dtype=pl.UInt32)
                table = table.with_columns(planes_in_file=pl.coalesce(planes, "planes_in_file"))
            yield table

    @cached_property
    def _planes(self) -> dict[str, int]:
        members = (
            table.select("entry").join(self.series, on="entry")["volume"].value_counts() for table in self.read()
        )
        return dict(pl.concat(members).group_by("volume").sum().rows())

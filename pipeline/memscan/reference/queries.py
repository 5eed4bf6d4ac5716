"""What goes through a scan: for each plane of the release or of a control, its table row and its query."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from memscan.core.schemas import schema_of
from memscan.reference.items import DECODED, decode
from memscan.similarity.detail import Quality, quality_of
from memscan.stores import Item
from memscan.verdict.context import Context, Query
from memscan.verdict.controls import Control, plant
from memscan.verdict.findings import CONTROL
from memscan.verdict.measurements import MEASURED, PLANE

Row = dict[str, Any]

# The release and the controls share one table. Each has nulls in the other's columns.
KNOWN_AT_DECODE = schema_of({**DECODED, "extra_view": pl.Boolean, **CONTROL, **PLANE})
MEASUREMENTS = schema_of({**KNOWN_AT_DECODE, **MEASURED})
QUALITIES = schema_of({**dict.fromkeys(Quality._fields, pl.Float64), "planes_in_file": pl.UInt32, "side": pl.UInt32})


def release_queries(items: Iterable[Item]) -> Iterator[tuple[Row, Query | None]]:
    """An item without a plane still has one row."""
    for item in items:
        row, planes = decode(item)
        row |= {"extra_view": item.extra_view, "planes_in_file": item.frames * len(planes)}
        if not planes:
            yield row, None
        for plane in planes:
            only_picture = item.frames == 1 and plane is planes[0]
            yield (
                row | {"plane": plane.name},
                Query(plane, row["planes_in_file"], only_picture, is_slice=bool(item.series)),
            )


def control_queries(context: Context, controls: Sequence[Control]) -> Iterator[tuple[Row, Query | None]]:
    for control, (query, empty) in zip(controls, plant(context, controls), strict=True):
        if query:
            yield control._asdict() | {"id": str(control.number), "plane": query.plane.name, "empty": empty}, query


def qualities(queries: Iterable[tuple[Row, Query | None]]) -> list[Row]:
    """Rows of QUALITIES."""
    return [
        quality_of(query.plane)._asdict()
        | {"planes_in_file": query.planes_in_file, "side": max(query.plane.source_shape)}
        for _, query in queries
        if query
    ]

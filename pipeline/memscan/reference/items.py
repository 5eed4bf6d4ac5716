"""From the items of a store to table rows and planes."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

import cv2
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from memscan.core import schemas
from memscan.similarity.planes import Plane, to_planes
from memscan.stores import Item, Status
from memscan.stores.batch_rows import with_settled_ids
from memscan.stores.identifiers.words import digest_of, normalized
from memscan.stores.items import COLUMN, CONTAINER

_CHUNK_ROWS = 25_000

DECODED = schemas.schema_of(
    {
        "id": pl.String,
        **schemas.ITEM,
        "subject": pl.String,
        "subject_source": pl.String,
        "changed": pl.Boolean,
        "frames": pl.UInt32,
        **schemas.PART,
        "accounted_for": pl.Boolean,
        "look": pl.String,
        "height": pl.UInt32,
        "width": pl.UInt32,
        "placement": pl.List(pl.Float32),  # the three vectors of a Placement
        "series": pl.String,
        "identifiers": schemas.HEADER_VALUES,
        "texts": pl.List(pl.Struct({"place": pl.String, "text": pl.String})),  # normalized
        "text_digests": pl.List(pl.Int64),  # of the text that sha256 doesn't cover
        "planes": pl.List(pl.String),  # their names; each is a row of the index
        "digests": pl.List(pl.Int64),
        "tiled_for": pl.UInt32,  # the side of the smallest crop that its planes serve, in a reference
    }
)
_COPIED = [field.name for field in fields(Item) if field.name in DECODED]


def decode(item: Item) -> tuple[dict[str, Any], list[Plane]]:
    """An item's row of DECODED, and its planes."""
    row = {name: getattr(item, name) for name in _COPIED}
    row["height"], row["width"] = (None, None) if item.pixels is None else item.pixels.shape[:2]
    row["box"] = item.box._asdict() if item.box else None
    row["placement"] = item.placement and [value for vector in item.placement for value in vector]
    row["identifiers"] = [each._asdict() for each in item.identifiers]
    row["texts"] = [{"place": place, "text": words} for place, text in item.texts if (words := normalized(text))]
    row["text_digests"] = [digest_of(text) for text in item.texts if text.place.startswith((COLUMN, CONTAINER))]
    try:
        planes = [] if item.pixels is None else to_planes(item.pixels, item.display)
    except (MemoryError, cv2.error):
        planes, row = [], row | {"status": Status.UNREADABLE, "reason": "its size or shape can't be processed"}
    if row["status"] == Status.SCORED and not planes:
        row |= {"status": Status.BLANK, "reason": "each channel holds one flat value"}
    return row | {"planes": [plane.name for plane in planes], "digests": [plane.digest for plane in planes]}, planes


def to_arrow(rows: list[dict[str, Any]], schema: pl.Schema) -> pa.Table:
    """Keys that the schema lacks are left out, and missing ones are null."""
    return pa.Table.from_pylist(rows, schema.to_frame().to_arrow().schema)


def to_parquet(rows: list[dict[str, Any]], schema: pl.Schema) -> bytes:
    buffer = io.BytesIO()
    pq.write_table(to_arrow(rows, schema), buffer)
    return buffer.getvalue()


def in_chunks(tables: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Join small tables until they are worth a pass. An entry's rows stay together, though several jobs read them."""
    held: list[pl.DataFrame] = []
    rows = 0
    for table in tables:
        if rows >= _CHUNK_ROWS and len(table) and table["entry"][0] != held[-1]["entry"][-1]:
            yield with_settled_ids(pl.concat(held, rechunk=True))
            held, rows = [], 0
        if len(table) or not held:
            held.append(table)
            rows += len(table)
    if held:
        yield with_settled_ids(pl.concat(held, rechunk=True))

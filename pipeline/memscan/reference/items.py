"""The tables that the stages hand on, one for each unit of a listing. The report is made from them."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import polars as pl

from memscan.core import schemas
from memscan.similarity.planes import Plane, to_planes
from memscan.stores import Item, Status

_CHUNK_ROWS = 100_000

DECODED = schemas.schema_of(
    {
        "id": pl.String,
        **schemas.ITEM,
        "subject": pl.String,
        "subject_source": pl.String,
        "changed": pl.Boolean,
        "planes": pl.List(pl.String),  # their names; each is a row of the index
        "digests": pl.List(pl.Int64),
    }
)

# A pair as a worker knows it: by the reference's row, not yet by its id.
_NAMED_LATER = {"synthetic_id", "reference_id", "subject", "reference_plane", "nearest_unrelated_id"}
PAIR = pl.Struct(
    {"row": pl.UInt32, "nearest_unrelated_row": pl.UInt32}
    | {name: kind for name, kind in schemas.PAIRS.items() if name not in _NAMED_LATER}
)

_LABELS = ("score", "embedding_similarity", "embedding_category", "matches_cut", "foreign")
LABELLED = schemas.schema_of(
    {**DECODED, **{name: schemas.IMAGES[name] for name in _LABELS}, "trials": pl.UInt32, "pairs": pl.List(PAIR)}
)


def decode(item: Item) -> tuple[dict[str, Any], list[Plane]]:
    """An item's row of DECODED, and its planes."""
    row = {name: getattr(item, name) for name in DECODED if name not in ("planes", "digests")}
    try:
        planes = [] if item.pixels is None else to_planes(item.pixels)
    except (MemoryError, cv2.error):
        planes, row = [], row | {"status": Status.UNREADABLE, "reason": "its size or shape can't be processed"}
    if row["status"] == Status.SCORED and not planes:
        row |= {"status": Status.BLANK, "reason": "each channel holds one flat value"}
    return row | {"planes": [plane.name for plane in planes], "digests": [plane.digest for plane in planes]}, planes


def to_parquet(rows: list[dict[str, Any]], schema: pl.Schema) -> bytes:
    buffer = io.BytesIO()
    pl.from_dicts(rows, schema=schema).write_parquet(buffer)
    return buffer.getvalue()


def in_chunks(tables: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Join small tables until they are worth a pass. No table is split, so a file's rows stay together."""
    held: list[pl.DataFrame] = []
    for table in tables:
        held.append(table)
        if sum(map(len, held)) >= _CHUNK_ROWS:
            yield pl.concat(held, rechunk=True)
            held = []
    if held:
        yield pl.concat(held, rechunk=True)

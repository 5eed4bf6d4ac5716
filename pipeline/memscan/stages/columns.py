"""The named Arrow columns that the stages hand on, to and from what the pure functions take. A row is one plane."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from memscan.core.schemas import schema_of
from memscan.embedding.shape import BANDS
from memscan.reference.items import to_arrow
from memscan.reference.queries import KNOWN_AT_DECODE, Row
from memscan.search.shard import FLIPS
from memscan.search.votes import Votes
from memscan.similarity.planes import Plane
from memscan.verdict.context import Query
from memscan.verdict.margins import Margins
from memscan.verdict.retrieval import CLOSE_PERSON, Candidates

NO_FLOATS = np.zeros(0, np.float32)

# `job` and `position` say where a row came from, so that each is written once.
_QUERY = {"without": pl.Int32} | dict.fromkeys(
    ("only_picture", "is_stranger", "is_canary", "checks_search", "is_slice"), pl.Boolean
)
_PIXELS = {"pixels": pl.Binary, "shape": pl.List(pl.Int64), "source_shape": pl.List(pl.Int64)}
_DECODED = schema_of({"job": pl.String, "position": pl.Int64, **KNOWN_AT_DECODE, **_QUERY, **_PIXELS})

# The shape of each row's array, by column.
_DESCRIBED = {"vector": (-1,), "individuality": ()} | dict.fromkeys(BANDS, (FLIPS, -1))
_DESCRIBED |= {f"{band}_flips": (FLIPS,) for band in BANDS}
_VOTES = dict(zip(Votes._fields, [(-1,), (-1,), (-1,), (-1, 3, 3), (-1,), (-1, 4)], strict=True))


def add(table: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    """Each new column is a value for each row, or an array for each row, which becomes a flat list."""
    for name, values in columns.items():
        if isinstance(values[0], np.ndarray):
            offsets = np.cumsum([0, *(each.size for each in values)])
            values = pa.LargeListArray.from_arrays(offsets, np.concatenate([each.ravel() for each in values]))
        table = table.append_column(name, values if isinstance(values, pa.Array) else pa.array(values))
    return table


def arrays(table: pa.Table, name: str, shape: tuple[int, ...] = (-1,)) -> list[np.ndarray]:
    """The inverse of `add`, for a column of arrays."""
    column = table[name].combine_chunks()
    flat, ends = column.flatten().to_numpy(zero_copy_only=False), np.cumsum(column.value_lengths())
    return [each.reshape(shape) for each in np.split(flat, ends[:-1])]


def map_planes(block: pa.Table, function: Callable[[pa.Table], pa.Table], batch_size: int) -> pa.Table:
    """Apply a function to batches of the rows that have pixels. The others get nulls."""
    has_pixels = pc.is_valid(block["pixels"])
    planes, others = block.filter(has_pixels), block.filter(pc.invert(has_pixels))
    batches = [function(planes.slice(start, batch_size)) for start in range(0, len(planes), batch_size)]
    if not batches:
        return block
    if not len(others):
        return pa.concat_tables(batches)
    others = others.select([name for name in batches[0].column_names if name in _DECODED])
    return pa.concat_tables([*batches, others], promote_options="default").sort_by(
        [("job", "ascending"), ("position", "ascending")]
    )


def from_queries(rows: Sequence[tuple[Row, Query | None]]) -> pa.Table:
    def of(query: Query) -> Row:
        pixels = query.plane.pixels
        fields = {name: getattr(query, name) for name in ("planes_in_file", *_QUERY)}
        return fields | {"pixels": pixels.tobytes(), "shape": pixels.shape, "source_shape": query.plane.source_shape}

    return to_arrow([row | of(query) if query else row for row, query in rows], _DECODED)


def planes(table: pa.Table) -> list[Plane]:
    return [
        Plane(np.frombuffer(row["pixels"], np.uint8).reshape(row["shape"]), tuple(row["source_shape"]), row["plane"])
        for row in table.select([*_PIXELS, "plane"]).to_pylist()
    ]


def queries(table: pa.Table) -> list[Query]:
    fields = table.select(["planes_in_file", *_QUERY]).to_pylist()
    return [Query(plane, **own) for plane, own in zip(planes(table), fields, strict=True)]


def described(table: pa.Table) -> dict[str, np.ndarray]:
    return {
        name: np.stack(arrays(table, name, shape)) if shape else table[name].to_numpy()
        for name, shape in _DESCRIBED.items()
    }


def with_candidates(table: pa.Table, found: Sequence[Candidates]) -> pa.Table:
    """In place of the descriptors of shape, which have done their work."""
    new: dict[str, Any] = {name: [getattr(each, name) for each in found] for name in ("ids", "sharpness", "dismissed")}
    new["embedding_similarity"] = [each.similarity for each in found]
    new["search_agrees"] = pa.array([each.search_agrees for each in found], pa.bool_())
    new |= {f"votes_{name}": [getattr(each.votes, name) for each in found] for name in _VOTES}
    new |= {f"closest_{name}": [each.closest_people[name] for each in found] for name in CLOSE_PERSON.names or ()}
    for band in BANDS:
        new |= {f"{band}_{name}": [getattr(each.shapes[band], name) for each in found] for name in Margins._fields}
    return add(table.drop_columns([name for name in _DESCRIBED if name != "vector"]), new)


def candidates(table: pa.Table) -> list[Candidates]:
    def of_band(band: str) -> list[Margins]:
        lists = (arrays(table, f"{band}_{name}") for name in Margins._fields[:-1])
        return list(map(Margins, *lists, table[f"{band}_control"].to_pylist()))

    shapes = [dict(zip(BANDS, each, strict=True)) for each in zip(*map(of_band, BANDS), strict=True)]
    votes = map(Votes, *(arrays(table, f"votes_{name}", shape) for name, shape in _VOTES.items()))
    people = zip(*(arrays(table, f"closest_{name}") for name in CLOSE_PERSON.names or ()), strict=True)
    closest = (np.rec.fromarrays(fields, dtype=CLOSE_PERSON) for fields in people)
    similarities, *flags = (
        table[name].to_pylist() for name in ("embedding_similarity", "search_agrees", "sharpness", "dismissed")
    )
    lists = arrays(table, "vector"), arrays(table, "ids"), similarities, shapes, votes, closest
    return list(map(Candidates, *lists, *flags))

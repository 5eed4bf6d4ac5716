"""Write a batch again without the rows that may not ship, and keep the labels beside it in step."""

import io
import posixpath
from collections import defaultdict
from collections.abc import Iterator

import polars as pl
from pydantic import BaseModel, TypeAdapter, ValidationError

from memscan.core.errors import InputError
from memscan.release.audit import HELD, Audit
from memscan.storage.location import Location
from memscan.stores import ReadOptions
from memscan.stores.content.looks import MASK
from memscan.stores.decoders import decoder_of, sniff
from memscan.stores.identifiers.words import runs

# By the length of a file's arrays: the rows that go.
Dropped = dict[int, set[int]]

_RECORD = "rewritten-{}.json"


class Rewritten(BaseModel):
    """What export made of an entry. It lies beside the report, so that the gate knows the new bytes."""

    source: str  # the audited sha256
    dropped: dict[int, list[int]]


_RECORDS = TypeAdapter(dict[str, Rewritten])  # by the new sha256


def held_rows(audit: Audit) -> dict[str, Dropped]:
    """For each entry that only some rows of a batch keep out: those rows."""
    is_cell = pl.col("entry").str.contains(r"#\d+$")  # a Parquet row goes whole
    held = audit.holds.filter(pl.any_horizontal(*HELD)).filter(
        pl.col("row").is_not_null().all().over("entry") & ~is_cell
    )
    found: dict[str, Dropped] = defaultdict(dict)
    for entry, length, rows in held.group_by("entry", "rows").agg("row").iter_rows():
        found[entry][length] = set(rows)
    return {entry: dropped for entry, dropped in found.items() if all(len(rows) < n for n, rows in dropped.items())}


def rows_to_drop(audit: Audit) -> dict[str, Dropped]:
    """`held_rows`, and the same rows of each array that goes with those batches."""
    dropped = held_rows(audit)
    for length, entries in _in_step(audit, dropped) if dropped else ():
        if rows := set().union(*(dropped.get(entry, {}).get(length, ()) for entry in entries)):
            for entry in entries:
                dropped.setdefault(entry, {})[length] = rows
    return dropped


def without_rows(data: bytes, dropped: Dropped, options: ReadOptions) -> bytes:
    def keep(length: int) -> list[int] | None:
        return [row for row in range(length) if row not in dropped[length]] if length in dropped else None

    plain, out = sniff.unpacked(io.BytesIO(data)).read(), io.BytesIO()
    with sniff.packed(sniff.compression(data), out) as stream:
        stream.write(decoder_of(sniff.image_format(plain) or "").without_rows(plain, keep, options))
    return out.getvalue()


def write_records(report: Location, release_hash: str, records: dict[str, Rewritten]) -> None:
    if records:
        (report / _RECORD.format(release_hash)).write_bytes(_RECORDS.dump_json(records))


def read_records(report: Location) -> dict[str, Rewritten]:
    start, end = _RECORD.split("{}")
    records: dict[str, Rewritten] = {}
    for name in (name for name in report.names() if name.startswith(start) and name.endswith(end)):
        try:
            records |= _RECORDS.validate_json((report / name).read_bytes())
        except ValidationError as error:
            raise InputError(f"{name} in {report} is damaged: delete it and export again") from error
    return records


def _in_step(audit: Audit, dropped: dict[str, Dropped]) -> Iterator[tuple[int, set[str]]]:
    """Arrays of one length in one `.npz`. In a folder, labels and masks go with the batch that is named most alike."""
    is_label = pl.col("row").is_null().all() | (pl.col("foreign_group") == MASK).fill_null(False).mean().gt(0.5)
    arrays = (
        audit.holds.filter(~pl.any_horizontal(*HELD).any().over("entry") | pl.col("entry").is_in(list(dropped)))
        .filter(~pl.col("entry").str.contains(r"#\d+$"))
        .drop_nulls("rows")
        .group_by("entry", "rows", maintain_order=True)
        .agg(is_label=is_label)
    )
    beside: dict[tuple[str, int], dict[str, bool]] = defaultdict(dict)
    for entry, length, label in arrays.iter_rows():
        beside[posixpath.dirname(entry), length][entry] = label
    for (folder, length), entries in beside.items():
        if folder.lower().endswith(".npz"):
            yield length, set(entries)
            continue
        names = {entry: set().union(*runs(posixpath.basename(entry).lower().rpartition(".")[0])) for entry in entries}
        groups = {entry: {entry} for entry, label in entries.items() if not label}
        batches = list(groups)
        for label in (entry for entry in entries if entries[entry] and batches):
            most = max(len(names[batch] & names[label]) for batch in batches)
            tied = [batch for batch in batches if len(names[batch] & names[label]) == most]
            joined = {label}.union(*(groups[batch] for batch in tied))
            groups |= dict.fromkeys(joined, joined)
        yield from ((length, group) for group in {id(group): group for group in groups.values()}.values())

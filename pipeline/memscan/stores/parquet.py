"""Images in Parquet cells: binary columns, and the Hugging Face struct of `bytes` and `path`, alone or in lists."""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from memscan.core.errors import InputError
from memscan.storage.location import Location
from memscan.stores import ids
from memscan.stores.decoders import text
from memscan.stores.entry import Entry, Request
from memscan.stores.items import MIN_SIDE, Status
from memscan.stores.tables import SUBJECT_NAMES, find_columns

_BATCH_BYTES = 16 * 2**20
_BATCH_ROWS = 64
_HASH_BYTES = 64  # a fixed-size binary column up to this wide holds UUIDs or hashes


def open_file(stream: IO[bytes]) -> pq.ParquetFile:
    return pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)


def holds_bytes(stream: IO[bytes], location: Location) -> bool:
    try:
        return bool(image_columns(open_file(stream)))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{location} is a truncated or damaged Parquet file") from error


def _has_bytes(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.DictionaryType):
        return _has_bytes(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return _has_bytes(kind.storage_type)
    if isinstance(kind, pa.FixedSizeBinaryType) and pa.types.is_fixed_size_binary(kind):
        return kind.byte_width > _HASH_BYTES
    plain = kind in (pa.binary(), pa.large_binary(), pa.binary_view())
    return plain or any(_has_bytes(kind.field(index).type) for index in range(kind.num_fields))


def image_columns(file: pq.ParquetFile) -> list[str]:
    return [field.name for field in file.schema_arrow if _has_bytes(field.type)]


def _blobs(value: Any, place: str = "") -> Iterator[tuple[str, bytes | None]]:
    """The byte strings in a cell, each with its place in the cell's lists and structs."""
    if isinstance(value, bytes):
        yield place, value
    elif isinstance(value, dict) and value.keys() <= {"bytes", "path"} and "bytes" in value:
        yield place, value["bytes"]
    elif isinstance(value, dict | list | tuple):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _blobs(inner, f"{place}/{ids.escape(str(key))}")


def cells(name: str, file: pq.ParquetFile, request: Request) -> Iterator[Entry]:
    """`x.parquet#5` is row 5 of the first image column. Other columns and list items are `x.parquet/mask/0#5`."""
    columns, header = image_columns(file), file.schema_arrow.names
    subjects = [header[index] for index in find_columns(header, {"subject": SUBJECT_NAMES}).values()]
    share, end = request.share(file.num_row_groups), 0
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        row, end = end, end + group.num_rows
        if number not in share or not any(request.wanted(f"{name}#{index}") for index in range(row, end)):
            continue
        if group.total_byte_size > request.options.max_bytes:
            reason = f"its row group unpacks to more than the limit of {request.options.max_bytes:,} bytes"
            yield from (Entry(f"{name}#{index}", None, reason) for index in range(row, end))
            continue
        rows = min(max(_BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1), 1), _BATCH_ROWS)
        try:
            for batch in file.iter_batches(rows, [number], sorted({*columns, *subjects}), use_threads=False):
                for values in batch.to_pylist():
                    subject = values[subjects[0]] if subjects else None
                    yield from _row(name, row, [(column, values[column]) for column in columns], subject)
                    row += 1
        except (pa.ArrowException, OSError):
            yield from (Entry(f"{name}#{index}", None, "its row group is damaged") for index in range(row, end))


def _row(name: str, row: int, values: list[tuple[str, Any]], subject: Any) -> Iterator[Entry]:
    subject = None if subject is None else str(subject).strip() or None
    found = [
        (f"{name}/{ids.escape(column)}{place}#{row}" if index or place else f"{name}#{row}", data)
        for index, (column, value) in enumerate(values)
        for place, data in _blobs(value)
    ]
    for entry, data in found:
        reason = "the cell names a path and holds no bytes" if data is None else None
        yield Entry(entry, data, reason, subject=subject)
    if not found:
        yield Entry(f"{name}#{row}", b"", "the row holds no image", Status.UNREADABLE, subject=subject)


def hidden_picture(file: pq.ParquetFile) -> str | None:
    """Why the columns without bytes may carry pictures all the same, if they may."""
    others = [field for field in file.schema_arrow if not _has_bytes(field.type)]
    if len(others) >= MIN_SIDE**2:
        return "a table wide enough to hold a picture in each row"
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        for column in map(group.column, range(group.num_columns)):
            if column.physical_type != "BYTE_ARRAY" and column.num_values >= MIN_SIDE**2 * max(group.num_rows, 1):
                return "a table with arrays of numbers, which can hold pictures"
    strings = [field.name for field in others if field.type in (pa.string(), pa.large_string(), pa.string_view())]
    for batch in file.iter_batches(1024, columns=strings, use_threads=False) if strings else ():
        for column in batch.columns:
            for value in column.to_pylist():
                if value and len(value) > 64 and (reason := text.hidden_picture(value.encode())):
                    return f"a table with {reason}"
    return None

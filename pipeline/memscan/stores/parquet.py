"""Images in Parquet cells: binary columns, the Hugging Face struct of `bytes` and `path`, and arrays of numbers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from memscan.core.errors import InputError
from memscan.storage.location import Location
from memscan.stores import ids, parquet_text
from memscan.stores.content.numbers import MIN_NUMBERS
from memscan.stores.decoders import npy
from memscan.stores.entry import Entry, Request
from memscan.stores.items import Status
from memscan.stores.tables import SUBJECT_NAMES, find_columns, subject_in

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
    """Those with bytes, and then those whose cells are arrays of enough numbers for a picture."""
    fields, long = list(file.schema_arrow), set()
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            if column.num_values >= MIN_NUMBERS * max(group.num_rows, 1):
                long.add(column.path_in_schema)
    arrays = (
        field for field in fields if _is_array(field.type) and any(path.startswith(f"{field.name}.") for path in long)
    )
    return [field.name for field in fields if _has_bytes(field.type)] + [field.name for field in arrays]


def _is_array(kind: pa.DataType, depth: int = 0) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return _is_array(kind.storage_type, depth)
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return _is_array(kind.value_type, depth + 1)
    return depth > 0 and parquet_text.is_number(kind)


def _as_npy(column: pa.Array, row: int) -> bytes | None:
    """A cell of nested lists, as the file that its sha256 is of."""
    if not column[row].is_valid:
        return None
    values, shape = column.slice(row, 1), []
    if isinstance(values, pa.FixedShapeTensorArray):
        return npy.to_bytes(values.to_numpy_ndarray()[0])
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    while _is_array(values.type):
        shape.append(set(values.value_lengths().to_pylist()))
        values = values.flatten()
    array = values.to_numpy(zero_copy_only=False)
    array = array.astype(float) if array.dtype.kind == "O" else array
    even = all(len(lengths) == 1 and None not in lengths for lengths in shape)
    return npy.to_bytes(array.reshape([lengths.pop() for lengths in shape]) if even else array)


def _blobs(value: Any, place: str = "") -> Iterator[tuple[str, bytes | None]]:
    """The byte strings in a cell, each with its place in the cell's lists and structs."""
    if isinstance(value, bytes):
        yield place, value
    elif isinstance(value, dict) and value.keys() <= {"bytes", "path"} and "bytes" in value:
        yield place, value["bytes"]
    elif isinstance(value, dict | list | tuple):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _blobs(inner, f"{place}/{ids.escape(str(key))}")


def cells(name: str, file: pq.ParquetFile, request: Request, share: range | None) -> Iterator[Entry]:
    """`x.parquet#5` is row 5 of the first image column. Other columns and list items are `x.parquet/mask/0#5`."""
    columns, header = image_columns(file), file.schema_arrow.names
    arrays = [field.name for field in file.schema_arrow if field.name in columns and not _has_bytes(field.type)]
    subjects = [header[index] for index in find_columns(header, {"subject": SUBJECT_NAMES}).values()]
    end = 0
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        start, end = end, end + group.num_rows
        own = range(start, end) if share is None else range(max(start, share.start), min(end, share.stop))
        if not any(request.wanted(f"{name}#{index}") for index in own):
            continue
        if group.total_byte_size > request.options.max_bytes:
            reason = f"its row group unpacks to more than the limit of {request.options.max_bytes:,} bytes"
            yield from (Entry(f"{name}#{index}", None, reason) for index in own)
            continue
        rows = min(max(_BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1), 1), _BATCH_ROWS)
        row = own.start
        try:
            wanted = None if request.options.ships else sorted({*columns, *subjects})
            for whole in file.iter_batches(rows, [number], wanted, use_threads=False):
                batch, start = whole.slice(min(row - start, len(whole)), own.stop - row), start + len(whole)
                for index, values in enumerate(batch.drop_columns(arrays).to_pylist() or [{}] * len(batch)):
                    texts = parquet_text.cells(values) if request.options.ships else []
                    values = values | {column: _as_npy(batch[column], index) for column in arrays}
                    subject = values[subjects[0]] if subjects else None
                    first, *others = _row(name, row, [(column, values[column]) for column in columns], subject)
                    yield from (replace(first, texts=texts), *others)
                    row += 1
                if row == own.stop:
                    break
        except (pa.ArrowException, OSError):
            yield from (Entry(f"{name}#{index}", None, "its row group is damaged") for index in range(row, own.stop))


def _row(name: str, row: int, values: list[tuple[str, Any]], subject: Any) -> Iterator[Entry]:
    subject = subject_in(subject)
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

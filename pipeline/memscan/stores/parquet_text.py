"""The rest of a Parquet file: its metadata, and the columns that hold no images."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from memscan.stores.decoders import text
from memscan.stores.items import COLUMN, CONTAINER, Text

_BATCH_VALUES = 2**22  # cells that are tested together
_MIN_BATCH_ROWS = 1024


def metadata(file: pq.ParquetFile) -> list[Text]:
    schema = file.schema_arrow
    tables = [file.metadata.metadata, schema.metadata, *(field.metadata for field in schema)]
    notes = {key + b" " + value for table in tables for key, value in (table or {}).items() if key != b"ARROW:schema"}
    found = [*schema.names, *(note.decode(errors="replace") for note in sorted(notes))]
    return [Text(f"{CONTAINER}Parquet metadata", note) for note in found]


def cells(row: dict[str, Any]) -> list[Text]:
    return [Text(COLUMN + name, words) for name, value in row.items() if (words := " ".join(_words(value)))]


def columns(file: pq.ParquetFile) -> list[Text]:
    """Of a whole table, with each distinct value once."""
    found: dict[str, dict[str, None]] = {}
    for batch in file.iter_batches(use_threads=False):
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            found.setdefault(name, {}).update(dict.fromkeys(_words(column.to_pylist())))
    return [Text(COLUMN + name, "\n".join(values)) for name, values in found.items()]


def hidden_picture(file: pq.ParquetFile, image_columns: list[str]) -> str | None:
    """Why the other columns or the metadata may carry pictures all the same, if they may."""
    if reason := text.hidden_picture("\n".join(note.text for note in metadata(file)).encode()):
        return f"a table whose metadata is {reason}"
    others = [name for name in file.schema_arrow.names if name not in image_columns]
    rows = max(_BATCH_VALUES // max(len(others), 1), _MIN_BATCH_ROWS)
    for batch in file.iter_batches(rows, columns=others, use_threads=False) if others else ():
        leaves = [leaf for column in batch.columns for leaf in _leaves(column)]
        numbers = [leaf.to_numpy(zero_copy_only=False).astype(float) for leaf in leaves if is_number(leaf.type)]
        plain = [values for values in numbers if len(values) == len(batch)]
        row_by_row = [np.column_stack(plain).ravel()] if len(plain) > 1 else []
        if any(map(text.hides_picture, [*numbers, *row_by_row])):
            return "a table with a run of numbers that can be a picture"
        for leaf in (leaf for leaf in leaves if not is_number(leaf.type)):
            # The space keeps a column of hashes from reading as wrapped base64.
            if reason := text.hidden_picture(" \n".join(_words(leaf.to_pylist())).encode()):
                return f"a table with {reason}"
    return None


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def _leaves(values: pa.Array) -> Iterator[pa.Array]:
    if isinstance(values, pa.ExtensionArray):
        yield from _leaves(values.storage)
    elif isinstance(values, pa.DictionaryArray):
        yield from _leaves(values.dictionary_decode())
    elif isinstance(values, pa.StructArray):
        yield from (leaf for field in values.flatten() for leaf in _leaves(field))
    elif isinstance(values, pa.MapArray):
        yield from _leaves(values.values)
    else:
        yield from _leaves(values.flatten()) if values.type.num_fields else [values]


def _words(value: Any) -> Iterator[str]:
    """Bytes are left out: they are entries of their own."""
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _words(inner)
    elif value is not None and not isinstance(value, bytes):
        yield str(value)

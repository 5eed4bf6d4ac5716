"""The one reader of users' tables: manifests, labels and decisions, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TextIO

from memscan.core.errors import InputError
from memscan.storage.location import Location
from memscan.stores.identifiers.words import is_placeholder

if TYPE_CHECKING:
    import polars as pl

SUBJECT_NAMES = ("subject", "subject_id", "patient", "patient_id", "participant", "participant_id")
DELIMITERS = ",;\t|"
HEADER_LINES = 50  # the header is looked for in this many lines
_BATCH = 65_536
_NOBODY = re.compile(r"unk|missing|nil|tbd|nat|n\.?d\.?|not[\W_]*(available|applicable|known|given|specified)", re.I)
_PARQUET = b"PAR1"

Columns = Mapping[str, Collection[str]]


class NoHeaderError(InputError):
    """No row of a table names the columns that it needs."""


def read_table(
    location: Location | str | Path, columns: Columns, required: Collection[str] = (), *, joined: bool = False
) -> "pl.DataFrame":
    """Read a CSV, TSV or Parquet file into text columns, and `row`: the number that a spreadsheet shows.

    `columns` maps each name to its other spellings, in order of preference. Cells are trimmed. An empty cell, and
    every cell of an optional column that the file lacks, is null. Empty rows are left out. With `joined`, the file may
    be several tables end to end, each with its own header, delimiter and byte order mark.
    """
    import polars as pl

    with _reading(Location.of(location)) as stream:
        read = _read_parquet if _is_parquet(stream) else _read_joined if joined else _read_text
        table = read(stream, columns, required)
    cells = {name: pl.col(name).str.strip_chars() if name in table else pl.lit(None, pl.String) for name in columns}
    return table.select("row", **{name: pl.when(cell != "").then(cell) for name, cell in cells.items()}).select(
        *columns, "row"
    )


def read_lines(location: Location) -> "pl.DataFrame":
    """Each `line` of a text file that isn't empty, trimmed, and its `row`. A Parquet file has none."""
    import polars as pl

    with _reading(location) as stream:
        lines = [] if _is_parquet(stream) else list(io.TextIOWrapper(stream, encoding="utf-8-sig"))
    table = pl.DataFrame({"line": lines}, {"line": pl.String}).with_columns(row=pl.int_range(1, pl.len() + 1))
    return table.with_columns(pl.col("line").str.strip_chars()).filter(pl.col("line").str.contains("[^,;\\s]"))


def subject_in(cell: object) -> str | None:
    """None for a cell such as `N/A` or `unknown`. Unlike a PatientID of 0, a table's subject 0 is somebody."""
    text = "" if cell is None else str(cell).strip()
    return text if text.isdecimal() or not (is_placeholder(text) or _NOBODY.fullmatch(text)) else None


def find_columns(header: Sequence[str], columns: Columns) -> dict[str, int]:
    """The position of each column that the header has, ignoring case, spaces and punctuation."""
    plain = [_plain(title) for title in header]
    positions = {}
    for name, aliases in columns.items():
        title = next((title for title in map(_plain, (name, *aliases)) if title in plain), None)
        if title is not None:
            if plain.count(title) > 1:
                raise ValueError(f"two columns are named '{header[plain.index(title)].strip()}'")
            positions[name] = plain.index(title)
    return positions


@contextmanager
def _reading(location: Location) -> Iterator[BinaryIO]:
    import polars as pl

    try:
        with location.open_read() as stream:
            yield stream
    except FileNotFoundError:
        raise InputError(f"{location} doesn't exist") from None
    except UnicodeDecodeError:
        raise InputError(f"{location} is not UTF-8 text: save it as 'CSV UTF-8'") from None
    except NoHeaderError as error:
        raise NoHeaderError(f"{location}: {error}") from None
    except (ValueError, OSError, csv.Error, pl.exceptions.PolarsError) as error:
        raise InputError(f"{location}: {str(error).splitlines()[0]}") from error


def _is_parquet(stream: BinaryIO) -> bool:
    start = stream.read(len(_PARQUET))
    stream.seek(0)
    return start == _PARQUET


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title).casefold()


def _no_header(columns: Columns, required: Collection[str], found: Collection[str]) -> NoHeaderError:
    missing = next((name for name in required if name not in found), next(iter(columns)))
    return NoHeaderError(f"no column is named '{missing}'")


def _read_parquet(stream: BinaryIO, columns: Columns, required: Collection[str]) -> "pl.DataFrame":
    import polars as pl
    import pyarrow.parquet as pq

    file = pq.ParquetFile(stream)
    header = file.schema_arrow.names
    titles = {name: header[position] for name, position in find_columns(header, columns).items()}
    if not titles or not titles.keys() >= set(required):
        raise _no_header(columns, required, titles)
    table = pl.DataFrame(file.read(sorted(set(titles.values())), use_threads=False))
    table = table.select(**{name: pl.col(title).cast(pl.String) for name, title in titles.items()})
    filled = pl.any_horizontal(pl.col(list(titles)).is_not_null())
    return table.with_columns(row=pl.int_range(1, pl.len() + 1)).filter(filled)


def _read_joined(stream: BinaryIO, columns: Columns, required: Collection[str]) -> "pl.DataFrame":
    import polars as pl

    def is_header(line: str) -> bool:
        splits = (next(csv.reader([line], delimiter=delimiter)) for delimiter in DELIMITERS)
        named = all(name in line.casefold() for name in required)  # spares nearly every row the parsing
        return named and any(find_columns(cells, columns).keys() >= set(required) for cells in splits)

    lines = list(io.StringIO(stream.read().decode().replace("\ufeff", ""), newline=""))
    starts = [0, *[number for number, line in enumerate(lines) if is_header(line)][1:]]
    tables = [
        _read_text(io.BytesIO("".join(lines[start:end]).encode()), columns, required).with_columns(
            pl.col("row") + start
        )
        for start, end in pairwise([*starts, len(lines)])
    ]
    return pl.concat(tables, how="diagonal")


def _read_text(stream: BinaryIO, columns: Columns, required: Collection[str]) -> "pl.DataFrame":
    import polars as pl

    text = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
    rows = _data_rows(text, columns, required)
    schema = {"row": pl.Int64, **dict.fromkeys(next(rows), pl.String)}
    batches = [pl.DataFrame(schema=schema)]
    while batch := list(islice(rows, _BATCH)):
        batches.append(pl.DataFrame(batch, schema=schema, orient="row"))
    return pl.concat(batches)


def _data_rows(text: TextIO, columns: Columns, required: Collection[str]) -> Iterator[tuple]:
    """The names of the columns that were found, and then each row's number and cells."""
    declared = re.match(r'"?sep=(.)', text.readline(), re.I)
    text.seek(0)
    top = list(islice(text, bool(declared), HEADER_LINES))
    if any("\0" in line for line in top):
        raise ValueError("it is not UTF-8 text: save it as 'CSV UTF-8'")
    # The header is the first row that names most of the columns, under the delimiter that splits it best.
    candidates = [
        (find_columns(cells, columns), number, cells, delimiter)
        for delimiter in (declared[1] if declared else DELIMITERS)
        for number, cells in enumerate(csv.reader(top, delimiter=delimiter, skipinitialspace=True), 1)
    ]
    positions, header_row, header, delimiter = max(
        candidates,
        key=lambda found: (found[0].keys() >= set(required), len(found[0]), -found[1], len(found[2])),
        default=({}, 0, [], ","),
    )
    if not positions or not positions.keys() >= set(required):
        raise _no_header(columns, required, positions)
    yield tuple(positions)

    text.seek(0)
    reader = csv.reader(islice(text, bool(declared), None), delimiter=delimiter, skipinitialspace=True, strict=True)
    number, width = 0, len(header)
    try:
        for number, cells in enumerate(reader, 1):
            if number <= header_row or cells == header or not "".join(cells).strip():
                continue
            if "".join(cells[width:]).strip():
                raise ValueError(f"row {number} has more cells than the header: quote values that hold {delimiter!r}")
            cells += [""] * (width - len(cells))
            yield number, *(cells[position] for position in positions.values())
    except csv.Error as error:
        raise ValueError(f"row {number + 1} has a stray or unclosed quote ({error})") from error

"""The files that a manifest names: a table with a `path` column, or a plain list of paths."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from memscan.core.errors import InputError
from memscan.storage.location import Location
from memscan.stores.tables import HEADER_LINES, SUBJECT_NAMES, NoHeaderError, read_lines, read_table, subject_in

if TYPE_CHECKING:
    import polars as pl

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".list")
PATH_NAMES = (
    *("path", "file_path", "filepath", "image_path", "img_path", "relative_path", "uri"),
    *("file", "file_name", "filename", "image", "image_file", "paths", "files"),
)

# "Total", "Grand total:", "Total: 300 images" or "300 files".
_TOTAL = (
    r"(?i)^((grand |sub-?)?(totals?|sum|count|gesamt|summe)\b[ \t:=(),.;\d]*|\d[\d,.]* +\b)"
    r"(files?|images?|rows?|scans?|patients?|subjects?)?\)?$"
)
_CLASS_LABEL = r"([ \t,;]+-?(0|[1-9]\d{0,2})(\.0)?)"  # as after each path of "cat/1.png 3"
_QUOTED = r'^"(.*)"$'
_LIKE_A_PATH = re.compile(r"[/\\]|\.\w+\Z")

Exists = Callable[[str], bool]  # of a path as written


def manifest_rows(manifest: Location, exists: Exists) -> Iterator[tuple[str, str | None]]:
    """Each path once and in order, with its subject."""
    import polars as pl

    try:
        table = read_table(manifest, {"path": PATH_NAMES, "subject": SUBJECT_NAMES}, ["path"])
    except NoHeaderError as error:
        table = _read_list(manifest, exists, error)
    count_of_paths = pl.col("subject").str.contains(_TOTAL) & pl.col("path").fill_null("").str.contains(r"^[\d,.]*$")
    totals = table.filter(pl.col("path").str.contains(_TOTAL) | count_of_paths)
    table = table.filter(~pl.col("row").is_in([row for path, _, row in totals.rows() if not (path and exists(path))]))
    if (pathless := table.filter(pl.col("path").is_null())).height:
        raise InputError(f"{manifest}, row {pathless['row'][0]}: the path is empty")
    nobody = [cell for cell in table["subject"].drop_nulls().unique() if subject_in(cell) is None]
    table = table.with_columns(subject=pl.when(~pl.col("subject").is_in(nobody)).then("subject"))
    table = table.sort("path", pl.col("subject").is_null(), "row")
    repeat = pl.col("path").eq_missing(pl.col("path").shift())
    if (clash := table.filter(repeat & (pl.col("subject") != pl.col("subject").shift()))).height:
        raise InputError(f"{manifest}, row {clash['row'][0]}: {clash['path'][0]} is listed with two subjects")
    return table.filter(~repeat).select("path", "subject").iter_rows()


def _read_list(manifest: Location, exists: Exists, no_header: NoHeaderError) -> "pl.DataFrame":
    """A path on each line, with or without class labels after it: whichever reading names more files."""
    import polars as pl

    lines = read_lines(manifest)
    comments = lines.filter(pl.col("line").str.starts_with("#"))
    lines = lines.filter(~pl.col("row").is_in([row for line, row in comments.rows() if not exists(line)]))
    if lines.is_empty():
        raise no_header
    whole = lines["line"].str.strip_chars_end(",;\t ")
    endings = ("$", f"{_CLASS_LABEL}$", f"{_CLASS_LABEL}+$")
    readings = [whole.str.replace(ending, "").str.replace(_QUOTED, "$1") for ending in endings]
    found = [[exists(path) for path in paths.head(HEADER_LINES)] for paths in readings]
    paths, named = max(zip(readings, found, strict=True), key=lambda reading: sum(reading[1]))
    # A file that is missing becomes a gap, but a title, an unknown header or further columns need the user.
    if not any(named) or not (named[0] or _LIKE_A_PATH.search(paths[0])):
        raise InputError(
            f"{no_header}, and row {lines['row'][0]} ({paths[0][:80]!r}) is not a path from {manifest.parent}: "
            "add a header that names the columns, or list paths alone"
        )
    return pl.DataFrame(
        {"path": paths, "subject": pl.Series([None] * len(paths), dtype=pl.String), "row": lines["row"]}
    )

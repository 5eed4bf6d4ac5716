"""Read a file of labelled pairs."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from memscan.core.errors import InputError
from memscan.core.schemas import Category
from memscan.stores import read_table

PAIR = ("synthetic_id", "reference_id")
COLUMNS = (*PAIR, "category")

# In lower case and with letters only: each category in full, and its first word.
_SPELLINGS = {
    spelling: category.value
    for category in Category
    for spelling in (category.replace("_", ""), category.partition("_")[0])
}


@dataclass(frozen=True)
class Labels:
    file: str
    rows: pl.DataFrame  # COLUMNS and `row`, each pair once

    def where(self, rows: pl.DataFrame) -> str:
        """The place of the first of some faulty rows, for a message."""
        more = f" (and {rows.height - 1:,} more)" if rows.height > 1 else ""
        return f"{self.file}, row {rows['row'][0]}{more}"


def read_labels(file: str | Path) -> Labels:
    table = read_table(file, dict.fromkeys(COLUMNS, ()), COLUMNS)
    if table.is_empty():
        raise InputError(f"{file} has no labelled rows")
    letters = pl.col("category").str.to_lowercase().str.replace_all(r"[\s_\p{Pd}]", "")
    table = table.with_columns(written="category", category=letters.replace_strict(_SPELLINGS, default=None))
    labels = Labels(str(file), table.unique(COLUMNS, keep="first", maintain_order=True).drop("written"))

    def refuse(rows: pl.DataFrame, cause: str) -> None:
        if rows.height:
            raise InputError(f"{labels.where(rows)}: {cause.format_map(rows.row(0, named=True))}")

    copy, whole_image = pl.col("category") != Category.UNRELATED.value, pl.col("reference_id").is_null()
    choices = f"use one of {', '.join(Category)}"
    refuse(table.filter(pl.col("synthetic_id").is_null()), "synthetic_id is empty")
    refuse(table.filter(pl.col("written").is_null()), f"category is empty; {choices}")
    refuse(table.filter(pl.col("category").is_null()), "unknown category {written!r}; " + choices)
    refuse(table.filter(copy, whole_image), "a row labelled {category} needs a reference_id")
    refuse(
        labels.rows.with_columns(first=pl.col("row").min().over(PAIR)).filter(pl.col("row") > pl.col("first")),
        "row {first} gives the same pair another category",
    )
    refuse(
        labels.rows.filter(copy).join(labels.rows.filter(whole_image), on="synthetic_id").sort("row"),
        "{synthetic_id!r} is labelled {category}, but row {row_right} says that it copies nothing",
    )
    return labels

"""What holds a file back besides a flagged pair: an identifier in it, or a look that the scan can't judge."""

import hashlib
from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class ForeignGroup:
    """Foreign images of one look. One acceptance of `key` clears them all, in any audit of the same images."""

    look: str
    key: str
    images: pl.DataFrame  # their rows of images.parquet

    @property
    def files(self) -> int:
        return self.images["entry"].n_unique()


def content_of(side: str) -> pl.Expr:
    """What names an image across audits, from a row of that side's table: its entry's sha256, and any `#57`."""
    return pl.col("sha256") + pl.col(f"{side}_id").str.strip_prefix(pl.col("entry")).str.to_lowercase()


def foreign_groups(images: pl.DataFrame) -> list[ForeignGroup]:
    """The largest first."""
    groups = []
    for (look,), members in images.drop_nulls("foreign_group").group_by("foreign_group", maintain_order=True):
        contents = members.select(content_of("synthetic").fill_null("").sort()).to_series()
        groups.append(ForeignGroup(look, f"foreign:{len(members)}:{_hash(' '.join(contents))}", members))
    return sorted(groups, key=lambda group: -len(group.images))


def keyed_identifiers(identifiers: pl.DataFrame, images: pl.DataFrame) -> pl.DataFrame:
    """identifiers.parquet, with each entry's `synthetic_file` and `synthetic_sha256`, and the `key` of its decision."""
    entries = images.unique("entry").select(synthetic_id="entry", synthetic_file="file", synthetic_sha256="sha256")
    found = identifiers.join(entries, on="synthetic_id", how="left", maintain_order="left")
    rows = found["synthetic_id", "synthetic_sha256", "place", "identifier"].iter_rows()
    keys = [identifier_key(sha256 or _hash(entry), place, text) for entry, sha256, place, text in rows]
    return found.with_columns(key=pl.Series(keys, dtype=pl.String))


def identifier_key(sha256: str, place: str, identifier: str) -> str:
    return f"identifier:{sha256}:{_hash(f'{place}: {identifier}')}"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

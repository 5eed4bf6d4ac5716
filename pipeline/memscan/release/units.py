"""What ships or stays out as a whole, and so what a reviewer decides: an entry, a row of a batch or a DICOM series."""

import hashlib

import polars as pl

from memscan.core.schemas import ROW_NAME
from memscan.release.held import content_of

SERIES_NAME = "{} (a series of {} files)"
IN_SERIES = pl.col("volume").is_not_null() & (pl.col("entry").n_unique().over("volume") > 1)


def with_volume_contents(table: pl.DataFrame, side: str) -> pl.DataFrame:
    """Add to a side's table the `volume_content`, which names a volume across audits as `content_of` does an image."""
    files = table.filter(IN_SERIES).group_by("volume").agg(pl.col("sha256").unique().sort().str.join(" "))
    series = {volume: hashlib.sha256(hashes.encode()).hexdigest() for volume, hashes in files.rows()}
    own = pl.when(pl.col("volume") == pl.col("entry")).then("sha256").otherwise(content_of(side).first().over("volume"))
    content = pl.col("volume").replace_strict(series, default=own, return_dtype=pl.String) if series else own
    return table.with_columns(volume_content=pl.when(pl.col("volume").is_not_null()).then(content))


def with_units(images: pl.DataFrame) -> pl.DataFrame:
    """Add to `Audit.images` the `unit_name`, and the `unit`, which is the same for identical files."""
    in_batch, files = pl.col("row").is_not_null(), pl.col("entry").n_unique().over("volume")
    return images.with_columns(
        unit_name=pl.when(in_batch)
        .then(pl.format(ROW_NAME, "entry", "row"))
        .when(IN_SERIES)
        .then(pl.format(SERIES_NAME, "volume", files))
        .otherwise("entry"),
        unit=pl.when(in_batch)
        .then(pl.format("{} {} of {}", "sha256", "row", "rows"))
        .otherwise(pl.coalesce("volume_content", "sha256")),
        unit_entry=pl.when(IN_SERIES).then("volume").otherwise("entry"),
    )

"""What ships or stays out as a whole, and so what a reviewer decides: an entry, or one row of a batch."""

import polars as pl

ROW_NAME = "{}, row {}"


def with_units(images: pl.DataFrame) -> pl.DataFrame:
    """Add to rows of images.parquet the `unit_name`, and the `unit`, which is the same for identical files."""
    in_batch = pl.col("row").is_not_null()
    return images.with_columns(
        unit_name=pl.when(in_batch).then(pl.format(ROW_NAME, "entry", "row")).otherwise("entry"),
        unit=pl.when(in_batch).then(pl.format("{} {} of {}", "sha256", "row", "rows")).otherwise("sha256"),
    )

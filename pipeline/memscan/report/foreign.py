"""Which of the images that are unlike the reference's are held back, and in which groups."""

import polars as pl

_FOREIGN_SLICES = 0.1  # of a volume: among a hundred ordinary slices, one is often odd


def with_foreign_groups(images: pl.DataFrame) -> pl.DataFrame:
    """From `foreign` as it was measured, and the columns of DECODED with `volume`."""
    scored = pl.col("status") == "scored"
    share = pl.col("foreign").filter(scored).mean().over(pl.coalesce("volume", "entry"), "row")
    foreign = pl.col("foreign") & ~pl.col("accounted_for") & (pl.col("volume").is_null() | (share > _FOREIGN_SLICES))
    return images.with_columns(foreign=foreign.fill_null(False), foreign_group=pl.when(foreign).then("look"))

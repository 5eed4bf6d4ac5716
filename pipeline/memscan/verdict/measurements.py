"""The table that the stages write: one row for each plane, with numbers about its candidates and no category."""

from typing import Any

import polars as pl

from memscan.core import schemas

# What can flag a pair: texture's agreement, a region's evidence, and three margins of shape.
MEASURES = ("texture", "region", "coarse", "fine", "aligned")

MOSTLY_AGREES = 0.45  # agreement is a median, so from here up most of the anatomy is a copy

CANDIDATE = pl.Struct({"row": pl.UInt32, "identical": pl.Boolean} | dict.fromkeys((*MEASURES, "cosine"), pl.Float32))

# Of a candidate that some calibration could flag. "Plain" is before other people are discounted, and "rest" is outside
# the best region.
_FOR_CATEGORIES = ("plain_agreement", "plain_region", "rest_agreement", "rest_shape")
_FOR_THE_REPORT = (
    *("embedding_similarity", "ssim", "windowed_ssim", "local_correlation", "deviation", "region_share"),
    *("mirrored", "inverted", "rotation_degrees", "zoom", *schemas.ALIGNMENT_COLUMNS),
)
PAIR = pl.Struct(
    {"row": pl.UInt32}
    | dict.fromkeys(_FOR_CATEGORIES, pl.Float32)
    | {name: schemas.PAIRS[name] for name in _FOR_THE_REPORT}
)

VERIFIED = schemas.schema_of(
    {
        "pitch": pl.Float32,
        "sharpness": pl.Float32,
        "embedding_similarity": pl.Float32,
        "dismissed": pl.Boolean,  # by retrieval's own scores, with no alignment
        "search_agrees": pl.Boolean,
        "coarse_control": pl.Float32,  # the margin of the closest holdout person
        "fine_control": pl.Float32,
        "closest_people": pl.List(pl.Struct({"in_holdout": pl.Boolean, "person": pl.Int32, "closeness": pl.Float32})),
        "matches_cut": pl.Boolean,
        "candidates": pl.List(CANDIDATE),
        "pairs": pl.List(PAIR),
    }
)
# `id` is the image's, which all its planes share. A file that gave no plane has one row, with a null `plane`.
PLANE: dict[str, Any] = {"id": pl.String, "plane": pl.String, "planes_in_file": pl.UInt32}
# From a `novelty` of 1 up, a plane is another kind of image than the reference.
MEASURED: dict[str, Any] = {**PLANE, "novelty": pl.Float32, **VERIFIED}

DETAILS = ("sharp", "blurry", "small", "tiny")  # chance differs between these, so each has thresholds of its own
SMALL_PITCH, _TINY_PITCH = 2.2, 4.4  # under 80 and under 40 pixels a side
_BLURRY = 1.0  # of sharpness below the reference's median


def detail_of(reference_sharpness: float) -> pl.Expr:
    """One of DETAILS, from the columns `pitch` and `sharpness`."""
    sharp, blurry, small, tiny = map(pl.lit, DETAILS)
    return (
        pl.when(pl.col("pitch") > _TINY_PITCH)
        .then(tiny)
        .when(pl.col("pitch") > SMALL_PITCH)
        .then(small)
        .when(pl.col("sharpness") < reference_sharpness - _BLURRY)
        .then(blurry)
        .otherwise(sharp)
        .alias("detail")
    )


def rows_of(table: pl.DataFrame, column: str, *kept: str) -> pl.DataFrame:
    """A row for each struct in a list column, with the columns `kept` beside its fields."""
    return table.select(*kept, column).filter(pl.col(column).list.len() > 0).explode(column).unnest(column)

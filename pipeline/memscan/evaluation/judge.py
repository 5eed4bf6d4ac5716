"""What a report says about each labelled row."""

import math

import polars as pl

from memscan.core.errors import InputError
from memscan.core.schemas import Category
from memscan.evaluation.figures import UNSCORED
from memscan.evaluation.labels import PAIR, Labels
from memscan.report.load import Report

MEASURES = ("score", "embedding_similarity")


def judge(labels: Labels, report: Report) -> pl.DataFrame:
    """The labelled rows, in order, with `said`, `possibly_cut` and the measures.

    A measure is NaN if the row is unscored, and -inf if the report holds no value for it.
    """
    images = report.images().select(
        "synthetic_id", pl.col("status", "category", "matches_cut", *MEASURES).name.prefix("image_")
    )
    references = report.references().select("reference_id", reference_status="status")
    pairs = report.pairs().select(*PAIR, pl.col("category", *MEASURES).name.prefix("pair_"))
    rows = (
        labels.rows.lazy()
        .join(images, on="synthetic_id", how="left")
        .join(references, on="reference_id", how="left")
        .join(pairs, on=PAIR, how="left")
        .sort("row")
        .collect()
    )
    for side, status in (("synthetic", "image_status"), ("reference", "reference_status")):
        unknown = rows.filter(pl.col(f"{side}_id").is_not_null(), pl.col(status).is_null())
        if unknown.height:
            name = unknown[f"{side}_id"][0]
            raise InputError(f"{labels.where(unknown)}: {report.location} has no {side} image {name!r}")

    whole_image = pl.col("reference_id").is_null()
    listed = pl.col("pair_category").is_not_null()
    unscored = pl.col("image_category").is_null() | (pl.col("reference_status") != "scored").fill_null(False)
    # An unflagged image's best value bounds each of its pairs. A flagged image's belongs to another reference.
    use_image_value = whole_image | (pl.col("image_category") == Category.UNRELATED.value)
    return rows.select(
        *labels.rows.columns,
        *(
            pl.when(unscored)
            .then(math.nan)
            .when(listed)
            .then(f"pair_{name}")
            .when(use_image_value)
            .then(f"image_{name}")
            .cast(pl.Float64)
            .fill_null(-math.inf)
            .alias(name)
            for name in MEASURES
        ),
        said=pl.when(unscored)
        .then(pl.lit(UNSCORED))
        .when(whole_image)
        .then("image_category")
        .otherwise(pl.col("pair_category").fill_null(Category.UNRELATED.value)),
        possibly_cut=~(whole_image | listed | unscored) & pl.col("image_matches_cut").fill_null(False),
    )

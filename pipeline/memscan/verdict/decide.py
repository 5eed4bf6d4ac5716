"""From measurements to flags, categories and scores. Pure functions of tables: no image is touched here."""

import math

import numpy as np
import polars as pl

from memscan.core.schemas import Category, Evidence
from memscan.core.settings import Settings
from memscan.embedding.card import ModelCard
from memscan.verdict.calibration import CERTAIN_AGREEMENT, Calibration, in_tail_units
from memscan.verdict.measurements import MEASURED, MEASURES, MOSTLY_AGREES, detail_of, rows_of

_EXACT_AGREEMENT = 0.6
_LARGE_REGION = 0.7  # the share of the anatomy from which a region is the whole image
_REST_AGREEMENT, _REST_SHAPE = 0.2, 8.0  # from either up, what lies outside a region is a copy too
_OTHER_PEOPLE = 4


def judge_candidates(
    measured: pl.DataFrame,
    calibration: Calibration,
    card: ModelCard | None = None,
    supported: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """A row for each candidate of each plane: its measures, `score`, and the `evidence` that flags it, or null.

    `number` is the plane's row in `measured`. A pair whose `id` and `row` are in `supported` shares no budget.
    """
    planes = measured.with_row_index("number").with_columns(detail_of(calibration.reference_sharpness))
    candidates = rows_of(planes, "candidates", "number", "id", "plane", "planes_in_file", "detail")
    candidates = candidates.join(calibration.table(), on="detail", how="left", maintain_order="left")
    if not calibration.settings.verify:
        assert card is not None
        close = pl.when(pl.col("cosine") >= card.alpha).then(pl.lit(Evidence.EMBEDDING.value))
        return candidates.with_columns(score="cosine", evidence=close)

    if supported is not None:
        candidates = candidates.update(supported.with_columns(planes_in_file=pl.lit(1, pl.UInt32)), on=["id", "row"])
    # The planes of one file share its budget, so each must do as much better as there are more chances.
    values = {n: in_tail_units(n) - pl.col(f"{n}_scale") * pl.col("planes_in_file").log() for n in MEASURES}
    passes = {name: (value >= pl.col(f"{name}_threshold")).fill_null(False) for name, value in values.items()}
    if not calibration.settings.thresholds.agreement:
        passes["texture"] |= (pl.col("texture") >= CERTAIN_AGREEMENT).fill_null(False)
    evidence = pl.coalesce(
        pl.when(condition).then(pl.lit(kind.value))
        for kind, condition in (
            (Evidence.PIXELS, pl.col("identical")),
            (Evidence.TEXTURE, passes["texture"]),
            (Evidence.SHAPE, passes["coarse"] | passes["fine"] | passes["aligned"]),
            (Evidence.REGION, passes["region"]),
        )
    )
    log_rate = pl.min_horizontal((pl.col(f"{n}_zero") - value) / pl.col(f"{n}_scale") for n, value in values.items())
    candidates = candidates.with_columns(evidence=evidence, region_passes=passes["region"], log_rate=log_rate)
    return candidates.with_columns(score=score_of(candidates["log_rate"].fill_null(math.inf).to_numpy()))


def score_of(log_rates: np.ndarray) -> np.ndarray:
    """-log10 of the chance of at least one such match, where the rate is the number of them to expect."""
    rates = np.exp(log_rates.clip(-30, 30))
    log_chance = np.where(rates > 1, np.log1p(-np.exp(-np.maximum(rates, 1))), np.log(-np.expm1(-rates)))
    return np.abs(np.where(log_rates < -30, log_rates, log_chance)) / math.log(10)


def flagged_pairs(
    measured: pl.DataFrame, candidates: pl.DataFrame, calibration: Calibration, card: ModelCard | None = None
) -> pl.DataFrame:
    """The candidates that are flagged, with their `category` and all that was measured of them."""
    details = rows_of(measured.with_row_index("number"), "pairs", "number")
    pairs = candidates.drop_nulls("evidence").join(details, on=["number", "row"], how="left", maintain_order="left")
    pairs = pairs.with_columns(embedding_category=cosine_category(pl.col("embedding_similarity"), card))
    if not calibration.settings.verify:
        return pairs.with_columns(category="embedding_category", region_evidence="region")

    by_texture = pl.col("evidence") == Evidence.TEXTURE
    exact = (pl.col("deviation") <= calibration.deviation) & (pl.col("plain_agreement") >= _EXACT_AGREEMENT)
    # A region can carry a measure of the whole image by itself, and a whole copy can be flagged for its best region.
    # So what lies outside the region tells the two apart, whichever measure raised the flag.
    has_region = pl.col("region_passes") | (by_texture & (pl.col("plain_region") > 2 * pl.col("region_threshold")))
    only_region = (
        has_region
        & (pl.col("plain_agreement") < MOSTLY_AGREES)
        & (pl.col("region_share") < _LARGE_REGION)
        & (pl.col("rest_agreement") < _REST_AGREEMENT)
        & (pl.col("rest_shape") < _REST_SHAPE)
    )
    category = (
        pl.when(pl.col("identical") | (by_texture & exact))
        .then(pl.lit(Category.EXACT.value))
        .when(only_region)
        .then(pl.lit(Category.PARTIAL.value))
        .otherwise(pl.lit(Category.NEAR.value))
    )
    evidence = pl.when(category == Category.PARTIAL).then(pl.lit(Evidence.REGION.value)).otherwise("evidence")
    return pairs.with_columns(
        category=category, evidence=evidence, region_evidence=pl.coalesce("region", "plain_region")
    )


def category_of_one_pair(agreement: float, deviation: float, region: float, share: float, rest: float) -> Category:
    """With no reference to calibrate on or to set shape against: by texture and regions, at cautious thresholds."""
    pair = {"plain_agreement": agreement, "deviation": deviation, "plain_region": region, "region_share": share}
    plane = {
        "planes_in_file": 1,
        "candidates": [{"row": 0, "identical": False, "texture": agreement, "region": region}],
        "pairs": [pair | {"row": 0, "rest_agreement": rest, "rest_shape": 0.0}],
    }
    measured, calibration = pl.from_dicts([plane], MEASURED), Calibration.cautious(Settings())
    pairs = flagged_pairs(measured, judge_candidates(measured, calibration), calibration)
    return Category(pairs["category"][0]) if len(pairs) else Category.UNRELATED


def cosine_category(cosine: pl.Expr, card: ModelCard | None) -> pl.Expr:
    """A trained model's label for a cosine. Null without one."""
    if not card:
        return pl.lit(None, pl.String)
    names = (pl.lit(category.value) for category in (Category.UNRELATED, Category.EXACT, Category.NEAR))
    return (
        pl.when(cosine < card.alpha)
        .then(next(names))
        .when(cosine > card.beta)
        .then(next(names))
        .when(cosine.is_not_null())
        .then(next(names))
    )


def closest_rows(candidates: pl.DataFrame, people: np.ndarray) -> pl.DataFrame:
    """For each image `id`: its best `score`, that candidate's `nearest_row`, and `other_rows`.

    Those are the best row each of the next people, leaving out any that was flagged.
    """
    ranked = candidates.select("id", "row", "score", "evidence", person=pl.Series(people[candidates["row"].to_numpy()]))
    ranked = ranked.sort(pl.col("evidence").is_null(), -pl.col("score"), "row").unique(
        ["id", "person"], keep="first", maintain_order=True
    )
    others = pl.col("row").filter(pl.col("evidence").is_null() & (pl.int_range(pl.len()) > 0)).head(_OTHER_PEOPLE)
    return ranked.group_by("id").agg(
        score=pl.col("score").first(), nearest_row=pl.col("row").first(), other_rows=others
    )

"""What became of the canaries: whether this scan would have found a leak."""

import numpy as np
import polars as pl

from memscan.core.schemas import FLAGGED, Category
from memscan.core.summary import Recall, Sensitivity
from memscan.verdict.controls import RECOLLECTION, REGION_SIDES, STRENGTHS

_RELIABLY = 0.9  # the share of recollections of one strength that must be found


def canary_outcomes(canaries: pl.DataFrame, candidates: pl.DataFrame, people: np.ndarray) -> pl.DataFrame:
    """The canaries, each with whether it was `retrieved` and `found`. Any image of the source's person counts."""
    sources = canaries.select("id", person=pl.Series(people[canaries["source"].to_numpy()]))
    own = candidates.with_columns(person=pl.Series(people[candidates["row"].to_numpy()])).join(
        sources, ["id", "person"]
    )
    return canaries.with_columns(
        retrieved=pl.col("id").is_in(own["id"].implode()) & ~pl.col("dismissed").fill_null(False),
        found=pl.col("id").is_in(own.drop_nulls("evidence")["id"].implode()),
    )


def sensitivity(outcomes: pl.DataFrame) -> dict[str, Sensitivity]:
    """`outcomes` has each canary's `kind`, `grade`, `empty`, `retrieved` and `found`."""

    def graded(kind: str, grades: tuple[float, ...]) -> dict[str, Recall]:
        return {str(grade): _recall(outcomes.filter(kind=kind, grade=grade)) for grade in grades}

    by_strength, weakest = graded(RECOLLECTION, STRENGTHS), None
    for strength, recall in zip(STRENGTHS, by_strength.values(), strict=True):
        if (recall.recall or 0) < _RELIABLY:
            break
        weakest = strength
    more: dict[Category, dict] = {
        Category.NEAR: {"by_strength": by_strength, "found_down_to": weakest},
        Category.PARTIAL: {"by_region_side": graded(Category.PARTIAL.value, REGION_SIDES)},
    }
    return {
        category.value: Sensitivity(**dict(_recall(outcomes.filter(kind=category.value))), **more.get(category, {}))
        for category in FLAGGED
    }


def _recall(outcomes: pl.DataFrame) -> Recall:
    from scipy.stats import binomtest  # it takes a second to import, and only this needs it

    planted, missed = len(outcomes), outcomes.filter(~pl.col("found"))
    found = planted - len(missed)
    low, high = binomtest(found, planted).proportion_ci(method="wilson") if planted else (None, None)
    return Recall(
        planted=planted,
        found=found,
        recall=found / planted if planted else None,
        low=low,
        high=high,
        missed_in_retrieval=int((~missed["retrieved"]).sum()),
        missed_in_verification=int(missed["retrieved"].sum()),
        missed_as_empty=int(missed["empty"].sum()),
    )

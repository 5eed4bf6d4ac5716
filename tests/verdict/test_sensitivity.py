import polars as pl
import pytest

from memscan.verdict.controls import STRENGTHS
from memscan.verdict.sensitivity import sensitivity


def outcomes(*groups):
    """Each group is a kind, a grade, and how many were found, missed in verification and never retrieved."""
    fates = ((True, True), (True, False), (False, False))
    rows = [
        (*group[:2], False, *fate)
        for group in groups
        for fate, n in zip(fates, group[2:], strict=True)
        for _ in range(n)
    ]
    return pl.DataFrame(rows, ["kind", "grade", "empty", "retrieved", "found"], orient="row")


def test_recall_has_wilsons_interval_and_says_where_the_misses_were():
    exact = sensitivity(outcomes(("exact_duplicate", 0.0, 81, 12, 7)))["exact_duplicate"]
    assert (exact.recall, exact.missed_in_verification, exact.missed_in_retrieval) == (0.81, 12, 7)
    assert (exact.low, exact.high) == pytest.approx((0.7222, 0.8749), abs=1e-4)


@pytest.mark.parametrize(("found", "weakest"), [((10, 9, 5, 10, 0), STRENGTHS[1]), ((8, 10, 10, 10, 10), None)])
def test_recollections_count_as_found_only_down_to_the_first_strength_that_fails(found, weakest):
    groups = [("recollection", strength, n, 10 - n, 0) for strength, n in zip(STRENGTHS, found, strict=True)]
    near = sensitivity(outcomes(*groups))["near_duplicate"]
    assert (near.found_down_to, near.planted) == (weakest, 0)

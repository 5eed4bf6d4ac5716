import numpy as np
import polars as pl
import pytest

from memscan.verdict.measurements import VERIFIED
from memscan.verdict.membership import MembershipTest


def result(members, others, nearest, flagged=False):
    """`nearest` is each image's closest person, counting the reference's first."""
    people = [[{"in_holdout": n >= members, "person": n - members * (n >= members), "closeness": 4.0}] for n in nearest]
    test = MembershipTest(members, others)
    table = pl.DataFrame({"closest_people": people}, {"closest_people": VERIFIED["closest_people"]})
    test.add(table.with_columns(flagged=pl.lit(flagged)))
    return test.result(0)


@pytest.mark.parametrize(("members", "others"), [(300, 30), (30, 300)])
def test_an_honest_release_gets_uniform_p_values_though_some_people_draw_most_images(members, others):
    rng = np.random.default_rng(0)
    appeals = (rng.pareto(1.5, members + others) for _ in range(25))
    drawn = (rng.choice(members + others, 500, p=appeal / appeal.sum()).tolist() for appeal in appeals)
    p_values = [result(members, others, nearest).p_value for nearest in drawn]
    assert min(p_values) > 0.001 and 0.35 < np.mean(p_values) < 0.7


def test_many_members_are_significant_but_many_images_of_one_are_not():
    leaking = result(100, 100, range(60))
    assert leaking.p_value < 0.001 and (leaking.auc, leaking.nearest_in_reference) == (pytest.approx(0.8), 1)
    assert result(100, 100, [7] * 1000).p_value > 0.4


def test_flagged_images_count_only_for_the_attacker_who_sees_them():
    tested = result(100, 100, range(60), flagged=True)
    assert (tested.p_value, tested.images, tested.auc, tested.auc_with_flagged) == (1, 0, 0.5, pytest.approx(0.8))

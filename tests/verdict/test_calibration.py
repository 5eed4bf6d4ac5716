import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from memscan.core.settings import Settings
from memscan.verdict.calibration import UNCALIBRATED, Strangers, Yardstick, chance_rate
from memscan.verdict.canaries import wilson_interval


def strangers(seed, count):
    """Agreement and region evidence, each with an exponential tail."""
    rng = np.random.default_rng(seed)
    return np.column_stack([np.tanh(0.1 + rng.exponential(0.04, count)), 3 + rng.exponential(2, count)])


def calibrated(scores, **values):
    calibration = UNCALIBRATED.model_copy(update={"strangers": Strangers.of("holdout", len(scores), scores, 0.99)})
    return calibration, Yardstick.of(calibration, Settings(**values))


@pytest.mark.parametrize("rate", [0.01, 0.001])
@pytest.mark.parametrize("planes", [1, 20])
def test_unseen_strangers_are_flagged_at_about_the_budget_however_many_planes_a_file_has(rate, planes):
    calibration, yardstick = calibrated(strangers(0, 3000), false_flag_rate=rate)
    bars, unseen = yardstick.bars(planes), strangers(1, 100_000 * planes).reshape(100_000, planes, 2)
    assert rate / 2 < (unseen >= (bars.agreement, bars.evidence)).any(axis=(1, 2)).mean() < 2 * rate
    assert chance_rate(calibration, yardstick) == pytest.approx(rate)


def test_a_few_unmarked_repeats_barely_move_the_thresholds():
    clean = strangers(0, 1000)
    repeats = np.vstack([clean, np.tile([0.9, 400], (10, 1))])
    before, after = (calibrated(scores)[1].bars() for scores in (clean, repeats))
    assert after.agreement < 1.2 * before.agreement and after.evidence < 1.2 * before.evidence


def test_fixed_thresholds_are_used_and_change_the_expected_rate():
    calibration, yardstick = calibrated(strangers(0, 500), thresholds={"agreement": 0.2, "region_evidence": 50})
    assert (yardstick.bars().agreement, yardstick.bars().evidence) == pytest.approx((0.2, 50))
    assert chance_rate(calibration, yardstick) > 0.03


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 500), st.floats(0, 1))
def test_the_interval_is_wilsons(planted, share):
    found = round(share * planted)
    expected = binomtest(found, planted).proportion_ci(method="wilson")
    assert wilson_interval(found, planted) == pytest.approx(tuple(expected), abs=1e-6)

import numpy as np
import polars as pl
import pytest

from memscan.core.settings import Settings
from memscan.verdict.calibration import FALLBACK_TAILS, Calibration, fit_tails, screens
from memscan.verdict.decide import judge_candidates
from memscan.verdict.measurements import MEASURES
from support.measurements import measured

# Each measure's start and scale, above the least that a calibration allows.
TAILS = {"texture": (0.1, 0.04), "region": (3, 2), "coarse": (1, 0.5), "fine": (2, 0.6), "aligned": (0.1, 0.08)}


def strangers(seed, count, detail="sharp", factor=1):
    rng = np.random.default_rng(seed)
    values = {name: factor * (start + rng.exponential(scale, count)) for name, (start, scale) in TAILS.items()}
    return pl.DataFrame(values).with_columns(pl.col("texture").tanh(), detail=pl.lit(detail))


def calibrated(scores, controls=None, rows_per_control=1, **settings):
    return Calibration(
        Settings(**settings), "holdout", len(scores), fit_tails(scores, controls, rows_per_control), 0.2, 0
    )


@pytest.mark.parametrize(("rate", "planes"), [(0.01, 1), (0.001, 1), (0.01, 20)])
def test_unseen_strangers_are_flagged_at_about_the_budget_however_many_planes_a_file_has(rate, planes):
    calibration, files = calibrated(strangers(0, 3000), false_flag_rate=rate), round(100 / rate)
    candidates = strangers(1, files * planes).select(
        pl.concat_list(pl.struct(*MEASURES, row=pl.lit(0), identical=pl.lit(False))).alias("candidates")
    )
    table = candidates.join(measured({"planes_in_file": planes}).drop("candidates"), how="cross")
    judged = judge_candidates(table, calibration)
    flagged = judged["evidence"].is_not_null().to_numpy()
    assert rate / 2 < flagged.reshape(files, planes).any(axis=1).mean() < 2 * rate
    assert calibration.chance_rate("sharp") == pytest.approx(rate)
    assert (flagged == (judged["score"].to_numpy() >= -np.log10(-np.expm1(-rate)))).all()


def test_a_few_unmarked_repeats_barely_move_the_thresholds():
    clean = strangers(0, 1000)
    repeats = pl.concat([clean, strangers(1, 10, factor=10)])
    before, after = (calibrated(scores).thresholds("sharp") for scores in (clean, repeats))
    assert all(after[name] < 1.2 * before[name] for name in MEASURES)


def test_each_level_of_detail_has_its_own_thresholds_and_an_unmeasured_small_one_is_cautious():
    calibration = calibrated(pl.concat([strangers(0, 500), strangers(1, 500, "tiny", factor=2)]))
    alone = calibrated(strangers(0, 500))
    assert calibration.thresholds("sharp") == alone.thresholds("sharp")
    assert calibration.thresholds("tiny")["texture"] > 1.7 * calibration.thresholds("sharp")["texture"]
    assert alone.tails["tiny"]["texture"].start == FALLBACK_TAILS["texture"].start


def test_shape_is_calibrated_on_the_release_against_the_holdout_allowing_for_its_size():
    thresholds = [
        calibrated(strangers(0, 500), strangers(1, 2000, factor=2), ratio).thresholds("sharp") for ratio in (1, np.e)
    ]
    assert thresholds[0]["coarse"] == pytest.approx(2 + np.log(5000), abs=0.8)
    assert thresholds[1]["coarse"] - thresholds[0]["coarse"] == pytest.approx(1, abs=0.12)
    assert thresholds[0]["region"] == thresholds[1]["region"]


@pytest.mark.parametrize("has_control", [True, False])
@pytest.mark.parametrize("rate", [1e-6, 0.001, 0.1])
def test_no_calibration_flags_below_what_verification_screens_out(rate, has_control):
    tight = strangers(0, 500, factor=0.01)
    thresholds = calibrated(tight, tight if has_control else None, 0.01, false_flag_rate=rate).thresholds("sharp")
    thresholds["texture"] = np.tanh(thresholds["texture"])
    lowest = screens(Settings(false_flag_rate=rate), has_control)
    assert all(thresholds[name] >= screen - 1e-9 for name, screen in lowest.items())


def test_fixed_thresholds_are_used_and_change_the_expected_rate():
    calibration = calibrated(strangers(0, 500), thresholds={"agreement": 0.2, "region_evidence": 50})
    thresholds = calibration.thresholds("sharp")
    assert (np.tanh(thresholds["texture"]), thresholds["region"]) == pytest.approx((0.2, 50))
    assert calibration.chance_rate("sharp") > 0.03

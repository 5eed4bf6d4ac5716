import itertools
import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import f1_score

from memscan.core.errors import InputError
from memscan.evaluation.thresholds import best_thresholds, macro_f1_at, macro_f1_under_noise, open_grid

CLASSES = ["unrelated", "near_duplicate", "exact_duplicate"]


def classify(values, alpha, beta):
    return np.select([values < alpha, values <= beta, values > beta], CLASSES, "none")


def plain_f1(values, labels, alpha, beta):
    said = classify(values, alpha, beta)
    return np.mean(
        [2 * ((said == c) & (labels == c)).sum() / ((said == c).sum() + (labels == c).sum()) for c in set(labels)]
    )


def sample(seed, rows=40):
    rng = np.random.default_rng(seed)
    kinds = rng.choice(rng.permutation(3)[: rng.integers(1, 4)], rows)
    values = rng.normal(0.3 + 0.25 * kinds, 0.15).round(1)  # rounded, so that values fall on thresholds
    values[:2] = np.nan, -np.inf
    return values, np.array(CLASSES)[kinds]


@pytest.mark.parametrize("seed", range(15))
def test_the_search_matches_brute_force(seed):
    values, labels = sample(seed)
    grid = np.arange(21) / 20
    alpha, beta, best = best_thresholds(values, labels, grid)
    assert alpha < beta
    assert best == pytest.approx(max(plain_f1(values, labels, *pair) for pair in itertools.combinations(grid, 2)))
    assert best == pytest.approx(f1_score(labels, classify(values, alpha, beta), labels=[*{*labels}], average="macro"))


@pytest.mark.parametrize("seed", range(15))
def test_the_open_grid_misses_no_split(seed):
    values, labels = sample(seed)
    cuts = np.arange(-10, 30) / 10 + [[0.03], [0.06]]
    expected = best_thresholds(values, labels, cuts.ravel())[2]
    stretched = np.where(np.isfinite(values), 10 ** (4 * values), values)
    assert best_thresholds(stretched, labels, open_grid(stretched))[2] == pytest.approx(expected)


def test_the_open_grid_stays_small():
    assert len(open_grid(np.random.default_rng(0).random(100_000))) <= 1500


def test_ties_go_to_the_middle_of_the_gap():
    assert best_thresholds([0.205, 0.595, 0.705, 0.895], np.array(CLASSES)[[0, 1, 1, 2]]) == (0.4, 0.8, 1.0)


def test_both_thresholds_belong_to_near_duplicates_and_partial_copies_are_left_out():
    labels = [*np.array(CLASSES)[[0, 1, 1, 2]], "partial_copy"]
    assert macro_f1_at([0.75, 0.76, 0.92, 0.93, 0.8], labels, 0.76, 0.92) == 1


def test_noise_matches_the_normal_distribution():
    # With beta far away, the one near duplicate is found just when alpha stays below it.
    mean, std = macro_f1_under_noise([0.55], ["near_duplicate"], 0.5, 9, 0.05)
    share = norm.cdf(1)
    assert (mean, std) == pytest.approx((share, np.sqrt(share * (1 - share))), abs=0.025)


def test_thresholds_that_noise_crosses_swap():
    assert macro_f1_under_noise([0.5], ["near_duplicate"], 0.499, 0.501, 1)[0] == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.1], ["copy"]), "unknown category 'copy'"),
        (([0.1], ["partial_copy"]), "there are none"),
        (([], []), "there are none"),
        (([0.1, 0.2], ["unrelated"]), "one category for each value"),
        (([0.1], ["unrelated"], [0.5, 0.5]), "two different values"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        best_thresholds(*arguments)


def test_the_search_and_the_command_import_nothing_heavy():
    code = (
        "import sys, memscan.evaluation.thresholds, memscan.commands.evaluate;"
        "print(*{'torch', 'sklearn', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""

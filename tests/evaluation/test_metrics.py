"""Each metric against its definition, written out."""

import math

import numpy as np
import pytest

from memscan.evaluation import metrics

CLASSES = np.array(["unrelated", "partial_copy", "near_duplicate", "exact_duplicate"])
seeds = pytest.mark.parametrize("seed", range(8))


def sample(seed, rows=120):
    rng = np.random.default_rng(seed)
    kinds = rng.choice([0, 0, 0, 2, 3, *([1] if seed % 2 else [])], rows)
    said, other = np.where(rng.random((2, rows)) < 0.7, CLASSES[kinds], rng.choice([*CLASSES, "unscored"], (2, rows)))
    values = rng.normal(kinds, 1).round(1)
    values[:4] = np.nan, np.nan, -np.inf, -np.inf
    return CLASSES[kinds], said, other, values


@seeds
def test_class_figures_confusion_and_macro_f1(seed):
    labels, said, _, _ = sample(seed)
    rows, figures, scores = list(zip(labels, said, strict=True)), metrics.class_figures(labels, said), []
    for name in set(labels):
        right = rows.count((name, name))
        precision, recall = right / list(said).count(name), right / list(labels).count(name)
        scores.append(2 / (1 / precision + 1 / recall))
        assert (figures[name].precision, figures[name].recall) == pytest.approx((precision, recall))
        assert figures[name].f1 == pytest.approx(scores[-1])
    assert metrics.macro_f1(labels, said) == pytest.approx(np.mean(scores))
    assert metrics.confusion(labels, said) == {
        label: {name: rows.count((label, name)) for name in [*CLASSES, "unscored"]} for label in CLASSES
    }


@seeds
def test_tpr_at_five_percent(seed):
    labels, _, _, values = sample(seed)
    copies, strangers = values[labels != "unrelated"], values[labels == "unrelated"]
    allowed = [cut for cut in values[np.isfinite(values)] if np.mean(~(strangers < cut)) <= 0.05]
    expected = max((np.mean(copies >= cut) for cut in allowed), default=0)
    assert metrics.tpr_at_fpr(labels, values) == pytest.approx(expected)


def test_tpr_allows_exactly_five_percent_and_gives_no_credit_for_ties():
    labels = CLASSES[[0] * 20 + [3] * 2]
    assert metrics.tpr_at_fpr(labels, np.array([0.0] * 19 + [9, 5, 0])) == 0.5
    assert metrics.tpr_at_fpr(labels, np.array([0.0] * 18 + [np.nan, 9, 5, 0])) == 0


@seeds
def test_silhouette(seed):
    labels, _, _, values = sample(seed)
    known, points, widths = labels[4:], values[4:], []
    for label, point in zip(known, points, strict=True):
        own = abs(points[known == label] - point).sum() / ((known == label).sum() - 1)
        nearest = min(abs(points[known == name] - point).mean() for name in set(known) - {label})
        widths.append((nearest - own) / max(own, nearest))
    assert metrics.silhouette(labels, values) == pytest.approx(np.mean(widths))


@seeds
def test_mcnemar(seed):
    labels, said, other, _ = sample(seed)
    outcomes = [(a == label, b == label) for label, a, b in zip(labels, said, other, strict=True)]
    ours, theirs = outcomes.count((True, False)), outcomes.count((False, True))
    tail = sum(math.comb(ours + theirs, k) for k in range(min(ours, theirs) + 1)) / 2 ** (ours + theirs)
    test = metrics.mcnemar(labels, said, other)
    assert (test.only_this_right, test.only_other_right) == (ours, theirs)
    assert test.p_value == pytest.approx(min(1, 2 * tail))
    assert metrics.mcnemar(labels, said, said).p_value == 1

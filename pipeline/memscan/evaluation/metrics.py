"""The figures, from arrays with one entry for each labelled row.

In `values`, NaN is a row that the scan could not score, and -inf one for which the report holds no value.
"""

from collections.abc import Sequence

import numpy as np
from scipy import stats
from sklearn import config_context, metrics

from memscan.core.schemas import Category
from memscan.evaluation.figures import UNSCORED, BestThresholds, ClassFigures, McNemar, NoisyF1, Separation
from memscan.evaluation.thresholds import ORDERED, best_thresholds, macro_f1_under_noise

FALSE_POSITIVE_RATE = 0.05
SILHOUETTE_ROWS = 10_000  # its time grows with the square of the rows

_WORKING_MIB = 64
_CATEGORIES = [category.value for category in Category]


def macro_f1(labels: np.ndarray, said: np.ndarray) -> float:
    """Over the classes that the labels hold. Saying another class still costs recall."""
    return float(metrics.f1_score(labels, said, labels=np.unique(labels), average="macro"))


def class_figures(labels: np.ndarray, said: np.ndarray) -> dict[str, ClassFigures]:
    """For each category that is labelled or said."""
    columns = metrics.precision_recall_fscore_support(labels, said, labels=_CATEGORIES, zero_division=0)
    return {
        name: ClassFigures(
            labelled=labelled,
            predicted=predicted,
            precision=precision if predicted else None,
            recall=recall if labelled else None,
            f1=f1,
        )
        for name, precision, recall, f1, labelled in zip(_CATEGORIES, *columns, strict=True)
        if (predicted := int((said == name).sum())) or labelled
    }


def confusion(labels: np.ndarray, said: np.ndarray) -> dict[str, dict[str, int]]:
    names = [*_CATEGORIES, UNSCORED]
    counts = metrics.confusion_matrix(labels, said, labels=names).tolist()
    return {name: dict(zip(names, row, strict=True)) for name, row in zip(_CATEGORIES, counts[:-1], strict=True)}


def tpr_at_fpr(labels: np.ndarray, values: np.ndarray) -> float | None:
    """The most copies, of any kind, that one threshold finds while it flags at most 5% of the unrelated rows."""
    copies = labels != Category.UNRELATED.value
    if copies.all() or not copies.any():
        return None
    # An unscored row goes to the wrong end. Ranks, since scikit-learn takes no infinities.
    ranks = stats.rankdata(np.where(np.isnan(values), np.where(copies, -np.inf, np.inf), values))
    false_rates, true_rates, _ = metrics.roc_curve(copies, ranks, drop_intermediate=False)
    return float(true_rates[false_rates <= FALSE_POSITIVE_RATE].max())


def silhouette(labels: np.ndarray, values: np.ndarray) -> float | None:
    rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(values)))[:SILHOUETTE_ROWS]
    if not 1 < len(np.unique(labels[rows])) < len(rows):
        return None
    with config_context(working_memory=_WORKING_MIB):
        return float(metrics.silhouette_score(values[rows, None], labels[rows], metric="manhattan"))


def separation(labels: np.ndarray, values: np.ndarray, grid: np.ndarray, sigmas: Sequence[float]) -> Separation:
    thresholds = None
    if np.isin(ORDERED, labels).sum() > 1:
        alpha, beta, best = best_thresholds(values, labels, grid)
        noise = []
        for sigma in sigmas:
            mean, std = macro_f1_under_noise(values, labels, alpha, beta, sigma)
            noise.append(NoisyF1(sigma=sigma, mean=mean, std=std))
        thresholds = BestThresholds(alpha=alpha, beta=beta, macro_f1=best, noise=noise)
    return Separation(
        measured=int(np.isfinite(values).sum()),
        tpr_at_5_fpr=tpr_at_fpr(labels, values),
        silhouette=silhouette(labels, values),
        thresholds=thresholds,
    )


def mcnemar(labels: np.ndarray, said: np.ndarray, other_said: np.ndarray) -> McNemar:
    """The exact two-sided test, which also holds when few rows differ."""
    right, other_right = said == labels, other_said == labels
    ours, theirs = int((right & ~other_right).sum()), int((other_right & ~right).sum())
    return McNemar(
        other_macro_f1=macro_f1(labels, other_said),
        only_this_right=ours,
        only_other_right=theirs,
        p_value=stats.binomtest(ours, ours + theirs).pvalue if ours + theirs else 1.0,
    )

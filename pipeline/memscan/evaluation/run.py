"""The whole evaluation."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from memscan.evaluation import metrics
from memscan.evaluation.figures import UNSCORED, Evaluation, Separation
from memscan.evaluation.judge import judge
from memscan.evaluation.labels import read_labels
from memscan.evaluation.plots import check_free, write_plots
from memscan.evaluation.thresholds import COSINE_GRID, open_grid
from memscan.report.load import open_report
from memscan.storage.location import Location

SCORE_SIGMAS = (0, 0.1, 0.25, 0.5, 1, 2)  # 1 is a factor of ten in the chance of a false flag
COSINE_SIGMAS = (0, 0.01, 0.02, 0.03, 0.05, 0.1)


def evaluate(
    report: str | Path, labels: str | Path, *, against: str | Path | None = None, plots: str | Path | None = None
) -> Evaluation:
    """Measure a report against a CSV or Parquet file of `synthetic_id`, `reference_id` and `category`.

    `against` is a second report of the same images, for McNemar's test. `plots` is a folder for pictures.
    """
    if plots is not None:
        check_free(Location.of(plots))
    opened, labelled = open_report(report), read_labels(labels)
    rows = judge(labelled, opened)
    truth, said = rows["category"].to_numpy().astype(str), rows["said"].to_numpy().astype(str)
    other_said = None if against is None else judge(labelled, open_report(against))["said"].to_numpy().astype(str)

    def separation(name: str, grid: Callable[[np.ndarray], np.ndarray], sigmas: Sequence[float]) -> Separation:
        values = rows[name].to_numpy()
        if not np.isfinite(values).any():
            return Separation(measured=0, tpr_at_5_fpr=None, silhouette=None, thresholds=None)
        return metrics.separation(truth, values, grid(values), sigmas)

    evaluation = Evaluation(
        rows=rows.height,
        unscored=int((said == UNSCORED).sum()),
        possibly_cut=int(rows["possibly_cut"].sum()),
        macro_f1=metrics.macro_f1(truth, said),
        accuracy=float((truth == said).mean()),
        classes=metrics.class_figures(truth, said),
        confusion=metrics.confusion(truth, said),
        score=separation("score", open_grid, SCORE_SIGMAS),
        embedding_similarity=separation("embedding_similarity", lambda _: COSINE_GRID, COSINE_SIGMAS),
        mcnemar=None if other_said is None else metrics.mcnemar(truth, said, other_said),
    )
    if plots is not None:
        write_plots(Location.of(plots), rows, evaluation)
    return evaluation

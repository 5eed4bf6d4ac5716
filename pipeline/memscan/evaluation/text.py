"""An evaluation as plain text, whatever the terminal's width."""

from collections.abc import Sequence

from memscan.core.schemas import Category
from memscan.evaluation.figures import Evaluation, Separation


def describe(evaluation: Evaluation) -> str:
    lines = [f"Macro F1 {evaluation.macro_f1:.3f}, accuracy {evaluation.accuracy:.3f}, rows {evaluation.rows:,}"]
    if evaluation.unscored:
        lines.append(f"Rows counted as wrong because the scan could not score an image: {evaluation.unscored:,}")
    if evaluation.possibly_cut:
        lines.append(f"Pairs counted as unrelated that max_matches may have cut: {evaluation.possibly_cut:,}")
    lines += _table(
        ["class", "labelled", "predicted", "precision", "recall", "F1"],
        *(
            [name, f"{of.labelled:,}", f"{of.predicted:,}", *map(_figure, (of.precision, of.recall, of.f1))]
            for name, of in evaluation.classes.items()
        ),
    )
    lines += _table(
        ["label \\ report", *evaluation.confusion[Category.EXACT]],
        *([name, *(f"{count:,}" for count in row.values())] for name, row in evaluation.confusion.items()),
    )
    lines += _separation("score", evaluation.score)
    lines += _separation("embedding_similarity", evaluation.embedding_similarity)
    if test := evaluation.mcnemar:
        lines += [
            "",
            f"The other report has macro F1 {test.other_macro_f1:.3f}; McNemar's p = {test.p_value:.3g}",
            f"  Rows right only here: {test.only_this_right:,}; only there: {test.only_other_right:,}",
        ]
    return "\n".join(lines)


def _separation(name: str, of: Separation) -> list[str]:
    lines = [
        "",
        f"{name} (rows with a value: {of.measured:,})",
        f"  TPR at 5% FPR {_figure(of.tpr_at_5_fpr)}, silhouette {_figure(of.silhouette)}",
    ]
    if best := of.thresholds:
        noisy = ", ".join(f"{point.mean:.3f} at {point.sigma:g}" for point in best.noise if point.sigma)
        lines += [
            f"  Best thresholds: alpha {best.alpha:.4g}, beta {best.beta:.4g}, macro F1 {best.macro_f1:.3f}",
            f"  With noise on both, by sigma: {noisy}",
        ]
    return lines


def _figure(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def _table(*rows: Sequence[str]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["", *("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)]

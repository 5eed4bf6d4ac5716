"""Pictures of an evaluation. They hold no id."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from memscan.core.errors import InputError
from memscan.core.schemas import Category
from memscan.evaluation.figures import BestThresholds, Evaluation
from memscan.evaluation.judge import MEASURES
from memscan.storage.location import Location

FILES = (*(f"{name}.png" for name in MEASURES), "confusion.png")

_BINS, _DPI = 60, 120

# Okabe and Ito's, which stay apart for colour-blind readers.
_COLOURS = dict(zip(Category, ("#d55e00", "#e69f00", "#cc79a7", "#0072b2"), strict=True))


def check_free(folder: Location) -> None:
    for name in FILES:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists already: choose another folder for the plots")


def write_plots(folder: Location, rows: pl.DataFrame, evaluation: Evaluation) -> None:
    figures = [_measure(name, rows, getattr(evaluation, name).thresholds) for name in MEASURES]
    for name, figure in zip(FILES, [*figures, _confusion(evaluation)], strict=True):
        with (folder / name).open_write() as stream:
            figure.savefig(stream, format="png", dpi=_DPI)


def _measure(name: str, rows: pl.DataFrame, thresholds: BestThresholds | None) -> Figure:
    """A histogram for each labelled class, each on its own count axis, since unrelated rows dwarf the rest."""
    classes = [category for category in Category if category.value in rows["category"]]
    figure = Figure(figsize=(11 if thresholds else 7, 1.5 + 1.1 * len(classes)), layout="constrained")
    panels = figure.subplot_mosaic(
        [[category, *(["noise"] if thresholds else [])] for category in classes],
        width_ratios=[2, 1] if thresholds else None,
    )
    edges = np.histogram_bin_edges(rows.filter(pl.col(name).is_finite())[name].to_numpy(), _BINS)
    for category in classes:
        axes, values = panels[category], rows.filter(category=category.value)[name].to_numpy()
        finite = values[np.isfinite(values)]
        axes.hist(finite, edges.tolist(), color=_COLOURS[category])
        axes.set_title(f"{category}: {len(finite):,} of {len(values):,} rows have a value", loc="left", size="medium")
        axes.set_ylabel("rows")
        if thresholds:
            axes.axvline(thresholds.alpha, color="black", linestyle="--", label=f"α = {thresholds.alpha:.3g}")
            axes.axvline(thresholds.beta, color="black", linestyle=":", label=f"β = {thresholds.beta:.3g}")
    panels[classes[-1]].set_xlabel(name)
    if thresholds:
        panels[classes[0]].legend()
        _noise(panels["noise"], thresholds)
    return figure


def _noise(axes: Axes, thresholds: BestThresholds) -> None:
    sigmas, means, spreads = np.transpose([(point.sigma, point.mean, point.std) for point in thresholds.noise])
    axes.errorbar(sigmas, means, spreads, marker="o", capsize=3, color="black")
    axes.set(xlabel="σ of the noise on α and β", ylabel="macro F1, mean ± standard deviation", ylim=(0, 1.05))


def _confusion(evaluation: Evaluation) -> Figure:
    labelled, said = list(evaluation.confusion), list(evaluation.confusion[Category.EXACT])
    counts = np.array([list(row.values()) for row in evaluation.confusion.values()])
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (y, x), count in np.ndenumerate(counts):
        axes.text(x, y, f"{count:,}", ha="center", va="center", color="white" if shares[y, x] > 0.5 else "black")
    axes.set_xticks(range(len(said)), said)
    axes.set_yticks(range(len(labelled)), labelled)
    axes.set(xlabel="the report says", ylabel="labelled", title=f"Macro F1 {evaluation.macro_f1:.3f}")
    return figure

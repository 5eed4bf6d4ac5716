"""Two thresholds on one value: unrelated below α, near duplicate from α to β, exact duplicate above β."""

import numpy as np
from numpy.typing import ArrayLike

from memscan.core.errors import InputError
from memscan.core.schemas import Category

ORDERED = (Category.UNRELATED, Category.NEAR, Category.EXACT)
COSINE_GRID = np.arange(101) / 100

_GRID_POINTS = 500
_NOISE_DRAWS = 2000
_TIE = 1e-12  # F1 scores that differ only by rounding


def macro_f1_at(values: ArrayLike, categories: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> np.ndarray:
    """Macro F1, over the classes that occur, at thresholds that broadcast together, with alpha <= beta.

    Partial copies are left out: they have no place on this scale. A NaN value is wrong at any threshold.
    """
    values, categories = np.asarray(values, float), np.asarray(categories, str)
    if values.ndim != 1 or values.shape != categories.shape:
        raise InputError(f"thresholds need one category for each value, not {categories.shape} for {values.shape}")
    if unknown := set(np.unique(categories).tolist()) - set(Category):
        raise InputError(f"unknown category {min(unknown)!r}; use one of {', '.join(Category)}")
    if not np.isin(categories, ORDERED).any():
        raise InputError(f"thresholds need pairs labelled {', '.join(ORDERED)}, and there are none")

    def split(chosen: np.ndarray) -> tuple[np.ndarray, ...]:
        """How many of the chosen values the thresholds put in each class."""
        ordered = np.sort(values[chosen & ~np.isnan(values)])
        below, up_to = np.searchsorted(ordered, alpha, "left"), np.searchsorted(ordered, beta, "right")
        return below, up_to - below, len(ordered) - up_to

    predicted = split(np.isin(categories, ORDERED))
    scores = [
        2 * split(labelled)[position] / (labelled.sum() + predicted[position])
        for position, category in enumerate(ORDERED)
        if (labelled := categories == category.value).any()
    ]
    return sum(scores, np.zeros(np.broadcast(alpha, beta).shape)) / len(scores)


def best_thresholds(
    values: ArrayLike, categories: ArrayLike, grid: ArrayLike | None = None
) -> tuple[float, float, float]:
    """The α < β on the grid with the highest macro F1, and that F1. The default grid is [0, 1] in steps of 0.01."""
    points = COSINE_GRID if grid is None else np.unique(np.asarray(grid, float))
    if len(points) < 2 or not np.isfinite(points).all():
        raise InputError("the grid of thresholds needs at least two different values, all finite")
    alpha, beta = points[:, None], points[None, :]
    with np.errstate(divide="ignore", invalid="ignore"):  # the half with alpha above beta has no meaning
        scores = np.where(alpha < beta, macro_f1_at(values, categories, alpha, beta), -1)
    # Of those that tie, the middle one leaves the most room for pairs that were not labelled.
    tied = points[np.argwhere(scores >= scores.max() - _TIE)]
    middle = (tied.min(0) + tied.max(0)) / 2
    best_alpha, best_beta = tied[np.square(tied - middle).sum(1).argmin()]
    return float(best_alpha), float(best_beta), float(scores.max())


def open_grid(values: np.ndarray) -> np.ndarray:
    """A grid for an open-ended scale: even steps across the finite values, and more where they are dense."""
    distinct = np.unique(values[np.isfinite(values)])
    distinct = np.r_[distinct[0] - 1, distinct, distinct[-1] + 1]
    # Two in each gap, so that alpha and beta can share one.
    between = np.linspace(distinct[:-1], distinct[1:], 4)[1:3].T.ravel()
    even = np.linspace(distinct[0], distinct[-1], _GRID_POINTS)
    return np.union1d(even, between[:: len(between) // (2 * _GRID_POINTS) + 1])


def macro_f1_under_noise(
    values: ArrayLike, categories: ArrayLike, alpha: float, beta: float, sigma: float
) -> tuple[float, float]:
    """The mean and standard deviation over seeded draws of Gaussian noise on each threshold. Crossed ones swap."""
    moved = np.sort(np.random.default_rng(0).normal((alpha, beta), sigma, (_NOISE_DRAWS, 2)))
    scores = macro_f1_at(values, categories, moved[:, 0], moved[:, 1])
    return float(scores.mean()), float(scores.std())

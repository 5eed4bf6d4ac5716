"""Clear a sharp plane without any alignment when nothing that retrieval found stands out.

A sharp copy, whole or partial, draws votes from keypoints. A blurry one that was also turned may stand out only once it
is aligned, so blurry and small planes are never dismissed, and nor is any plane of a release with many of them.
"""

import math
from typing import NamedTuple

import numpy as np

from memscan.similarity.agreement import fisher_z
from memscan.verdict.measurements import SMALL_PITCH

_NEXT_PEOPLE = 4  # whom the best is set against
_CLEARED, _UNTRIED = 0.99, 0.8  # of real strangers: by each lead, and with no look at their votes
_STRONG_VOTE = 2.0  # a weight. Where a shared label gives several people as much, a copied region may lie behind them
_FEWEST_STRANGERS = 60
SHARP_SHARE = 2 / 3  # of a release, from which its planes may be dismissed
_MOST_BLUR = 1.5  # of sharpness below the reference's median. Real images differ by this much


class Leads(NamedTuple):
    """By how much the best person beats the next ones."""

    embedding: float  # in Fisher's z of the cosine
    votes: float  # in their weight


class Cuts(NamedTuple):
    """A plane is dismissed if both of its leads are below the first two."""

    embedding: float
    votes: float
    faint_votes: float  # from this lead up its best votes are tried first, since a small region may draw only one


# Where strangers lead by more, as those who share a label do, higher cuts would lose small regions.
HIGHEST_CUTS = Cuts(0.15, 0.8, 0.35)
NO_CUTS = Cuts(-math.inf, -math.inf, -math.inf)


def is_sharp_enough(pitch: float, sharpness: float, reference_sharpness: float) -> bool:
    return pitch <= SMALL_PITCH and sharpness >= reference_sharpness - _MOST_BLUR


def leads_of(cosines: np.ndarray, people: np.ndarray, weights: np.ndarray, voted_people: np.ndarray) -> Leads:
    """Both lists are best first. With too few people to compare, or with a strong vote, the lead is infinite."""
    by_cosine, by_votes = (
        values[np.sort(np.unique(owners, return_index=True)[1])[: _NEXT_PEOPLE + 1]]
        for values, owners in ((fisher_z(cosines), people), (weights, voted_people))
    )
    embedding, votes = (
        float(best[0] - best[1:].mean()) if len(best) > _NEXT_PEOPLE else math.inf for best in (by_cosine, by_votes)
    )
    return Leads(embedding, math.inf if weights.max(initial=0) >= _STRONG_VOTE else votes)


def fit_cuts(strangers: list[Leads]) -> Cuts:
    if len(strangers) < _FEWEST_STRANGERS:
        return NO_CUTS
    cleared, (_, untried) = np.quantile(strangers, [_CLEARED, _UNTRIED], axis=0, method="lower")
    return Cuts(*np.minimum([*cleared, untried], HIGHEST_CUTS).tolist())

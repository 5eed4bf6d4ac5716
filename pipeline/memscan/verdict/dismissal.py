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
_CLEARED = 0.99  # of real strangers, by each lead
_FEWEST_STRANGERS = 60
SHARP_SHARE = 2 / 3  # of a release, from which its planes may be dismissed
_MOST_BLUR = 1.5  # of sharpness below the reference's median. Real images differ by this much


class Leads(NamedTuple):
    """By how much the best person beats the next ones."""

    embedding: float  # in Fisher's z of the cosine
    votes: float  # in their weight


# Where strangers lead by more, as those who share a label do, a higher cut would lose small regions.
HIGHEST_CUTS = Leads(0.15, 0.8)
NO_CUTS = Leads(-math.inf, -math.inf)


def is_sharp_enough(pitch: float, sharpness: float, reference_sharpness: float) -> bool:
    return pitch <= SMALL_PITCH and sharpness >= reference_sharpness - _MOST_BLUR


def leads_of(cosines: np.ndarray, people: np.ndarray, weights: np.ndarray, voted_people: np.ndarray) -> Leads:
    """Both lists are best first. With too few people to compare, the lead is infinite."""
    by_cosine, by_votes = (
        values[np.sort(np.unique(owners, return_index=True)[1])[: _NEXT_PEOPLE + 1]]
        for values, owners in ((fisher_z(cosines), people), (weights, voted_people))
    )
    embedding, votes = (
        float(best[0] - best[1:].mean()) if len(best) > _NEXT_PEOPLE else math.inf for best in (by_cosine, by_votes)
    )
    return Leads(embedding, votes)


def fit_cuts(strangers: list[Leads]) -> Leads:
    """A plane is dismissed if each of its leads is below the cut."""
    if len(strangers) < _FEWEST_STRANGERS:
        return NO_CUTS
    return Leads(*np.minimum(np.quantile(strangers, _CLEARED, axis=0, method="lower"), HIGHEST_CUTS).tolist())

"""What many people share is no leak. A promising match is set against other people's matches in the same place."""

import math

import numpy as np

from memscan.similarity.agreement import compare_windows, fisher_z
from memscan.similarity.alignment import Alignment, refine
from memscan.similarity.pair import RegionMatch
from memscan.verdict.matcher import Matcher

_OTHERS = 3
_LOOKED_AT = 8  # candidates tried in search of them
_USUAL_AGREEMENT = 0.15  # in Fisher's z: what the third closest stranger reaches with an ordinary image
_VOTES_LOOKED_AT = 64
_SAME_REGION = 0.5  # the mean correlation from which another row may be the same scan


def discount_whole(matcher: Matcher, row: int, agreement: float) -> float:
    """Lower an agreement by as much as other people's is higher than usual.

    The average of many patients, or a tiny image, agrees fairly well with each of them, and so with none in particular.
    """
    levels: list[float] = []
    for other in matcher.other_people(row, matcher.listed_rows(), _LOOKED_AT):
        match = matcher.whole(other)
        repeat = match.agreement >= matcher.same_scan_from and matcher.same_scan(
            row, matcher.whole(row).alignment, other, match.alignment
        )
        if not repeat:
            levels.append(fisher_z(match.agreement))
        if len(levels) == _OTHERS:
            return math.tanh(fisher_z(agreement) - max(0.0, min(levels) - _USUAL_AGREEMENT))
        if levels and levels[-1] <= _USUAL_AGREEMENT:
            break  # the weakest of them takes nothing off
    return agreement


def usual_in_region(matcher: Matcher, row: int, match: RegionMatch) -> np.ndarray:
    """For each window, the best correlation that another person reaches on this region of the query."""
    votes, box, references = matcher.candidates.votes, match.region.box, matcher.references
    centres = (votes.boxes[:, :2] + votes.boxes[:, 2:]) / 2
    inside = np.flatnonzero(((centres >= box[:2]) & (centres <= box[2:])).all(axis=1))
    starts = {int(votes.rows[i]): Alignment(votes.poses[i], votes.signs[i], 0.0) for i in inside[:_VOTES_LOOKED_AT]}
    voted = matcher.other_people(row, list(starts), _LOOKED_AT)
    # A label or a field of view lies in the same place in every image, whether or not it drew votes.
    alike = matcher.other_people(row, matcher.listed_rows(), _OTHERS)
    references.fetch(voted + alike)
    tried = [(other, starts[other]) for other in voted] + [(other, match.alignment) for other in alike]
    aligned = [(other, refine(matcher.image, references[other], start, (0,), box)) for other, start in tried]

    usual, counted = np.zeros_like(match.windows.correlation), 0
    for other, alignment in sorted(aligned, key=lambda each: -each[1].correlation):
        correlation = compare_windows(matcher.image.plane, references[other].plane, alignment).correlation
        close = correlation[match.region.windows].mean() >= _SAME_REGION
        if not (close and matcher.same_scan(row, match.alignment, other, alignment)):
            usual, counted = np.maximum(usual, correlation), counted + 1
        if counted == _OTHERS:
            break
    return usual

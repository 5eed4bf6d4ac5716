"""Measure one pair of planes, as a whole or in one region, from a starting pose."""

from dataclasses import dataclass

import numpy as np

from memscan.similarity.agreement import Region, Windows, agreement, best_region, compare_windows
from memscan.similarity.alignment import Alignment, Box, Prepared, align_roughly, flip_pose, refine
from memscan.similarity.flow import residual_flow


@dataclass(frozen=True)
class WholeMatch:
    alignment: Alignment
    windows: Windows  # after the residual flow is undone
    agreement: float


@dataclass(frozen=True)
class RegionMatch:
    alignment: Alignment
    windows: Windows
    region: Region


def align_flipped(query: Prepared, reference: Prepared, flip: int) -> Alignment:
    return align_roughly(query, reference, flip_pose(query.plane.pixels.shape, reference.plane.pixels.shape, flip))


def align_any_flip(query: Prepared, reference: Prepared) -> Alignment:
    tried = (refine(query, reference, align_flipped(query, reference, flip), (1,)) for flip in range(4))
    return max(tried, key=lambda alignment: alignment.correlation)


def widen(query: Prepared, reference: Prepared, local: Alignment, box: Box) -> Alignment:
    """Extend an alignment that holds in one box to the whole image."""
    reach = (box[2] - box[0]) / 2
    wider = (box[0] - reach, box[1] - reach, box[2] + reach, box[3] + reach)
    return refine(query, reference, refine(query, reference, local, (1,), wider), (2, 1))


def match_whole(query: Prepared, reference: Prepared, start: Alignment, realign: bool = True) -> WholeMatch:
    """`start` is good to about a pixel."""
    alignment = refine(query, reference, start, (0,)) if realign else start
    windows = compare_windows(query.plane, reference.plane, alignment, residual_flow(query, reference, alignment))
    return WholeMatch(alignment, windows, agreement(windows))


def match_region(query: Prepared, reference: Prepared, start: Alignment) -> RegionMatch:
    """Find the best region under `start`; if there is one to speak of, align on that region and look again."""
    first = _region(query, reference, start)
    if first.region.evidence < 2:
        return first
    closer = refine(query, reference, start, (0,), first.region.box)
    if np.array_equal(closer.pose, start.pose):
        return first
    return max(first, _region(query, reference, closer), key=lambda match: match.region.evidence)


def _region(query: Prepared, reference: Prepared, alignment: Alignment) -> RegionMatch:
    windows = compare_windows(query.plane, reference.plane, alignment)
    return RegionMatch(alignment, windows, best_region(windows))

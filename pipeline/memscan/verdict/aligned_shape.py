"""Measure shape after alignment, for a blurry copy that was also turned, zoomed or relit.

Alignment makes any two people more alike, so a candidate is set against other people who were aligned in the same way.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from memscan.similarity.agreement import fisher_z
from memscan.similarity.alignment import Alignment, Box, refine
from memscan.similarity.planes import stretch
from memscan.similarity.thumbnails import SIDE, aligned_thumbnail, level_ssim, thumbnail
from memscan.verdict.margins import score_spread
from memscan.verdict.matcher import Matcher

_OTHERS = 3
_REFRAMED = 2  # candidates from each band
_WIDER = 10  # people from the embedding's list who are aligned too, once a candidate is promising
_PROMISING = 0.13  # the margin of the alignment's own correlation from which the other measures are taken
_SSIM_WEIGHT, _SHAPE_WEIGHT = 0.7, 0.7  # beside that correlation. All three are in Fisher's z


def align_reframed(matchers: Sequence[Matcher]) -> None:
    """Search by shape again, with each plane moved into the frame of the candidate that aligns best, and align those.

    Any well aligned person gives about the frame of the source, which the embedding may have missed.
    """
    matchers = [each for each in matchers if each.alignments]
    if not matchers:
        return
    context, references = matchers[0].context, matchers[0].references
    starts = [each.alignments[each.best_aligned()] for each in matchers]
    moved = np.stack([_moved(each, each.best_aligned())[0] for each in matchers])
    index, heads = context.reference.index, context.heads.shapes
    found = np.hstack([index.nearest(band, head(moved), _REFRAMED)[1] for band, head in heads.items()])
    references.fetch(found[found >= 0].tolist())
    for matcher, start, rows in zip(matchers, starts, found.tolist(), strict=True):
        frame = references[matcher.best_aligned()].plane.pixels.shape
        for row in dict.fromkeys(rows):
            if row >= 0 and row not in matcher.alignments and matcher.people[row] != matcher.query.without:
                pose = stretch(frame, references[row].plane.pixels.shape) @ start.pose
                matcher.propose(row, refine(matcher.image, references[row], start._replace(pose=pose), (2,)))


def aligned_margins(matcher: Matcher) -> dict[int, float]:
    """By how much each aligned row beats the next people, in correlation, windowed SSIM and fine shape together."""
    margins = _margins(matcher, {row: fisher_z(each.correlation) for row, each in matcher.alignments.items()})
    if not matcher.alignments or not (matcher.query.is_stranger or max(margins.values(), default=1) >= _PROMISING):
        return {}
    wider = matcher.other_people(matcher.best_aligned(), matcher.listed_rows(), _WIDER)
    matcher.references.fetch(wider)
    rows = list(dict.fromkeys([*matcher.alignments, *wider]))
    moved, covered = map(np.stack, zip(*(_moved(matcher, row) for row in rows), strict=True))
    theirs = np.stack([thumbnail(matcher.references[row].plane.pixels) for row in rows]).astype(np.float32)
    stored = matcher.context.reference.index.vectors("fine", rows)
    other = np.stack([stored[row] for row in rows])
    unstored = ~other.any(axis=1)  # a tile, or an image out of the usual frame
    own, other[unstored] = np.split(
        matcher.context.heads.shapes["fine"](np.concatenate([moved, theirs[unstored]])), [len(rows)]
    )
    likeness = (
        fisher_z(np.array([matcher.align(row).correlation for row in rows]))
        + _SSIM_WEIGHT * fisher_z(level_ssim(moved, theirs, covered)).mean(axis=1)
        + _SHAPE_WEIGHT * fisher_z((own * other).sum(axis=1))
    )
    return _margins(matcher, dict(zip(rows, likeness.tolist(), strict=True)))


def shape_outside(matcher: Matcher, row: int, alignment: Alignment, box: Box) -> float:
    """How alike the fine shape is outside a box of the query, in standard deviations."""
    head, plane, reference = matcher.context.heads.shapes["fine"], matcher.image.plane, matcher.references[row].plane
    left, top, right, bottom = (stretch(plane.pixels.shape, (SIDE, SIDE))[[0, 1, 0, 1], [0, 1, 0, 1]] * box).astype(int)
    inside = np.zeros((SIDE, SIDE), np.float32)
    inside[top : bottom + 1, left : right + 1] = 1
    moved, covered = aligned_thumbnail(matcher.thumbnail, plane, reference, alignment)
    excluded = cv2.dilate(np.abs(aligned_thumbnail(inside, plane, reference, alignment)[0]), np.ones((7, 7)))
    own, other = head.personal(head.band(np.stack([moved, thumbnail(reference.pixels).astype(np.float32)])))
    own, other = head.project(np.stack([own * covered * (1 - excluded), other]))
    return float(fisher_z(own @ other) / score_spread(fisher_z(matcher.context.reference.sample["fine"] @ own)))


def _moved(matcher: Matcher, row: int) -> tuple[np.ndarray, np.ndarray]:
    return aligned_thumbnail(matcher.thumbnail, matcher.image.plane, matcher.references[row].plane, matcher.align(row))


def _margins(matcher: Matcher, likeness: dict[int, float]) -> dict[int, float]:
    ranked, margins = sorted(likeness, key=lambda row: -likeness[row]), {}
    for row in ranked:
        if len(others := matcher.other_people(row, ranked, _OTHERS)) == _OTHERS:
            margins[row] = likeness[row] - sum(likeness[other] for other in others) / _OTHERS
    return margins

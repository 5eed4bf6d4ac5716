"""Explain one pair of images: how they align, where they agree, and what that would be called."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import cv2
import numpy as np

from memscan.core.errors import InputError
from memscan.core.schemas import ALIGNMENT_COLUMNS, Category
from memscan.embedding.keypoints import query_keypoints, reference_keypoints
from memscan.search.votes import gather_votes
from memscan.similarity.agreement import CELLS, agreement, anatomy_share, best_region, compare_windows, deviation
from memscan.similarity.alignment import Alignment, Prepared, prepare, refine
from memscan.similarity.pair import align_any_flip, match_region, match_whole, widen
from memscan.similarity.planes import Plane, to_planes
from memscan.similarity.tiles import named_planes, tile_levels, tile_planes
from memscan.verdict.decide import category_of_one_pair
from memscan.verdict.pairs import alignment_columns, into_reference_frame, window_columns

_POSES = 6  # keypoint poses tried when no alignment is given


@dataclass(frozen=True)
class Explanation:
    query: Plane
    source: Plane
    alignment: Alignment
    aligned: np.ndarray  # the synthetic image in the reference's frame
    window_map: np.ndarray  # -1 to 1 in that frame; NaN where there is no evidence
    region: np.ndarray  # bool, in that frame: where the two match
    agreement: float
    deviation: float
    region_evidence: float
    region_share: float
    category: Category  # the scan's, or else by cautious thresholds for a single pair

    @property
    def synthetic(self) -> np.ndarray:
        return self.query.pixels

    @property
    def reference(self) -> np.ndarray:
        return self.source.pixels

    def figures(self) -> dict[str, Any]:
        names = ("category", "agreement", "deviation", "region_evidence", "region_share")
        pair = self.query, self.source, self.alignment
        return {name: getattr(self, name) for name in names} | window_columns(*pair) | alignment_columns(*pair)


def explain_pair(
    synthetic: np.ndarray, reference: np.ndarray, pair: Mapping[str, Any] | None = None, search_tiles: bool = False
) -> Explanation:
    """Both are decoded pixels. `pair` is a row of pairs.parquet, whose planes and alignment are then used."""
    own, other = (
        named_planes(pixels, pair[column]) if pair and pair.get(column) else to_planes(pixels)
        for pixels, column in ((synthetic, "synthetic_plane"), (reference, "reference_plane"))
    )
    if not pair and search_tiles:
        other += tile_planes(reference, [*chain(*tile_levels(reference.shape, max(synthetic.shape[:2])))])
    queries, sources = list(map(prepare, own)), list(map(prepare, other))
    if not queries or not sources:
        raise InputError("one of the images is blank, or has changed since the scan")
    if pair and pair.get(ALIGNMENT_COLUMNS[0]) is not None:
        pose = np.array([*(pair[name] for name in ALIGNMENT_COLUMNS), 0, 0, 1]).reshape(3, 3)
        pose = sources[0].plane.from_source @ pose @ np.linalg.inv(queries[0].plane.from_source)
        alignment = Alignment(pose, -1.0 if pair["inverted"] else 1.0, 0.0)
        return _explain(queries[0], sources[0], alignment, pair.get("category"))
    tried = [
        _explain(query, source, start) for query in queries for source in sources for start in _starts(query, source)
    ]

    def rank(each: Explanation) -> tuple[int, float]:
        strength = each.region_evidence if each.category == Category.PARTIAL else each.agreement
        return -list(Category).index(each.category), strength

    return max(tried, key=rank)


def _starts(query: Prepared, source: Prepared) -> list[Alignment]:
    """From the best flip, and from the poses on which keypoints agree."""
    starts = [refine(query, source, align_any_flip(query, source), (0,))]
    own, other = query_keypoints(query), reference_keypoints(source)
    if not len(own.frames) or not len(other.frames):
        return starts
    similarities = own.patches @ other.patches.T
    nearest = np.argsort(-similarities, axis=1)[:, :3]
    similarities = np.take_along_axis(similarities, nearest, axis=1)
    # Each 32 px band of offsets votes as a reference of its own would, so that several poses come out.
    rows = (np.abs(other.frames[nearest, :2] - own.frames[:, None, :2]).sum(axis=2) // 32).astype(np.int64)
    votes = gather_votes(own.frames, similarities, rows, other.frames[nearest], nearest)
    for pose, sign, box in list(zip(votes.poses, votes.signs, votes.boxes.tolist(), strict=True))[:_POSES]:
        local = match_region(query, source, refine(query, source, Alignment(pose, sign, 0.0), (0,), tuple(box)))
        starts += [
            local.alignment,
            refine(query, source, widen(query, source, local.alignment, local.region.box), (0,)),
        ]
    return starts


def _explain(query: Prepared, source: Prepared, alignment: Alignment, known: str | None = None) -> Explanation:
    whole = match_whole(query, source, alignment, realign=False)
    windows = compare_windows(query.plane, source.plane, alignment)
    region, worst = best_region(windows), deviation(windows)
    share, rest = anatomy_share(windows, region), agreement(whole.windows, outside=region)
    # Deciding one pair costs several times as much as measuring it.
    category = Category(known or category_of_one_pair(whole.agreement, worst, region.evidence, share, rest))

    shown = whole.windows if category in (Category.EXACT, Category.NEAR) else windows
    matching = np.zeros(shown.correlation.shape, np.float32)
    matching[best_region(shown).windows] = 1
    energy = np.minimum(shown.query_energy, shown.reference_energy)
    middle = (CELLS * shown.cell - 1) / 2
    to_source = (alignment.pose @ [[shown.cell, 0, middle], [0, shown.cell, middle], [0, 0, 1]])[:2]
    size = source.plane.pixels.shape[::-1]
    correlation = np.where(energy > 0.05 * energy.mean(), shown.correlation, np.float32("nan"))
    return Explanation(
        query.plane,
        source.plane,
        alignment,
        aligned=into_reference_frame(query.plane, source.plane, alignment)[0],
        window_map=cv2.warpAffine(correlation, to_source, size, flags=cv2.INTER_NEAREST, borderValue=np.nan),
        region=cv2.warpAffine(cv2.dilate(matching, np.ones((3, 3))), to_source, size, flags=cv2.INTER_NEAREST) > 0,
        agreement=whole.agreement,
        deviation=worst,
        region_evidence=region.evidence,
        region_share=share,
        category=category,
    )

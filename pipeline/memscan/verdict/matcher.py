"""One plane against reference rows. Each alignment and each comparison is made once."""

import numpy as np

from memscan.search.shard import FLIPS
from memscan.similarity.alignment import Alignment, Prepared, refine
from memscan.similarity.pair import WholeMatch, align_any_flip, align_flipped, match_whole
from memscan.similarity.thumbnails import thumbnail
from memscan.verdict.context import Context, ImageCache, Query
from memscan.verdict.retrieval import Candidates

_FIRST_VECTORS = 4  # candidates from the embedding that are aligned for every plane
_SURELY_SAME_SCAN = 0.5  # an agreement. Strangers that share a large label can reach the one that links two rows
FIRST_VOTES = 8  # and from the regions' votes


class Matcher:
    def __init__(
        self, context: Context, query: Query, image: Prepared, candidates: Candidates, references: ImageCache
    ) -> None:
        self.context, self.query, self.image, self.candidates = context, query, image, candidates
        self.references, self.people = references, context.reference.people
        self.alignments: dict[int, Alignment] = {}  # the best so far for each row, good to about a pixel
        self.wholes: dict[int, WholeMatch] = {}
        self.same_scan_from = max(context.same_scan, _SURELY_SAME_SCAN)
        self.thumbnail = thumbnail(image.plane.pixels).astype(np.float32)
        count = _FIRST_VECTORS * (FLIPS if context.card else 1)  # a trained model doesn't tell flips apart
        self.first_candidates = [divmod(vector, FLIPS) for vector in candidates.ids[:count].tolist()]  # rows and flips

    def align_first_candidates(self) -> None:
        starts = [(row, align_flipped(self.image, self.references[row], flip)) for row, flip in self.first_candidates]
        for row, start in sorted(starts, key=lambda each: -each[1].correlation)[:_FIRST_VECTORS]:
            self.propose(row, start)

    def best_aligned(self) -> int:
        return max(self.alignments, key=lambda row: self.alignments[row].correlation)

    def propose(self, row: int, start: Alignment) -> Alignment:
        """Refine a rough alignment, and keep it if it is the row's best."""
        alignment = refine(self.image, self.references[row], start, (1,))
        if row not in self.alignments or alignment.correlation > self.alignments[row].correlation:
            self.alignments[row] = alignment
        return alignment

    def align(self, row: int) -> Alignment:
        """From the flip that retrieval proposed, if it can be trusted to."""
        if row not in self.alignments:
            flips = self.candidates.ids[self.candidates.ids // FLIPS == row] % FLIPS
            if len(flips) and not self.context.card:
                self.propose(row, align_flipped(self.image, self.references[row], flips[0]))
            else:
                self.alignments[row] = align_any_flip(self.image, self.references[row])
        return self.alignments[row]

    def in_volume(self, row: int) -> bool:
        """Whether the plane or this row is a slice."""
        return self.query.in_volume or bool(self.context.reference.in_volume[row])

    def whole(self, row: int, start: Alignment | None = None) -> WholeMatch:
        """The best match of the whole plane so far, after trying `start` too."""
        if start or row not in self.wholes:
            match = match_whole(self.image, self.references[row], start or self.align(row))
            self.wholes[row] = max(match, self.wholes.get(row, match), key=lambda each: each.agreement)
        return self.wholes[row]

    def listed_rows(self) -> list[int]:
        """All that the embedding retrieved, best first."""
        return list(dict.fromkeys((self.candidates.ids // FLIPS).tolist()))

    def other_people(self, row: int, rows: list[int], count: int) -> list[int]:
        """Of `rows`, the first of each person but `row`'s."""
        first: dict[int, int] = {}
        for other in rows:
            first.setdefault(self.people[other], other)
        first.pop(self.people[row], None)
        return list(first.values())[:count]

    def same_scan(self, row: int, alignment: Alignment, other: int, other_alignment: Alignment) -> bool:
        """Whether two rows that both match the plane are one scan that grouping missed, at any angle or inverted."""
        first, second = self.references[row], self.references[other]
        pose = other_alignment.pose @ np.linalg.pinv(alignment.pose)
        through_query = Alignment(pose, alignment.sign * other_alignment.sign, 0.0)
        starts = refine(first, second, through_query, (2, 1)), align_any_flip(first, second)
        return any(match_whole(first, second, start).agreement >= self.same_scan_from for start in starts)

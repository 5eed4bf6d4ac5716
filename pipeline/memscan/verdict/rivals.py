"""What many people share is no leak. Before a match is flagged, it is set against other people's matches."""

import math

import numpy as np

from memscan.search.shard import FLIPS
from memscan.similarity.agreement import compare_windows
from memscan.similarity.alignment import Alignment, refine
from memscan.similarity.pair import RegionMatch, WholeMatch, align_any_flip, align_flipped, match_whole
from memscan.verdict.calibration import fisher
from memscan.verdict.candidates import Candidates, Gallery

_RIVALS = 3
_LOOKED_AT = 8  # candidates tried in search of them


class Rivals:
    def __init__(self, candidates: Candidates, gallery: Gallery, people: np.ndarray, same_scan: float) -> None:
        self.candidates, self.query, self.gallery = candidates, candidates.image, gallery
        self.people, self.same_scan = people, same_scan
        self._wholes: dict[int, WholeMatch] = {}

    def whole(self, row: int) -> WholeMatch:
        """The query against a row, from the flip that retrieval proposed if it can be trusted to."""
        if row not in self._wholes:
            reference, ids = self.gallery[row], self.candidates.ids
            flips = ids[ids // FLIPS == row] % FLIPS
            if len(flips) and self.candidates.breadth == 1:
                start = refine(self.query, reference, align_flipped(self.query, reference, flips[0]), (1,))
            else:
                start = align_any_flip(self.query, reference)
            self._wholes[row] = match_whole(self.query, reference, start)
        return self._wholes[row]

    def discount_whole(self, row: int, agreement: float, usual: float, bar: float) -> float:
        """Lower an agreement by as much as other people beat `usual`, a stranger's typical best in Fisher's z.

        The blurry average of many patients agrees fairly well with each of them, and so with none in particular.
        """
        levels: list[float] = []
        for other in self._other_people(row, (self.candidates.ids // FLIPS).tolist()):
            level = self.whole(other).agreement
            if level < bar or not self._same_scan(row, other):
                levels.append(fisher(level))
            if len(levels) == _RIVALS:
                return math.tanh(fisher(agreement) - max(0.0, min(levels) - usual))
            if levels and fisher(agreement) - max(0.0, levels[-1] - usual) > fisher(bar) and levels[-1] < fisher(bar):
                break  # the weakest rival can't take the flag away
        return agreement

    def usual_in_region(self, row: int, match: RegionMatch) -> np.ndarray:
        """For each window, the best correlation that another person reaches on this region of the query."""
        votes, box = self.candidates.votes, match.region.box
        assert votes is not None
        centres = (votes.boxes[:, :2] + votes.boxes[:, 2:]) / 2
        inside = np.flatnonzero(((centres >= box[:2]) & (centres <= box[2:])).all(axis=1))
        starts = {int(votes.rows[i]): Alignment(votes.poses[i], votes.signs[i], 0.0) for i in inside[:64]}
        voted = self._other_people(row, list(starts))
        # A label or a field of view lies in the same place in every image, whether or not it drew votes.
        alike = self._other_people(row, (self.candidates.ids // FLIPS).tolist())[:_RIVALS]
        self.gallery.fetch(voted + alike)
        tried = [(other, starts[other]) for other in voted] + [(other, match.alignment) for other in alike]
        aligned = [(other, refine(self.query, self.gallery[other], start, (0,), box)) for other, start in tried]

        usual = np.zeros_like(match.windows.correlation)
        for other, alignment in sorted(aligned, key=lambda each: -each[1].correlation)[:_RIVALS]:
            correlation = compare_windows(self.query.plane, self.gallery[other].plane, alignment).correlation
            if correlation[match.region.windows].mean() < 0.5 or not self._same_scan(row, other):
                usual = np.maximum(usual, correlation)
        return usual

    def _other_people(self, row: int, rows: list[int]) -> list[int]:
        """The first row of each person but `row`'s."""
        first: dict[int, int] = {}
        for other in rows:
            first.setdefault(self.people[other], other)
        first.pop(self.people[row], None)
        return list(first.values())[:_LOOKED_AT]

    def _same_scan(self, row: int, other: int) -> bool:
        """A repeat that grouping missed must not cancel a true copy."""
        first, second = self.gallery[row], self.gallery[other]
        return match_whole(first, second, align_any_flip(first, second)).agreement >= self.same_scan

"""Measure whole copies by fine texture. Most planes are dismissed after one comparison; a match widens the search."""

import math

import numpy as np

from memscan.search.shard import FLIPS, IMAGE
from memscan.search.vectors import MAX_RESULTS
from memscan.similarity.agreement import anatomy_extent, fisher_z
from memscan.similarity.alignment import Alignment
from memscan.verdict.matcher import Matcher
from memscan.verdict.other_people import discount_whole

PATIENCE = 2  # candidates in a row that may fail before a list is left
AMPLE_EXTENT = 0.25  # the share of the windows with anatomy in an image that is not nearly empty
_FULL_PITCH = 1.5  # an image enlarged by more than this has fewer independent windows


class TextureSearch:
    def __init__(self, matcher: Matcher, screen: float) -> None:
        """`screen` is the lowest agreement that any calibration could flag."""
        self.matcher, self.screen = matcher, screen
        self.agreements: dict[int, float] = {}  # by row
        self.cut = False  # there may be more matches than were measured

    @property
    def matches(self) -> list[int]:
        return [row for row, agreement in self.agreements.items() if agreement >= self.screen]

    def measure(self, row: int, start: Alignment | None = None) -> bool:
        matcher = self.matcher
        match = matcher.whole(row, start)
        agreement = match.agreement
        if agreement >= self.screen or matcher.query.is_stranger:
            agreement = discount_whole(matcher, row, agreement)
        # Chance reaches further where the median rests on fewer independent windows.
        windows = min(1.0, _FULL_PITCH / max(matcher.image.plane.pitch, matcher.references[row].plane.pitch))
        if matcher.in_volume(row):  # its edge slices are little but an outline, which strangers share
            windows *= min(1.0, anatomy_extent(match.windows) / AMPLE_EXTENT)
        self.agreements[row] = math.tanh(fisher_z(agreement) * windows**0.5)
        return self.agreements[row] >= self.screen

    def follow_list(self) -> None:
        """Go down the embedding's list, and lengthen it, for as long as its rows match."""
        ids = self.matcher.candidates.ids
        while self._follow((ids // FLIPS).tolist()) and len(ids) < MAX_RESULTS:
            wider = self.matcher.context.reference.index.nearest(
                IMAGE, self.matcher.candidates.vector[None], 4 * len(ids)
            )
            if np.count_nonzero(wider[1] >= 0) <= len(ids):
                return
            ids = wider[1][wider[1] >= 0]

    def full(self, others: int = 0) -> bool:
        """Asked only when there is another candidate to measure. `others` counts matches of other kinds."""
        self.cut |= len(self.matches) + others >= self.matcher.context.most_measured
        return self.cut

    def _follow(self, rows: list[int]) -> bool:
        """True if the list ended while its rows still matched."""
        misses, matcher = 0, self.matcher
        for row in dict.fromkeys(rows):
            if self.agreements.get(row, -1) >= self.screen or matcher.people[row] == matcher.query.without:
                continue
            if misses == PATIENCE or self.full():
                return False
            misses = 0 if self.measure(row) else misses + 1
        return misses < PATIENCE

"""Measure copied regions, from the poses that keypoints voted for."""

import math

import numpy as np

from memscan.similarity.agreement import best_region, fisher_z
from memscan.similarity.alignment import Alignment, refine
from memscan.similarity.pair import RegionMatch, match_region, widen
from memscan.verdict.matcher import FIRST_VOTES
from memscan.verdict.other_people import usual_in_region
from memscan.verdict.texture import PATIENCE, TextureSearch

_WIDE_VOTES = 8  # keypoints that agree on a pose, or
_WIDE_EVIDENCE = 15.0  # a region's evidence, from which the pose is tried on the whole image
_CROP_AREA, _CROP_VOTES = 0.2, 3  # the share of the reference that a pose covers, and the keypoints that suffice there
_FAINT_EVIDENCE = 4.0  # less is taken as it is even from a stranger: it can't shape the tail
_MOST_DISCOUNTS = 3
_CLEAR_AGREEMENT = 0.6  # a whole copy that agrees this well needs no region of its own


class RegionSearch:
    def __init__(self, texture: TextureSearch, screen: float) -> None:
        """`screen` is the lowest evidence that any calibration could flag."""
        self.texture, self.matcher, self.screen = texture, texture.matcher, screen
        self.regions: dict[int, RegionMatch] = {}  # by row
        self.examined: set[int] = set()

    @property
    def matches(self) -> list[int]:
        return [row for row, match in self.regions.items() if match.region.evidence >= self.screen]

    def full(self) -> bool:
        return self.texture.full(len(set(self.matches) - set(self.texture.matches)))

    def follow_votes(self) -> None:
        """A few votes at a time, for as long as several of them match."""
        matcher, votes = self.matcher, self.matcher.candidates.votes
        clear = [row for row, agreement in self.texture.agreements.items() if agreement >= _CLEAR_AGREEMENT]
        open_votes = np.flatnonzero(~np.isin(votes.rows, clear))
        for first in range(0, len(open_votes), FIRST_VOTES):
            screened = []
            for vote in open_votes[first : first + FIRST_VOTES]:
                row, box = int(votes.rows[vote]), tuple(votes.boxes[vote].tolist())
                start = Alignment(votes.poses[vote], votes.signs[vote], 0.0)
                start = refine(matcher.image, matcher.references[row], start, (0,), box)
                promise = fisher_z(start.correlation) + math.log(votes.weights[vote])
                # A small crop has few keypoints at its source's scale.
                is_crop = abs(np.linalg.det(start.pose)) < _CROP_AREA and votes.counts[vote] >= _CROP_VOTES
                screened.append((promise, row, start, is_crop or votes.counts[vote] >= _WIDE_VOTES))
                self.examined.add(row)
            misses, matches = 0, 0
            for _, row, start, wide in sorted(screened, key=lambda each: -each[0]):
                # After a match there may be others, as in an image stitched from several people: look further.
                if (misses >= PATIENCE + matches and not wide) or self.full():
                    continue
                if self.measure(row, start, wide):
                    matches += 1
                else:
                    misses += 1
            if matches < PATIENCE:
                return

    def measure(self, row: int, start: Alignment, wide: bool = False) -> bool:
        """`wide` says that the pose may hold for the whole image, as it does for a turned or cropped copy."""
        matcher, reference = self.matcher, self.matcher.references[row]
        match, whole = match_region(matcher.image, reference, start), False
        if wide or match.region.evidence >= _WIDE_EVIDENCE:
            whole = self.texture.measure(row, widen(matcher.image, reference, match.alignment, match.region.box))
            if self.texture.agreements[row] >= _CLEAR_AGREEMENT:
                return True
        if match.region.evidence >= (_FAINT_EVIDENCE if matcher.query.is_stranger else self.screen):
            match = self._discounted(row, match)
        self.regions[row] = max(match, self.regions.get(row, match), key=lambda each: each.region.evidence)
        return whole or match.region.evidence >= self.screen

    def _discounted(self, row: int, match: RegionMatch) -> RegionMatch:
        """Less what other people reach there, and what another person's whole copy explains already."""
        matcher, wholes = self.matcher, self.texture.matches
        usual = np.zeros_like(match.windows.correlation)
        if matcher.people[row] not in matcher.people[wholes + self.matches]:
            usual = np.max([usual, *(matcher.whole(other).windows.correlation for other in wholes)], axis=0)
        for _ in range(_MOST_DISCOUNTS):  # once one label is discounted, the best region may be another
            usual, before = np.maximum(usual, usual_in_region(matcher, row, match)), match.region
            match = RegionMatch(match.alignment, match.windows, best_region(match.windows, usual))
            if match.region.evidence < _FAINT_EVIDENCE or match.region.overlaps(before):
                break
        return match

"""Verify one plane's candidates. Most planes are dismissed after one look; a flag widens the inquiry."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from memscan.core.schemas import Category
from memscan.search.shard import FLIPS
from memscan.similarity.agreement import agreement, anatomy_share, best_region, compare_windows, deviation, tempered
from memscan.similarity.alignment import Alignment, Box, refine
from memscan.similarity.pair import RegionMatch, WholeMatch, align_flipped, match_region, match_whole, widen
from memscan.similarity.planes import Plane
from memscan.verdict.calibration import Bars, Yardstick, fisher
from memscan.verdict.candidates import FIRST_VOTES, Candidates, Gallery
from memscan.verdict.categories import whole_category
from memscan.verdict.people import align_repeats
from memscan.verdict.rivals import Rivals

_PATIENCE = 2  # candidates in a row that may fail before a list is left
_VOLUME = 24  # planes in a file. Its edge slices are little but an outline, which strangers share
_WIDE_VOTES = 8  # keypoints that agree on a pose, or
_WIDE_EVIDENCE = 15.0  # a region's evidence, from which the pose is tried on the whole image
_FAINT_EVIDENCE = 4.0  # while calibrating, less than this is taken as it is: it can't shape the tail


@dataclass(frozen=True)
class Finding:
    row: int
    reference: Plane
    category: Category
    score: float
    alignment: Alignment
    agreement: float
    deviation: float
    evidence: float
    region_share: float


@dataclass
class Outcome:
    candidates: Candidates
    agreement: float = 0.0  # the best of any candidate
    evidence: float = 0.0
    best_row: int = -1  # the one with that agreement
    findings: dict[int, Finding] = field(default_factory=dict)  # by row
    examined: set[int] = field(default_factory=set)  # rows that retrieval brought to verification
    nearest_unrelated: int | None = None
    cut: bool = False  # there may be more matches than `findings` holds


class Inquiry:
    def __init__(
        self,
        candidates: Candidates,
        gallery: Gallery,
        people: np.ndarray,
        same_scan: float,
        yardstick: Yardstick | None,
        trials: int,
        max_matches: int,
    ) -> None:
        self.candidates, self.query, self.gallery, self.people = candidates, candidates.image, gallery, people
        self.yardstick, self.max_matches = yardstick, max_matches
        self.in_volume = trials >= _VOLUME
        self.bars = yardstick.bars(trials) if yardstick else Bars(math.inf, math.inf)
        self.rivals = Rivals(candidates, gallery, people, same_scan)
        self.outcome = Outcome(candidates, examined=set(candidates.first_rows()))
        self.findings = self.outcome.findings
        self.explained: np.ndarray | None = None  # window correlations with the whole copies found so far

    def run(self) -> Outcome:
        self._nearest_images()
        for row in self.candidates.twins:
            if row not in self.findings and not self._full():
                self._whole(row, Alignment(np.eye(3), 1.0, 1.0))
        if self.candidates.votes:
            self._voted_regions()
        if self.findings:
            self._repeats()
            flagged = set(self.people[list(self.findings)])
            others = (i // FLIPS for i in self.candidates.ids.tolist() if self.people[i // FLIPS] not in flagged)
            self.outcome.nearest_unrelated = next(others, None)
        return self.outcome

    def _nearest_images(self) -> None:
        """The candidate that aligns best and, for as long as they are flagged, the others."""
        starts = sorted(map(self._start, self.candidates.first_ids), key=lambda start: -start[1].correlation)
        closer = [(row, refine(self.query, self.gallery[row], start, (1,))) for row, start in starts[:3]]
        if not closer or not self._whole(*max(closer, key=lambda start: start[1].correlation)):
            return
        ids = self.candidates.ids
        while self._follow(ids.tolist()) and not self._full():
            wider = self.gallery.reference.nearest(self.candidates.vector[None], min(4 * len(ids), 2048))[1][0]
            if np.count_nonzero(wider >= 0) <= len(ids):
                break
            ids = wider[wider >= 0]

    def _follow(self, ids: list[int]) -> bool:
        """Verify a list of vectors. True if it ended while they were still being flagged."""
        misses, tried = 0, set(self.findings)
        for vector in ids:
            row = vector // FLIPS
            if row in tried:
                continue
            if misses == _PATIENCE or self._full():
                return False
            tried.add(row)
            misses = 0 if self._whole(row, self.rivals.whole(row)) else misses + 1
        return misses < _PATIENCE

    def _voted_regions(self) -> None:
        votes = self.candidates.votes
        assert votes is not None
        open_votes = np.flatnonzero(~np.isin(votes.rows, list(self.findings)))
        for first in range(0, len(open_votes), FIRST_VOTES):
            screened = []
            for vote in open_votes[first : first + FIRST_VOTES]:
                row, box = int(votes.rows[vote]), tuple(votes.boxes[vote].tolist())
                start = Alignment(votes.poses[vote], votes.signs[vote], 0.0)
                start = refine(self.query, self.gallery[row], start, (0,), box)
                promise = fisher(start.correlation) + math.log(votes.weights[vote])
                screened.append((promise, row, start, box, votes.counts[vote] >= _WIDE_VOTES))
                self.outcome.examined.add(row)
            screened.sort(key=lambda each: -each[0])
            misses, flags = 0, 0
            for _, row, start, box, wide in screened:
                # After a flag there may be others, as in an image stitched from several people: look further.
                if (misses >= _PATIENCE + flags and not wide) or self._full():
                    continue
                if self._region(row, start, box, wide):
                    flags += 1
                else:
                    misses += 1
            if flags < _PATIENCE:
                return

    def _repeats(self) -> None:
        """Other rows of each flagged person, which retrieval may have missed if the copy is disguised or partial."""
        strongest = {self.people[row]: each for row, each in sorted(self.findings.items(), key=lambda f: f[1].score)}
        for person, finding in strongest.items():
            unseen = np.count_nonzero(self.people == person) - np.count_nonzero(
                self.people[list(self.findings)] == person
            )
            if not unseen:
                continue
            vector = self.gallery.reference.vectors([finding.row])[finding.row][:1]
            ids = self.gallery.reference.nearest(vector, FLIPS * (self.max_matches + 2))[1][0]
            misses, tried = 0, set(self.findings)
            for row, flip in (divmod(i, FLIPS) for i in ids.tolist() if i >= 0 and self.people[i // FLIPS] == person):
                if row in tried:
                    continue
                if misses == 2 * _PATIENCE or self._full():
                    break
                tried.add(row)
                start = align_repeats(self.gallery[finding.row], self.gallery[row], flip, finding.alignment)
                if finding.category == Category.PARTIAL:
                    flagged = self._region(row, start, None, wide=False)
                else:
                    flagged = self._whole(row, refine(self.query, self.gallery[row], start, (1,)))
                misses = 0 if flagged else misses + 1

    def _start(self, vector: int) -> tuple[int, Alignment]:
        row, flip = divmod(vector, FLIPS)
        return row, align_flipped(self.query, self.gallery[row], flip)

    def _whole(self, row: int, start: Alignment | WholeMatch) -> bool:
        reference = self.gallery[row]
        match = start if isinstance(start, WholeMatch) else match_whole(self.query, reference, start)
        self.outcome.examined.add(row)
        level = tempered(match.agreement, match.windows) if self.in_volume else match.agreement
        if self.yardstick and level >= self.bars.agreement:
            level = self.rivals.discount_whole(row, level, self.yardstick.whole.median, self.bars.agreement)
        if row in self.candidates.twins:
            level = 1.0  # however little it shows
        if level > self.outcome.agreement:
            self.outcome.agreement, self.outcome.best_row = level, row
        if not self.yardstick or level < self.bars.agreement:
            return False

        rigid = compare_windows(self.query.plane, reference.plane, match.alignment)
        region, worst = best_region(rigid), deviation(rigid)
        category, share = whole_category(match, region, worst, self.yardstick, self.bars), anatomy_share(rigid, region)
        category = Category.EXACT if row in self.candidates.twins else category
        score = self.yardstick.score(level, 0)
        self._add(Finding(row, reference.plane, category, score, match.alignment, level, worst, region.evidence, share))
        correlation = match.windows.correlation
        self.explained = correlation if self.explained is None else np.maximum(self.explained, correlation)
        return True

    def _region(self, row: int, start: Alignment, box: Box | None, wide: bool) -> bool:
        reference = self.gallery[row]
        match = match_region(self.query, reference, start)
        if box and (wide or match.region.evidence >= _WIDE_EVIDENCE):
            whole = match_whole(self.query, reference, widen(self.query, reference, match.alignment, match.region.box))
            if self._whole(row, whole):
                return True
        evidence = match.region.evidence
        if evidence >= (self.bars.evidence if self.yardstick else max(_FAINT_EVIDENCE, self.outcome.evidence)):
            match = self._discounted(row, match)
            evidence = match.region.evidence
        self.outcome.evidence = max(self.outcome.evidence, evidence)
        if not self.yardstick or evidence < self.bars.evidence:
            return False
        windows, score = match.windows, self.yardstick.score(0, evidence)
        figures = agreement(windows), deviation(windows), evidence, anatomy_share(windows, match.region)
        self._add(Finding(row, reference.plane, Category.PARTIAL, score, match.alignment, *figures))
        return True

    def _discounted(self, row: int, match: RegionMatch) -> RegionMatch:
        usual = self.rivals.usual_in_region(row, match)
        if self.explained is not None and self.people[row] not in self.people[list(self.findings)]:
            usual = np.maximum(usual, self.explained)
        return RegionMatch(match.alignment, match.windows, best_region(match.windows, usual))

    def _add(self, finding: Finding) -> None:
        self.findings[finding.row] = strongest([finding, self.findings.get(finding.row, finding)])

    def _full(self) -> bool:
        """Asked only when there is another candidate to verify."""
        self.outcome.cut |= len(self.findings) >= self.max_matches
        return self.outcome.cut


def strongest(findings: Iterable[Finding]) -> Finding:
    order = list(Category)
    return min(findings, key=lambda finding: (order.index(finding.category), -finding.score, finding.row))

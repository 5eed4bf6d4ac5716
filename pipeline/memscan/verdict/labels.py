"""Give each image of the release its rows of the report."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from memscan.core.schemas import Category
from memscan.embedding.card import ModelCard
from memscan.search.shard import FLIPS
from memscan.similarity.alignment import Alignment
from memscan.similarity.planes import Plane
from memscan.verdict.examine import Examiner, Query
from memscan.verdict.inquiry import Finding, Outcome
from memscan.verdict.pairs import describe_pair

Row = dict[str, Any]


@dataclass(frozen=True)
class Labeller:
    examiner: Examiner
    card: ModelCard | None
    novelty: float  # above it an image is foreign to the reference

    def outcomes(self, queries: Sequence[Query]) -> list[Outcome]:
        if self.examiner.settings.verify:
            return self.examiner.examine(queries)
        return [self._by_cosine(query) for query in queries]

    def label(self, images: Sequence[tuple[list[Plane], int]]) -> list[tuple[Row, list[Row]]]:
        """For each image's planes, and the planes in its file: its columns, and those of its flagged pairs."""
        queries = [
            Query(plane, trials, sole=plane is planes[0] and trials == len(planes))
            for planes, trials in images
            for plane in planes
        ]
        outcomes = iter(self.outcomes(queries))
        return [self._rows([next(outcomes) for _ in planes], trials) for planes, trials in images]

    def _rows(self, outcomes: list[Outcome], trials: int) -> tuple[Row, list[Row]]:
        yardstick = self.examiner.yardstick
        assert yardstick is not None
        pairs = []
        for outcome in (outcome for outcome in outcomes if outcome.findings):
            cosines = self.examiner.cosines(outcome.candidates.vector, list(outcome.findings))
            for finding, cosine in zip(outcome.findings.values(), cosines, strict=True):
                row = describe_pair(outcome.candidates.image.plane, finding, self.examiner.settings.verify)
                pairs.append(row | self._embedding(cosine) | {"nearest_unrelated_row": outcome.nearest_unrelated})
        cosine = max(outcome.candidates.similarity for outcome in outcomes)
        scores = (yardstick.score(outcome.agreement, outcome.evidence) for outcome in outcomes)
        image = {
            "trials": trials,
            "score": max(scores) if self.examiner.settings.verify else cosine,
            "matches_cut": any(outcome.cut for outcome in outcomes),
            "foreign": not pairs and outcomes[0].candidates.novelty > self.novelty,
        }
        return image | self._embedding(cosine), pairs

    def _embedding(self, cosine: float) -> Row:
        return {"embedding_similarity": cosine, "embedding_category": self.card and cosine_category(cosine, self.card)}

    def _by_cosine(self, query: Query) -> Outcome:
        """The published method: no pixel is compared."""
        assert self.card is not None
        most = self.examiner.settings.max_matches
        [candidates] = self.examiner.retrieve([query], FLIPS * (most + 1))
        rows = list(dict.fromkeys((candidates.ids // FLIPS).tolist()))
        ranked = sorted(zip(self.examiner.cosines(candidates.vector, rows), rows, strict=True), reverse=True)
        flagged = [(cosine, row) for cosine, row in ranked if cosine >= self.card.alpha]
        outcome = Outcome(candidates, examined=set(rows), cut=len(flagged) > most)
        unaligned = Alignment(np.eye(3), 1.0, math.nan)
        for cosine, row in flagged[:most]:
            category = cosine_category(cosine, self.card)
            outcome.findings[row] = Finding(row, query.plane, category, cosine, unaligned, *[math.nan] * 4)
        return outcome


def cosine_category(cosine: float, card: ModelCard) -> Category:
    if cosine < card.alpha:
        return Category.UNRELATED
    return Category.EXACT if cosine > card.beta else Category.NEAR

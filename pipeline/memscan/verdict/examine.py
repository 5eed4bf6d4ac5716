"""Retrieve candidates for a batch of planes and verify them. The release, strangers and canaries all come this way."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from memscan.core.settings import Settings
from memscan.embedding.describe import Describer
from memscan.embedding.keypoints import query_keypoints
from memscan.search.reference import Reference
from memscan.search.shard import FLIPS
from memscan.search.votes import gather_votes
from memscan.similarity.alignment import prepare
from memscan.similarity.planes import Plane
from memscan.verdict.calibration import Yardstick
from memscan.verdict.candidates import Candidates, Gallery
from memscan.verdict.inquiry import Inquiry, Outcome

LISTED = 32  # image vectors retrieved; all but the first few are looked at only after a flag
_KEYPOINT_MATCHES = 5


@dataclass(frozen=True)
class Query:
    plane: Plane
    trials: int = 1  # planes in its file
    without: int | None = None  # a person to pass over, for a query made from that person's image
    sole: bool = False  # its file's only picture. Masks and a volume's edge slices are equal by chance; this is not


@dataclass(frozen=True)
class Examiner:
    reference: Reference
    describer: Describer
    people: np.ndarray  # of each reference row
    digests: np.ndarray
    settings: Settings
    same_scan: float
    yardstick: Yardstick | None  # None while calibrating: each query's best scores are measured and nothing is flagged

    def examine(self, queries: Sequence[Query]) -> list[Outcome]:
        size = self.settings.batch_size
        return [outcome for start in range(0, len(queries), size) for outcome in self._batch(queries[start:][:size])]

    def cosines(self, vector: np.ndarray, rows: Sequence[int]) -> list[float]:
        """With each row in its best flip."""
        vectors = self.reference.vectors(rows)
        return [float((vectors[row] @ vector).max()) for row in rows]

    def _twins(self, query: Query) -> list[int]:
        return np.flatnonzero(self.digests == query.plane.digest).tolist() if query.sole else []

    def _batch(self, queries: Sequence[Query]) -> list[Outcome]:
        candidates = self.retrieve(queries)
        gallery = Gallery(self.reference)
        gallery.fetch(row for each in candidates for row in each.first_rows())
        inquiries = (
            Inquiry(each, gallery, self.people, self.same_scan, self.yardstick, query.trials, self.settings.max_matches)
            for each, query in zip(candidates, queries, strict=True)
        )
        return [inquiry.run() for inquiry in inquiries]

    def retrieve(self, queries: Sequence[Query], listed: int = LISTED) -> list[Candidates]:
        images = [prepare(query.plane) for query in queries]
        without = [None if query.without is None else np.flatnonzero(self.people == query.without) for query in queries]
        vectors, novelties = self.describer.describe([query.plane.pixels for query in queries])
        similarities, ids = self.reference.nearest(vectors, listed, without)
        breadth = FLIPS if self.describer.trained else 1  # a trained model doesn't tell flips apart
        found = [
            Candidates(image, vector, float(novelty), own[own >= 0], float(similar[0]), breadth, self._twins(query))
            for query, image, vector, novelty, own, similar in zip(
                queries, images, vectors, novelties, ids, similarities, strict=True
            )
        ]
        if self.settings.partial and self.settings.verify:
            keypoints = [query_keypoints(image) for image in images]
            descriptors = [self.describer.region_head(each.patches) for each in keypoints]
            matches = self.reference.nearest_regions(descriptors, _KEYPOINT_MATCHES, without)
            for each, own, (similar, rows, frames) in zip(found, keypoints, matches, strict=True):
                each.votes = gather_votes(own.frames, similar, rows, frames.astype(np.float32), self.people[rows])
        return found

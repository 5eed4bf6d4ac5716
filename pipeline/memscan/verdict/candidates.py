"""What retrieval proposes for one plane, and the reference images that verifying it needs."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from memscan.search.reference import Reference
from memscan.search.shard import FLIPS
from memscan.search.votes import Votes
from memscan.similarity.alignment import Prepared

FIRST_VECTORS = 4  # whole-image candidates that are aligned for every plane
FIRST_VOTES = 8  # and region candidates


@dataclass
class Candidates:
    image: Prepared
    vector: np.ndarray
    novelty: float
    ids: np.ndarray  # of the nearest image vectors, best first
    similarity: float  # of the first
    breadth: int  # vectors that make up one candidate
    twins: list[int]  # rows with the very same pixels
    votes: Votes | None = None

    @property
    def first_ids(self) -> list[int]:
        return self.ids[: FIRST_VECTORS * self.breadth].tolist()

    def first_rows(self) -> list[int]:
        return [i // FLIPS for i in self.first_ids] + (self.votes.rows[:FIRST_VOTES].tolist() if self.votes else [])


class Gallery:
    """Reference images, fetched together where that can be foreseen and one at a time where not."""

    def __init__(self, reference: Reference) -> None:
        self.reference = reference
        self._images: dict[int, Prepared] = {}

    def fetch(self, rows: Iterable[int]) -> None:
        if len(self._images) > 4096:
            self._images.clear()
        self._images |= self.reference.images(row for row in rows if row not in self._images)

    def __getitem__(self, row: int) -> Prepared:
        if row not in self._images:
            self.fetch([row])
        return self._images[row]

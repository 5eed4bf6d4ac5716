"""All shards as one index: each question goes to the shards concerned, and their answers are merged."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from memscan.search.shard import IMAGE
from memscan.search.vectors import MAX_RESULTS, merge
from memscan.similarity.alignment import Prepared
from memscan.similarity.planes import unpack_planes

Call = tuple[int, str, tuple[Any, ...]]  # a shard's number, one of Shard's methods, and its arguments
Ask = Callable[[list[Call]], list[Any]]  # runs the calls, at once if it can


def shard_bounds(rows: int, shards: int) -> np.ndarray:
    """The first row of each shard, then the end. No shard is empty."""
    return np.linspace(0, rows, min(shards, rows) + 1).round().astype(np.int64)


@dataclass(frozen=True)
class ShardedIndex:
    bounds: np.ndarray
    ask: Ask
    approximate: bool = False  # the search of image vectors is

    def nearest(
        self,
        name: str,
        vectors: np.ndarray,
        count: int,
        without: Sequence[np.ndarray | None] | None = None,
        exact: bool = False,
    ) -> tuple[np.ndarray, ...]:
        """N×count similarities and ids in the index `name`. `without` has, for each vector, None or rows to skip."""
        count = min(count, MAX_RESULTS)
        if without is None or all(rows is None for rows in without):
            # One of several shards seldom holds over half of the best, and a shorter approximate search costs less.
            halved = self.approximate and name == IMAGE and not exact and len(self.bounds) > 2
            return self._search("nearest", count, [(name, vectors, -(-count // (1 + halved)), None, exact)])
        questions = [(name, vector[None], count, rows, exact) for vector, rows in zip(vectors, without, strict=True)]
        return self._search("nearest", count, questions)

    def nearest_regions(
        self, descriptors: Sequence[np.ndarray], count: int, without: Sequence[np.ndarray | None]
    ) -> list[tuple[np.ndarray, ...]]:
        """For each image's descriptors: similarities, rows and frames."""
        questions = [(own, count, rows) for own, rows in zip(descriptors, without, strict=True)]
        if all(rows is None for rows in without):
            questions = [(np.concatenate(descriptors), count, None)]
        ends = np.cumsum([len(own) for own in descriptors])[:-1]
        columns = self._search("nearest_regions", count, questions)
        return list(zip(*(np.split(column, ends) for column in columns), strict=True))

    def images(self, rows: Iterable[int]) -> dict[int, Prepared]:
        found: dict[int, Prepared] = {}
        for own, arrays in self._fetch("images", rows):
            arrays["pyramids"].flags.writeable = False
            pairs = zip(unpack_planes(arrays), arrays["pyramids"], strict=True)
            found.update(zip(own, map(Prepared._make, pairs), strict=True))
        return found

    def vectors(self, name: str, rows: Iterable[int]) -> dict[int, np.ndarray]:
        answers = self._fetch("vectors", rows, name)
        return {row: each for own, vectors in answers for row, each in zip(own, vectors, strict=True)}

    def _search(self, method: str, count: int, questions: list[Any]) -> tuple[np.ndarray, ...]:
        shards = len(self.bounds) - 1
        answers = self.ask([(shard, method, question) for question in questions for shard in range(shards)])
        merged = [merge(answers[start : start + shards], count) for start in range(0, len(answers), shards)]
        return tuple(np.concatenate(column) for column in zip(*merged, strict=True))

    def _fetch(self, method: str, rows: Iterable[int], *more: Any) -> list[tuple[list[int], Any]]:
        wanted = np.unique(np.fromiter(rows, np.int64))
        split = enumerate(np.split(wanted, np.searchsorted(wanted, self.bounds[1:-1])))
        calls: list[Call] = [(shard, method, (own, *more)) for shard, own in split if len(own)]
        return [(call[2][0].tolist(), answer) for call, answer in zip(calls, self.ask(calls), strict=True)]

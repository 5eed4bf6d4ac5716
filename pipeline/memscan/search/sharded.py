"""All shards as one index: each question goes to the shards concerned, and their answers are merged."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from memscan.search.codebook import Codebook
from memscan.search.shard import IMAGE, list_bounds
from memscan.search.vectors import MAX_RESULTS, merge
from memscan.similarity.alignment import Prepared
from memscan.similarity.planes import unpack_planes

Call = tuple[int, str, tuple[Any, ...]]  # a shard's number, one of Shard's methods, and its arguments
Ask = Callable[[list[Call]], list[Any]]  # runs the calls, at once if it can

_FEWEST_FROM_A_SHARD = 8


def shard_bounds(rows: int, shards: int) -> np.ndarray:
    """The first row of each shard, then the end. No shard is empty."""
    return np.linspace(0, rows, min(shards, rows) + 1).round().astype(np.int64)


def count_for_a_shard(count: int, shards: int) -> int:
    """One of several shards seldom holds over half of the best, or thrice its share. A shorter search costs less."""
    return count if shards == 1 else max(-(-count // max(2, shards // 3)), min(count, _FEWEST_FROM_A_SHARD))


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
        count, shards = min(count, MAX_RESULTS), len(self.bounds) - 1
        each = count_for_a_shard(count, shards) if self.approximate and name == IMAGE and not exact else count
        spans = _spans([1] * len(vectors), without or [None] * len(vectors))
        questions = [(vectors[span], rows) for span, rows in spans]
        return merge(self.ask([(shard, "nearest", (name, questions, each, exact)) for shard in range(shards)]), count)

    def nearest_regions(
        self, codebook: Codebook, descriptors: Sequence[np.ndarray], count: int, without: Sequence[np.ndarray | None]
    ) -> list[tuple[np.ndarray, ...]]:
        """For each image's descriptors: similarities, rows and frames. Each goes only to the shards of its lists."""
        queries, sizes = np.concatenate(descriptors), list(map(len, descriptors))
        lists, spans = codebook.nearest_lists(queries), _spans(sizes, without)
        owners = np.searchsorted(list_bounds(self.bounds, self.bounds[-1], len(codebook.centroids)), lists, "right") - 1
        calls: list[Call] = []
        asked = []
        for shard in np.unique(owners[lists >= 0]).tolist():
            asked.append(own := np.flatnonzero((owners == shard).any(axis=1)))
            shares = ((own[(own >= span.start) & (own < span.stop)], rows) for span, rows in spans)
            questions = [((queries[share], lists[share]), rows) for share, rows in shares if len(share)]
            calls.append((shard, "nearest_regions", (questions, count)))
        found = _merge_shares(len(queries), count, asked, self.ask(calls))
        return list(zip(*(np.split(column, np.cumsum(sizes)[:-1]) for column in found), strict=True))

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

    def _fetch(self, method: str, rows: Iterable[int], *more: Any) -> list[tuple[list[int], Any]]:
        wanted = np.unique(np.fromiter(rows, np.int64))
        split = enumerate(np.split(wanted, np.searchsorted(wanted, self.bounds[1:-1])))
        calls: list[Call] = [(shard, method, (own, *more)) for shard, own in split if len(own)]
        return [(call[2][0].tolist(), answer) for call, answer in zip(calls, self.ask(calls), strict=True)]


def _spans(sizes: Sequence[int], without: Sequence[np.ndarray | None]) -> list[tuple[slice, np.ndarray | None]]:
    """Consecutive queries that pass over the same rows. Each of `without` is for `sizes` queries."""
    spans: list[tuple[slice, np.ndarray | None]] = []
    for end, size, rows in zip(accumulate(sizes), sizes, without, strict=True):
        start = spans.pop()[0].start if spans and rows is None and spans[-1][1] is None else end - size
        spans.append((slice(start, end), rows))
    return spans or [(slice(0, 0), None)]


def _merge_shares(queries: int, count: int, asked: list[np.ndarray], answers: list[Any]) -> tuple[np.ndarray, ...]:
    """The best for each query, where each answer is for the queries in `asked` alone."""
    if len(answers) == 1:
        return answers[0]
    shape = queries, count
    best: Any = np.full(shape, -np.inf, np.float32), np.full(shape, -1, np.int32), np.zeros((*shape, 6), np.float16)
    for own, answer in zip(asked, answers, strict=True):
        for column, merged in zip(best, merge([tuple(each[own] for each in best), answer], count), strict=True):
            column[own] = merged
    return best

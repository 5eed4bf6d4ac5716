"""How keypoint descriptors are filed: each in one inverted list, as 4 bits for each dimension.

Lists are numbered by group, so a descriptor's lists are found in two steps, and neighbouring lists share a shard.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import faiss
import numpy as np
from numba import njit

from memscan.embedding.head import normalize

PROBES = 6  # lists searched for each descriptor
LEVELS = 16  # of a dimension
_ROWS_PER_LIST = 1.25  # about 800 keypoints
_SAMPLE_PER_LIST, _KEYPOINTS_PER_ROW = 20, 500  # at least
_GROUPS_OPENED = 6
_LEVEL_SAMPLE = 8192


@dataclass(frozen=True)
class Codebook:
    """Plain arrays, so that a stored index doesn't depend on the version of FAISS."""

    centroids: np.ndarray  # lists × D
    groups: np.ndarray  # groups × D
    group_starts: np.ndarray  # the first list of each group, then the number of lists
    levels: np.ndarray  # D × LEVELS, ascending

    @classmethod
    def stored(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(*(arrays[field.name] for field in fields(cls)))

    def nearest_lists(self, descriptors: np.ndarray, count: int = PROBES) -> np.ndarray:
        """N×count, nearest first, and -1 where there are too few."""
        return _nearest_lists(
            np.ascontiguousarray(descriptors, np.float32), self.groups, self.centroids, self.group_starts, count
        )

    def encode(self, descriptors: np.ndarray) -> np.ndarray:
        """N×D/2 bytes, with the even dimensions in the low bits, as FAISS packs them."""
        codes = np.zeros(descriptors.shape, np.uint8)
        for midpoints in ((self.levels[:, 1:] + self.levels[:, :-1]) / 2).T:
            codes += descriptors > np.ascontiguousarray(midpoints)
        return codes[:, ::2] | codes[:, 1::2] << 4


def sampled_rows(reference_rows: int) -> int:
    """How many of the reference's planes give enough keypoints to train its lists."""
    return int(_wanted_lists(reference_rows) * _SAMPLE_PER_LIST / _KEYPOINTS_PER_ROW) + 1


def train_codebook(sample: np.ndarray, reference_rows: int) -> Codebook:
    """The lists grow in number with the reference, so that each stays as short and a search costs the same."""
    filler = normalize(np.random.default_rng(0).standard_normal((256, sample.shape[1]), np.float32))
    sample = np.concatenate([sample, filler])  # so that even a reference without keypoints trains
    lists = min(_wanted_lists(reference_rows), len(sample) / _SAMPLE_PER_LIST)
    groups = _centroids(sample, int(min((_GROUPS_OPENED * lists) ** 0.5 / 2, lists)))
    owners = faiss.knn(sample, groups, 1)[1][:, 0]
    kept, sizes = np.unique(owners, return_counts=True)
    members = np.split(sample[np.argsort(owners, kind="stable")], np.cumsum(sizes)[:-1])
    centroids = [_centroids(own, max(round(lists * len(own) / len(sample)), 1)) for own in members]
    spread = np.ascontiguousarray(sample[:: 1 + len(sample) // _LEVEL_SAMPLE].T)
    levels = np.stack([np.sort(_centroids(values[:, None], LEVELS)[:, 0]) for values in spread])
    return Codebook(np.concatenate(centroids), groups[kept], np.cumsum([0, *map(len, centroids)]), levels)


def _wanted_lists(reference_rows: int) -> float:
    return max(24 * reference_rows**0.5, reference_rows / _ROWS_PER_LIST)


def _centroids(points: np.ndarray, count: int) -> np.ndarray:
    clusters = faiss.Kmeans(points.shape[1], count, niter=12, min_points_per_centroid=1)
    clusters.train(points)
    return clusters.centroids


@njit(cache=True, nogil=True, fastmath=True)
def _nearest_lists(
    descriptors: np.ndarray, groups: np.ndarray, centroids: np.ndarray, starts: np.ndarray, count: int
) -> np.ndarray:
    """FAISS's quantizers take a third longer or more to pick so few from tables so short."""
    lists, distances = np.full((len(descriptors), count), -1, np.int64), np.empty(count, np.float32)
    opened, group_distances = np.empty(_GROUPS_OPENED, np.int64), np.empty(_GROUPS_OPENED, np.float32)
    for number in range(len(descriptors)):
        point, own = descriptors[number], lists[number]
        opened[:], group_distances[:], distances[:] = -1, 1e9, 1e9
        _keep_nearest(point, groups, 0, len(groups), group_distances, opened)
        for group in opened:
            if group >= 0:
                _keep_nearest(point, centroids, starts[group], starts[group + 1], distances, own)
    return lists


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _keep_nearest(
    point: np.ndarray, centroids: np.ndarray, first: int, end: int, distances: np.ndarray, numbers: np.ndarray
) -> None:
    """Sort the centroids from `first` to `end` into the nearest so far."""
    for number in range(np.uint64(first), np.uint64(end)):
        distance = np.float32(0)
        for d in range(len(point)):
            distance += (point[d] - centroids[number, d]) * (point[d] - centroids[number, d])
        if distance < distances[-1]:
            place = len(distances) - 1
            while place and distances[place - 1] > distance:
                distances[place], numbers[place] = distances[place - 1], numbers[place - 1]
                place -= 1
            distances[place], numbers[place] = distance, number

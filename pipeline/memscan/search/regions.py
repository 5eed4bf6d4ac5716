"""Nearest keypoint descriptors, in an inverted file of 4-bit codes.

All shards share one codebook, so they probe the same lists and their merged answer is that of a single index.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import faiss
import numpy as np

from memscan.embedding.head import normalize

SLOTS = 1024  # ids set aside for each reference row: id = row * SLOTS + keypoint
_PROBES = 6
_ROWS_PER_LIST = 1.25  # about 800 keypoints
_GROUPED_FROM = 2048  # lists; choosing among more costs less in two steps, a group first


@dataclass(frozen=True)
class Codebook:
    """Plain arrays, so that a stored index doesn't depend on the version of FAISS."""

    centroids: np.ndarray  # lists × D
    groups: np.ndarray  # centroids of those, if they are many
    levels: np.ndarray  # D × 16

    @classmethod
    def stored(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["centroids"], arrays["groups"], arrays["levels"])

    def empty_index(self) -> faiss.IndexIVFPQ:
        lists, dimensions = self.centroids.shape
        quantizer: faiss.Index = faiss.IndexFlatL2(dimensions)
        if len(self.groups):
            quantizer.add(self.groups)
            quantizer = faiss.IndexIVFFlat(quantizer, dimensions, len(self.groups))
            quantizer.nprobe = _PROBES
        quantizer.add(self.centroids)
        index = faiss.IndexIVFPQ(quantizer, dimensions, lists, dimensions, 4)
        index.by_residual, index.is_trained = False, True
        faiss.copy_array_to_vector(self.levels.ravel(), index.pq.centroids)
        return index

    def encode(self, descriptors: np.ndarray) -> np.ndarray:
        """Uint8 rows of list number and code."""
        return self.empty_index().sa_encode(descriptors)


def train_codebook(sample: np.ndarray, reference_rows: int) -> Codebook:
    """The number of lists balances choosing them against scanning them."""
    filler = normalize(np.random.default_rng(0).standard_normal((256, sample.shape[1]), np.float32))
    sample = np.concatenate([sample, filler])  # so that even a reference without keypoints trains
    lists = int(min(max(24 * reference_rows**0.5, reference_rows / _ROWS_PER_LIST), len(sample) / 20))
    centroids = _centroids(sample, lists)
    groups = _centroids(centroids, int(lists**0.5)) if lists >= _GROUPED_FROM else centroids[:0]
    quantizer = faiss.ProductQuantizer(sample.shape[1], sample.shape[1], 4)
    quantizer.cp.min_points_per_centroid, quantizer.cp.niter = 1, 12
    quantizer.train(sample)
    return Codebook(centroids, groups, faiss.vector_to_array(quantizer.centroids).reshape(-1, 16))


def _centroids(points: np.ndarray, count: int) -> np.ndarray:
    clusters = faiss.Kmeans(points.shape[1], count, niter=4, min_points_per_centroid=1, max_points_per_centroid=64)
    clusters.train(points)
    return clusters.centroids


class RegionIndex:
    def __init__(self, codebook: Codebook, rows: int, parts: Iterable[tuple[np.ndarray, ...]]) -> None:
        """Each part is the rows (from 0, ascending), codes and frames of some keypoints."""
        plain = codebook.empty_index()
        self.frames = np.zeros((rows * SLOTS, 6), np.float16)
        for owners, codes, frames in parts:
            ids = owners.astype(np.int64) * SLOTS + np.arange(len(owners)) - np.searchsorted(owners, owners)
            plain.add_sa_codes(codes, ids)
            self.frames[ids] = frames
        self.index = faiss.IndexIVFPQFastScan(plain)
        self.quantizer = plain.referenced_objects  # the new index borrows it
        self.index.orig_invlists = None

    def search(self, descriptors: np.ndarray, count: int, without: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        """N×K similarities (-inf for none), rows (-1 for none) and frames. `without` holds rows to pass over."""
        parameters = faiss.SearchParametersIVF(nprobe=_PROBES)
        if without is not None:
            bits = np.zeros((len(self.frames) // SLOTS, SLOTS // 8), np.uint8)
            bits[without] = 255
            listed = faiss.IDSelectorBitmap(bits.ravel())
            others = faiss.IDSelectorNot(listed)
            parameters.sel = others
        distances, ids = self.index.search(descriptors, count, params=parameters)
        return np.where(ids < 0, -np.inf, 1 - distances / 2), ids // SLOTS, self.frames[ids]

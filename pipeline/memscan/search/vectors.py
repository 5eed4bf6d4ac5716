"""Nearest image vectors by cosine: exact, or approximate once a reference is large, and on a GPU when asked."""

import functools
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import faiss
import numpy as np

from memscan.core.errors import InputError, MemscanError

APPROXIMATE_FROM = 80_000  # vectors in the whole reference; below it, exact search costs less than embedding
MAX_RESULTS = 2048  # for one query: FAISS's limit on a GPU
GPU_SCRATCH_BYTES = 3 * 2**29  # the most that FAISS sets aside on a GPU, besides the vectors
_MIN_TRAINABLE = 8_000  # vectors in one shard
GPU_LOCK = threading.Lock()  # indexes that share GPU resources must not be used from two threads at once

faiss.cvar.distance_compute_blas_threshold = 4096  # values in a batch of queries. The default is above most of ours

Found = tuple[np.ndarray, np.ndarray]  # N×K similarities, best first, and ids. Where there are too few: -inf and -1
Compress = Callable[[np.ndarray], tuple[faiss.Index, float]]  # an index of codes, and its results to rescore for one


class VectorIndex:
    def __init__(self, vectors: np.ndarray, compress: Compress | None = None, device: str = "cpu") -> None:
        """With `compress`, a CPU searches short codes, and scores only their best few by the vectors themselves."""
        self.exact = faiss.IndexFlatIP(vectors.shape[1])
        self.exact.add(_finite(vectors))
        self.fast: faiss.Index = self.exact
        self.lock: AbstractContextManager = nullcontext()
        if device == "cuda":
            self.fast, self.lock = on_gpu(self.exact), GPU_LOCK
        elif compress and len(vectors) >= _MIN_TRAINABLE:
            self.coarse, rescored = compress(_finite(vectors))
            self.fast = faiss.IndexRefine(self.coarse, self.exact)
            self.fast.k_factor = rescored

    def search(self, queries: np.ndarray, count: int) -> Found:
        with self.lock:
            return _padded(*self.fast.search(_finite(queries), count))

    def search_exactly(self, queries: np.ndarray, count: int, without: np.ndarray | None = None) -> Found:
        """`without` holds ids to pass over."""
        parameters = None
        if without is not None:
            listed = faiss.IDSelectorBatch(without)
            others = faiss.IDSelectorNot(listed)
            parameters = faiss.SearchParameters(sel=others)
        return _padded(*self.exact.search(_finite(queries), count, params=parameters))


def merge(answers: list[tuple[np.ndarray, ...]], count: int) -> tuple[np.ndarray, ...]:
    """The best of several shards' answers. Each starts with similarities and global ids; ties go to the lower id."""
    columns = [np.concatenate(column, axis=1) for column in zip(*answers, strict=True)]
    if len(answers) == 1:
        return tuple(columns)
    order = np.lexsort((columns[1], -columns[0]), axis=1)[:, :count]
    return tuple(column[np.arange(len(order))[:, None], order] for column in columns)


def on_gpu(index: faiss.Index) -> faiss.Index:
    """A copy, to be searched under GPU_LOCK."""
    with GPU_LOCK:
        return faiss.index_cpu_to_gpu(_gpu_resources(), 0, index)


@functools.cache
def _gpu_resources() -> "faiss.StandardGpuResources":
    """One for all the indexes of a process, since each takes GPU_SCRATCH_BYTES."""
    if not faiss.get_num_gpus():
        raise InputError("a GPU was asked for, but FAISS can't use one: install faiss-gpu or set device = 'cpu'")
    return faiss.StandardGpuResources()


def invert(vectors: np.ndarray) -> tuple[faiss.Index, float]:
    """An inverted file, which looks at a few of the codes."""
    lists = int(2 * len(vectors) ** 0.5)
    index = _coded(vectors, f"IVF{lists},")
    index.cp.niter, index.cp.min_points_per_centroid, index.cp.max_points_per_centroid = 5, 1, 48
    index.nprobe = max(32, lists // 20)
    return _filled(index, vectors), 1


def scan_codes(vectors: np.ndarray) -> tuple[faiss.Index, float]:
    """Every code is looked at, and enough are rescored to make the result all but exact."""
    return _filled(_coded(vectors, ""), vectors), 6


def _coded(vectors: np.ndarray, prefix: str) -> faiss.Index:
    dimensions = vectors.shape[1]
    codes = dimensions // 2 if dimensions % 2 == 0 else dimensions
    index = faiss.index_factory(dimensions, f"{prefix}PQ{codes}x4fs", faiss.METRIC_INNER_PRODUCT)
    index.pq.cp.niter, index.pq.cp.max_points_per_centroid = 8, 64
    return index


def _filled(index: faiss.Index, vectors: np.ndarray) -> faiss.Index:
    index.train(vectors)
    index.add(vectors)
    return index


def _finite(vectors: np.ndarray) -> np.ndarray:
    """FAISS answers a NaN with no neighbours, which would read as clean."""
    if not np.isfinite(vectors).all():
        raise MemscanError("a vector to be searched is not finite")
    return np.ascontiguousarray(vectors, dtype=np.float32)


def _padded(similarities: np.ndarray, ids: np.ndarray) -> Found:
    return np.where(ids < 0, -np.inf, similarities), ids

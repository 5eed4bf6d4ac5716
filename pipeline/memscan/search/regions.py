"""Nearest keypoint descriptors, in some of the inverted lists of a codebook."""

from collections.abc import Iterable
from typing import NamedTuple

import faiss
import numpy as np

from memscan.search.codebook import Codebook
from memscan.search.vectors import GPU_LOCK, on_gpu

_QUERIES_AT_ONCE = 4096  # their look-up tables then stay in the processor's cache
_QUERIES_FOR_A_PASS = 4  # over a list, in FAISS's fast scan


class StoredKeypoints(NamedTuple):
    rows: np.ndarray  # of the reference, ascending
    lists: np.ndarray
    codes: np.ndarray
    frames: np.ndarray


class RegionIndex:
    """The lists from `first` to `end`, with the keypoints of every reference row that fall in them."""

    def __init__(
        self, codebook: Codebook, first: int, end: int, parts: Iterable[StoredKeypoints], device: str = "cpu"
    ) -> None:
        self.first, self.end, dimensions = first, end, len(codebook.levels)
        # The caller chooses the lists. One more, which stays empty, stands for all those of other shards.
        self.quantizer = faiss.IndexFlatL2(dimensions)
        self.quantizer.add(np.zeros((end - first + 1, dimensions), np.float32))
        plain = faiss.IndexIVFPQ(self.quantizer, dimensions, self.quantizer.ntotal, dimensions, 4)
        plain.by_residual, plain.is_trained = False, True
        faiss.copy_array_to_vector(codebook.levels.ravel(), plain.pq.centroids)
        for_gpu = self._scalar_index(codebook) if device == "cuda" else None

        rows, frames = [], []
        for part in parts:
            own = StoredKeypoints(*(column[(part.lists >= first) & (part.lists < end)] for column in part))
            numbers = (own.lists - first).astype("<u4")[:, None].view(np.uint8)[:, : plain.coarse_code_size()]
            plain.add_sa_codes(np.hstack([numbers, own.codes]))
            if for_gpu:
                for_gpu.add_sa_codes(np.hstack([numbers, for_gpu.sq.compute_codes(plain.pq.decode(own.codes))]))
            rows.append(own.rows)
            frames.append(own.frames)
        # FAISS gives the id -1 for no match, which picks these last ones.
        self.rows = np.concatenate([*rows, [-1]], dtype=np.int32)
        self.frames = np.concatenate([*frames, np.zeros((1, frames[0].shape[1]), frames[0].dtype)])
        del rows, frames
        self.index = faiss.IndexIVFPQFastScan(plain)
        self.index.orig_invlists, self.index.qbs2 = None, _QUERIES_FOR_A_PASS
        self.gpu_index = on_gpu(for_gpu) if for_gpu else None

    def search(
        self, descriptors: np.ndarray, lists: np.ndarray, count: int, without: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        """N×K similarities (-inf for none), rows (-1 for none) and frames. `without` holds rows to pass over."""
        own = np.where((lists >= self.first) & (lists < self.end), lists, self.end) - self.first
        parameters = faiss.SearchParametersIVF(nprobe=lists.shape[1])
        if without is not None:
            passed = np.zeros(len(self.rows), bool)
            for start, end in np.searchsorted(self.rows[:-1], (without[:, None] + (0, 1)).astype(np.int32)):
                passed[start:end] = True
            bits = np.packbits(passed, bitorder="little")
            listed = faiss.IDSelectorBitmap(bits)
            others = faiss.IDSelectorNot(listed)
            parameters.sel = others
        if self.gpu_index and without is None:  # a GPU can't pass over rows
            with GPU_LOCK:
                distances, ids = _search_lists(self.gpu_index, descriptors, own, count, parameters)
        else:
            distances, ids = _search_lists(self.index, descriptors, own, count, parameters)
        return np.where(ids < 0, -np.inf, 1 - distances / 2), self.rows[ids], np.take(self.frames, ids, axis=0)

    def _scalar_index(self, codebook: Codebook) -> faiss.IndexIVFScalarQuantizer:
        """For the same values at a byte each, since faiss-gpu has no fast scan."""
        shape = len(codebook.levels), self.quantizer.ntotal
        index = faiss.IndexIVFScalarQuantizer(
            self.quantizer, *shape, faiss.ScalarQuantizer.QT_8bit, faiss.METRIC_L2, False
        )
        index.sq.train(np.ascontiguousarray(codebook.levels.T))
        index.is_trained = True
        return index


def _search_lists(
    index: faiss.Index, queries: np.ndarray, lists: np.ndarray, count: int, parameters: faiss.SearchParametersIVF
) -> tuple[np.ndarray, np.ndarray]:
    """`search_preassigned` in Python takes no parameters, so this calls the method beneath it."""
    distances, ids = np.empty((len(lists), count), np.float32), np.empty((len(lists), count), np.int64)
    arrays = np.ascontiguousarray(queries, np.float32), lists, np.zeros(lists.shape, np.float32), distances, ids
    for start in range(0, len(lists), _QUERIES_AT_ONCE):
        own, *others = (faiss.swig_ptr(each[start:]) for each in arrays)
        index.search_preassigned_c(min(len(lists) - start, _QUERIES_AT_ONCE), own, count, *others, False, parameters)
    return distances, ids

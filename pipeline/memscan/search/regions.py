"""Nearest keypoint descriptors, in some of the inverted lists of a codebook."""

from collections.abc import Iterable
from typing import NamedTuple

import faiss
import numpy as np

from memscan.search.codebook import Codebook

_QUERIES_AT_ONCE = 4096  # their look-up tables then stay in the processor's cache


class StoredKeypoints(NamedTuple):
    rows: np.ndarray  # of the reference, ascending
    lists: np.ndarray
    codes: np.ndarray
    frames: np.ndarray


class RegionIndex:
    """The lists from `first` to `end`, with the keypoints of every reference row that fall in them."""

    def __init__(self, codebook: Codebook, first: int, end: int, parts: Iterable[StoredKeypoints]) -> None:
        kept = [[column[(part.lists >= first) & (part.lists < end)] for column in part] for part in parts]
        self.rows, lists, codes, frames = map(np.concatenate, zip(*kept, strict=True))
        self.first, self.end = first, end
        # FAISS gives the id -1 for no match, which picks this last row.
        self.frames = np.concatenate([frames, np.zeros((1, frames.shape[1]), frames.dtype)])
        self.rows = np.append(self.rows, -1).astype(np.int32)

        dimensions = len(codebook.levels)
        self.quantizer = faiss.IndexFlatL2(dimensions)  # empty: the caller chooses the lists
        plain = faiss.IndexIVFPQ(self.quantizer, dimensions, max(end - first, 1), dimensions, 4)
        plain.by_residual, plain.is_trained = False, True
        faiss.copy_array_to_vector(codebook.levels.ravel(), plain.pq.centroids)
        numbers = (lists - first).astype("<u4")[:, None].view(np.uint8)[:, : plain.coarse_code_size()]
        plain.add_sa_codes(np.hstack([numbers, codes]))
        self.index = faiss.IndexIVFPQFastScan(plain)
        self.index.orig_invlists, self.index.qbs2 = None, 4  # queries that share a pass over a list

    def search(
        self, descriptors: np.ndarray, lists: np.ndarray, count: int, without: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        """N×K similarities (-inf for none), rows (-1 for none) and frames. `without` holds rows to pass over."""
        own = np.where((lists >= self.first) & (lists < self.end), lists - self.first, -1)
        parameters = faiss.SearchParametersIVF(nprobe=lists.shape[1])
        if without is not None:
            passed = np.zeros(len(self.rows), bool)
            for start, end in np.searchsorted(self.rows[:-1], (without[:, None] + (0, 1)).astype(np.int32)):
                passed[start:end] = True
            bits = np.packbits(passed, bitorder="little")
            listed = faiss.IDSelectorBitmap(bits)
            others = faiss.IDSelectorNot(listed)
            parameters.sel = others
        distances, ids = np.empty((len(own), count), np.float32), np.empty((len(own), count), np.int64)
        queries, unused = np.ascontiguousarray(descriptors, np.float32), np.zeros(own.shape, np.float32)
        for start in range(0, len(own), _QUERIES_AT_ONCE):
            # The Python wrapper takes no parameters, so this calls the method beneath it.
            x, *arrays = (faiss.swig_ptr(each[start:]) for each in (queries, own, unused, distances, ids))
            self.index.search_preassigned_c(
                min(len(own) - start, _QUERIES_AT_ONCE), x, count, *arrays, False, parameters
            )
        return np.where(ids < 0, -np.inf, 1 - distances / 2), self.rows[ids], np.take(self.frames, ids, axis=0)

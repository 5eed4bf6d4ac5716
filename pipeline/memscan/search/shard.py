"""One shard of the real images: its pixels and FAISS indexes, each loaded from the stored parts on first use."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from memscan.embedding.shape import BANDS
from memscan.search.regions import Codebook, RegionIndex
from memscan.search.vectors import APPROXIMATE_FROM, Found, VectorIndex
from memscan.similarity.planes import AREA, Plane
from memscan.similarity.pyramid import PYRAMID_BYTES, pack_pyramid

FLIPS = 4  # an image vector's id is row * FLIPS + flip
BYTES_PER_ROW = 115_000  # in memory: pixels, pyramid, vectors and keypoints

# The vector indexes, besides one for each band of shape. A vector's id in all but IMAGE is its row.
IMAGE = "image"
PERSON = "person"  # the bands joined, of one row for each person


class StoredRows(Protocol):
    """Where a shard gets its rows: reference.layout.Layout."""

    @property
    def rows(self) -> int: ...
    def planes(self, first: int, end: int) -> Iterator[Plane]: ...
    def vectors(self, name: str, first: int, end: int) -> np.ndarray: ...
    def keypoints(self, first: int, end: int) -> Iterator[tuple[np.ndarray, ...]]: ...
    def codebook(self) -> Codebook: ...
    def representatives(self) -> np.ndarray: ...


def approximate(stored: StoredRows) -> bool:
    return stored.rows * FLIPS >= APPROXIMATE_FROM


class Shard:
    """Rows `first` to `end`. It takes and gives global row numbers, and may be called from several threads."""

    def __init__(self, stored: StoredRows, first: int, end: int, device: str = "cpu") -> None:
        self.stored, self.first, self.end, self.device = stored, first, end, device
        self._loaded: dict[str, Any] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def images(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {name: array[rows - self.first] for name, array in self._once("images", self._load_images).items()}

    def vectors(self, rows: np.ndarray, name: str) -> np.ndarray:
        """N×4×D from IMAGE, and N×D from a band."""
        index, ids = self._index(name)
        return index.exact.reconstruct_batch(np.flatnonzero(np.isin(self._row_of(ids, name), rows))).reshape(
            (len(rows), FLIPS, -1) if name == IMAGE else (len(rows), -1)
        )

    def nearest(self, name: str, queries: np.ndarray, count: int, without: np.ndarray | None, exact: bool) -> Found:
        index, ids = self._index(name)
        if without is not None:
            passed = np.flatnonzero(np.isin(self._row_of(ids, name), without))
            similarities, found = index.search_exactly(queries, count, passed)
        else:
            similarities, found = (index.search_exactly if exact else index.search)(queries, count)
        return similarities, np.append(ids, -1)[found]

    def nearest_regions(self, queries: np.ndarray, count: int, without: np.ndarray | None) -> tuple[np.ndarray, ...]:
        index: RegionIndex = self._once("regions", self._load_regions)
        own = None if without is None else without[(without >= self.first) & (without < self.end)] - self.first
        similarities, rows, frames = index.search(queries, count, own)
        return similarities, np.where(rows < 0, -1, rows + self.first), frames

    def _row_of(self, ids: np.ndarray, name: str) -> np.ndarray:
        return ids // FLIPS if name == IMAGE else ids

    def _index(self, name: str) -> tuple[VectorIndex, np.ndarray]:
        """A vector index, and the global id of each of its vectors."""

        def load() -> tuple[VectorIndex, np.ndarray]:
            if name == PERSON:
                ids = np.intersect1d(self.stored.representatives(), np.arange(self.first, self.end))
                bands = [self.stored.vectors(band, self.first, self.end)[ids - self.first] for band in BANDS]
                return VectorIndex(np.hstack(bands), False, self.device), ids
            vectors = self.stored.vectors(name, self.first, self.end)
            # Shape is searched exactly: a close stranger that the search missed would make a match stand out.
            each, rough = (FLIPS, approximate(self.stored)) if name == IMAGE else (1, False)
            index = VectorIndex(vectors.reshape(-1, vectors.shape[-1]), rough, self.device)
            return index, np.arange(self.first * each, self.end * each)

        return self._once(name, load)

    def _once(self, name: str, load: Callable[[], Any]) -> Any:
        with self._locks[name]:
            if name not in self._loaded:
                self._loaded[name] = load()
            return self._loaded[name]

    def _load_images(self) -> dict[str, np.ndarray]:
        count = self.end - self.first
        pixels, pyramids = np.zeros((count, AREA), np.uint8), np.empty((count, PYRAMID_BYTES), np.int8)
        shapes = np.empty((count, 4), np.int64)
        for row, plane in enumerate(self.stored.planes(self.first, self.end)):
            pixels[row, : plane.pixels.size] = plane.pixels.ravel()
            shapes[row], pyramids[row] = (*plane.pixels.shape, *plane.source_shape), pack_pyramid(plane.pixels)
        return {"pixels": pixels, "shapes": shapes, "pyramids": pyramids}

    def _load_regions(self) -> RegionIndex:
        return RegionIndex(self.stored.codebook(), self.end - self.first, self.stored.keypoints(self.first, self.end))

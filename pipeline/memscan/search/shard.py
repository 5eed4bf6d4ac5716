"""One shard of the real images: its pixels and FAISS indexes, each loaded from the stored parts on first use."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from memscan.embedding.shape import BANDS
from memscan.search.codebook import Codebook
from memscan.search.regions import RegionIndex, StoredKeypoints
from memscan.search.vectors import APPROXIMATE_FROM, VectorIndex, invert, scan_codes
from memscan.similarity.planes import AREA, Plane
from memscan.similarity.pyramid import PYRAMID_BYTES, pack_pyramid

FLIPS = 4  # an image vector's id is row * FLIPS + flip
BYTES_PER_ROW = 115_000  # in memory: pixels, pyramid, vectors and keypoints

# Some queries, and the reference rows that their search passes over, if any.
Questions = Sequence[tuple[Any, np.ndarray | None]]

# The vector indexes, besides one for each band of shape. A vector's id in all but IMAGE is its row.
IMAGE = "image"
PERSON = "person"  # the bands joined, of one row for each person


class StoredRows(Protocol):
    """Where a shard gets its rows: reference.layout.Layout."""

    @property
    def rows(self) -> int: ...
    def planes(self, first: int, end: int) -> Iterator[Plane]: ...
    def vectors(self, name: str, first: int, end: int) -> np.ndarray: ...
    def keypoints(self) -> Iterator[StoredKeypoints]: ...
    def codebook(self) -> Codebook: ...
    def representatives(self) -> np.ndarray: ...


def approximate(stored: StoredRows) -> bool:
    return stored.rows * FLIPS >= APPROXIMATE_FROM


def list_bounds(row_bounds: Any, rows: int, lists: int) -> np.ndarray:
    """A shard holds the same share of the keypoints' inverted lists as of the rows."""
    return np.asarray(row_bounds, np.int64) * lists // rows


class Shard:
    """Rows `first` to `end`, and a share of the inverted lists of all rows' keypoints.

    It takes and gives global row numbers, and may be called from several threads.
    """

    def __init__(self, stored: StoredRows, first: int, end: int, device: str = "cpu") -> None:
        self.stored, self.first, self.end, self.device = stored, first, end, device
        self._loaded: dict[str, Any] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def images(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {name: array[rows - self.first] for name, array in self._once("images", self._load_images).items()}

    def vectors(self, rows: np.ndarray, name: str) -> np.ndarray:
        """N×4×D from IMAGE, and N×D from a band."""
        vectors = self._index(name)[0].exact.reconstruct_batch(self._places(rows, name))
        return vectors.reshape(len(rows), FLIPS, -1) if name == IMAGE else vectors

    def nearest(self, name: str, questions: Questions, count: int, exact: bool) -> tuple[np.ndarray, ...]:
        """Similarities and ids for the vectors of each question in turn."""
        index, ids = self._index(name)
        similarities, found = _joined(
            index.search(vectors, count)
            if without is None and not exact
            else index.search_exactly(vectors, count, None if without is None else self._places(without, name))
            for vectors, without in questions
        )
        return similarities, np.append(ids, -1)[found]

    def nearest_regions(self, questions: Questions, count: int) -> tuple[np.ndarray, ...]:
        """Similarities, rows and frames for each question in turn, which has descriptors and their lists."""
        index: RegionIndex = self._once("regions", self._load_regions)
        return _joined(index.search(queries, lists, count, without) for (queries, lists), without in questions)

    def _places(self, rows: np.ndarray, name: str) -> np.ndarray:
        """Where those of the rows that this shard holds lie in IMAGE or in a band's index."""
        own = rows[(rows >= self.first) & (rows < self.end)] - self.first
        return (own[:, None] * FLIPS + np.arange(FLIPS)).ravel() if name == IMAGE else own

    def _index(self, name: str) -> tuple[VectorIndex, np.ndarray]:
        """A vector index, and the global id of each of its vectors."""

        def load() -> tuple[VectorIndex, np.ndarray]:
            large = approximate(self.stored)
            if name == PERSON:
                ids = np.intersect1d(self.stored.representatives(), np.arange(self.first, self.end))
                bands = [self.stored.vectors(band, self.first, self.end)[ids - self.first] for band in BANDS]
                return VectorIndex(np.hstack(bands), scan_codes if large else None, self.device), ids
            vectors = self.stored.vectors(name, self.first, self.end)
            # Shape is compared with every row: a close stranger that the search missed would make a match stand out.
            each, compress = (FLIPS, invert) if name == IMAGE else (1, scan_codes)
            index = VectorIndex(vectors.reshape(-1, vectors.shape[-1]), compress if large else None, self.device)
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
        shapes = np.empty((count, 6), np.int64)
        for row, plane in enumerate(self.stored.planes(self.first, self.end)):
            pixels[row, : plane.pixels.size] = plane.pixels.ravel()
            shapes[row], pyramids[row] = plane.geometry, pack_pyramid(plane.pixels)
        return {"pixels": pixels, "shapes": shapes, "pyramids": pyramids}

    def _load_regions(self) -> RegionIndex:
        codebook = self.stored.codebook()
        first, end = list_bounds((self.first, self.end), self.stored.rows, len(codebook.centroids)).tolist()
        return RegionIndex(codebook, first, end, self.stored.keypoints(), self.device)


def _joined(answers: Iterable[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    return tuple(map(np.concatenate, zip(*answers, strict=True)))

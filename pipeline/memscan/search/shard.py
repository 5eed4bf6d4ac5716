"""One shard of the reference: its pixels and its two FAISS indexes, loaded from the stored parts on first use."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from memscan.reference.layout import DESCRIPTORS, HEADS, PLANES, Layout
from memscan.reference.parts import unpack_planes
from memscan.search.regions import Codebook, RegionIndex
from memscan.search.vectors import APPROXIMATE_FROM, Found, VectorIndex
from memscan.similarity.planes import AREA
from memscan.similarity.pyramid import PYRAMID_BYTES, pack_pyramid

FLIPS = 4  # a vector's id is row * FLIPS + flip
BYTES_PER_ROW = 110_000  # in memory: pixels, pyramid, vectors and keypoints


def approximate(layout: Layout) -> bool:
    return layout.rows * FLIPS >= APPROXIMATE_FROM


class Shard:
    """Rows `first` to `end`. It takes and gives global row numbers, and may be called from several threads."""

    def __init__(self, layout: Layout, first: int, end: int, device: str = "cpu") -> None:
        self.layout, self.first, self.end, self.device = layout, first, end, device
        self._loaded: dict[str, Any] = {}
        self._locks = {name: threading.Lock() for name in ("_load_images", "_load_vectors", "_load_regions")}

    def images(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {name: array[rows - self.first] for name, array in self._once(self._load_images).items()}

    def vectors(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        ids = ((rows - self.first)[:, None] * FLIPS + np.arange(FLIPS)).ravel()
        return {"vectors": self._once(self._load_vectors).exact.reconstruct_batch(ids).reshape(len(rows), FLIPS, -1)}

    def nearest(self, queries: np.ndarray, count: int, without: np.ndarray | None, exact: bool) -> Found:
        index: VectorIndex = self._once(self._load_vectors)
        if without is not None:
            passed = (self._own(without)[:, None] * FLIPS + np.arange(FLIPS)).ravel()
            similarities, ids = index.search_exactly(queries, count, passed)
        else:
            similarities, ids = (index.search_exactly if exact else index.search)(queries, count)
        return similarities, np.where(ids < 0, -1, ids + self.first * FLIPS)

    def nearest_regions(self, queries: np.ndarray, count: int, without: np.ndarray | None) -> tuple[np.ndarray, ...]:
        index: RegionIndex = self._once(self._load_regions)
        similarities, rows, frames = index.search(queries, count, None if without is None else self._own(without))
        return similarities, np.where(rows < 0, -1, rows + self.first), frames

    def _own(self, rows: np.ndarray) -> np.ndarray:
        return rows[(rows >= self.first) & (rows < self.end)] - self.first

    def _once(self, load: Callable[[], Any]) -> Any:
        with self._locks[load.__name__]:
            if load.__name__ not in self._loaded:
                self._loaded[load.__name__] = load()
            return self._loaded[load.__name__]

    def _load_images(self) -> dict[str, np.ndarray]:
        count, filled = self.end - self.first, 0
        pixels, pyramids = np.empty((count, AREA), np.uint8), np.empty((count, PYRAMID_BYTES), np.int8)
        shapes = np.empty((count, 4), np.int64)
        for arrays, _, span in self.layout.read(PLANES, self.first, self.end):
            part = {name: arrays[name][span] for name in ("pixels", "shapes")}
            into = slice(filled, filled + len(part["shapes"]))
            pixels[into], shapes[into], filled = part["pixels"], part["shapes"], into.stop
            pyramids[into] = [pack_pyramid(plane.pixels) for plane in unpack_planes(part)]
        return {"pixels": pixels, "shapes": shapes, "pyramids": pyramids}

    def _load_vectors(self) -> VectorIndex:
        parts = self.layout.read(DESCRIPTORS, self.first, self.end)
        vectors = np.concatenate([arrays["vectors"][span] for arrays, _, span in parts])
        return VectorIndex(vectors.reshape(-1, vectors.shape[2]), approximate(self.layout), self.device)

    def _load_regions(self) -> RegionIndex:
        def keypoints() -> Iterator[tuple[np.ndarray, ...]]:
            for arrays, start, span in self.layout.read(DESCRIPTORS, self.first, self.end):
                owners = arrays["owners"].astype(np.int64)
                kept = slice(*np.searchsorted(owners, (span.start, span.stop)))
                yield owners[kept] + start - self.first, arrays["codes"][kept], arrays["frames"][kept]

        return RegionIndex(Codebook.stored(self.layout.load(HEADS)), self.end - self.first, keypoints())

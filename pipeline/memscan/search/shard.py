"""One shard of the reference: its pixels and its two FAISS indexes, loaded from the stored parts on first use."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from memscan.errors import InputError
from memscan.search.parts import Arrays, from_bytes, unpack_planes
from memscan.search.regions import Codebook, RegionIndex
from memscan.search.vectors import APPROXIMATE_FROM, Found, VectorIndex
from memscan.similarity.planes import AREA
from memscan.similarity.pyramid import PYRAMID_BYTES, pack_pyramid
from memscan.stores import Location

FLIPS = 4  # a vector's id is row * FLIPS + flip


@dataclass(frozen=True)
class Layout:
    """Where an index's arrays lie."""

    folder: Location
    parts: dict[str, int]  # name -> rows, in row order

    @property
    def rows(self) -> int:
        return sum(self.parts.values())

    @property
    def approximate(self) -> bool:
        return self.rows * FLIPS >= APPROXIMATE_FROM

    def load(self, name: str) -> Arrays:
        try:
            return from_bytes((self.folder / name).read_bytes())
        except FileNotFoundError as error:
            raise InputError(f"the index in {self.folder} is incomplete: it has no {name}") from error

    def read(self, kind: str, first: int, end: int) -> Iterator[tuple[Arrays, int, slice]]:
        """Each part that holds some of these rows, with its own first row and the span of it that is wanted."""
        start = 0
        for name, rows in self.parts.items():
            if start < end and start + rows > first:
                yield self.load(f"{kind}/{name}"), start, slice(max(first - start, 0), min(end - start, rows))
            start += rows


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
        for arrays, _, span in self.layout.read("planes", self.first, self.end):
            part = {name: arrays[name][span] for name in ("pixels", "shapes")}
            into = slice(filled, filled + len(part["shapes"]))
            pixels[into], shapes[into], filled = part["pixels"], part["shapes"], into.stop
            pyramids[into] = [pack_pyramid(plane.pixels) for plane in unpack_planes(part)]
        return {"pixels": pixels, "shapes": shapes, "pyramids": pyramids}

    def _load_vectors(self) -> VectorIndex:
        parts = self.layout.read("descriptors", self.first, self.end)
        vectors = np.concatenate([arrays["vectors"][span] for arrays, _, span in parts])
        return VectorIndex(vectors.reshape(-1, vectors.shape[2]), self.layout.approximate, self.device)

    def _load_regions(self) -> RegionIndex:
        def keypoints() -> Iterator[tuple[np.ndarray, ...]]:
            for arrays, start, span in self.layout.read("descriptors", self.first, self.end):
                owners = arrays["owners"].astype(np.int64)
                kept = slice(*np.searchsorted(owners, (span.start, span.stop)))
                yield owners[kept] + start - self.first, arrays["codes"][kept], arrays["frames"][kept]

        fitted = self.layout.load("fit/heads")
        return RegionIndex(Codebook(fitted["centroids"], fitted["levels"]), self.end - self.first, keypoints())

"""Read the audited images again, and have each comparison drawn."""

import os
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import IO

import cv2
import numpy as np
import polars as pl

from memscan.release.audit import Audit
from memscan.release.units import IN_SERIES
from memscan.review import pictures
from memscan.review.drawing import Comparison, Drawer, Job
from memscan.storage.location import Location
from memscan.stores import open_store, read_images, read_unit
from memscan.stores.items import CUTS
from memscan.stores.series import series_units

_BATCH = 16  # comparisons that go through LayerCAM together
_BATCH_BYTES = 32 * 2**20  # of decoded pixels, so that large images make small batches
_MOST_THREADS = 8
_S3_THREADS = 8  # spare ones, which wait for writes


def draw_evidence(
    audit: Audit, comparisons: list[Comparison], site: Location, layercam: bool, advance: Callable[[], None]
) -> None:
    """Reads each store once. The real images wait in a nameless scratch file while the synthetic ones stream past."""
    if not comparisons:
        return
    by_synthetic = defaultdict(list)
    for comparison in comparisons:
        by_synthetic[comparison.synthetic].append(comparison)
    jobs = (
        (comparison, pixels)
        for image, pixels in _audited_pixels(audit, "synthetic", by_synthetic)
        for comparison in by_synthetic[image]
    )
    threads = min(os.cpu_count() or 1, _MOST_THREADS) + (0 if site.is_local else _S3_THREADS)
    with tempfile.TemporaryFile() as scratch, _no_inner_threads(layercam), ThreadPoolExecutor(threads) as pool:
        references = _References(scratch)
        drawer = Drawer(site, references.get, audit.settings if layercam else None)
        with Location.of(tempfile.gettempdir()).failing("write to"):
            references.load(audit, comparisons)
        waiting: deque[Future[int]] = deque()
        while (batch := _next_batch(jobs)) or waiting:
            if batch:
                waiting.append(pool.submit(drawer.draw, batch))
            if not batch or len(waiting) > threads:
                for _ in range(waiting.popleft().result()):
                    advance()


@contextmanager
def _no_inner_threads(with_torch: bool) -> Iterator[None]:
    """Each core has a batch of its own, and on such small pictures the libraries' threads would mostly spin."""
    with ExitStack() as restore:
        restore.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        if with_torch:
            import torch

            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield


def _next_batch(jobs: Iterator[Job]) -> list[Job]:
    batch, size = [], 0
    for job in jobs:
        batch.append(job)
        size += 0 if job[1] is None else job[1].nbytes
        if len(batch) == _BATCH or size >= _BATCH_BYTES:
            break
    return batch


def _audited_pixels(audit: Audit, side: str, wanted: Iterable[str]) -> Iterator[tuple[str, np.ndarray | None]]:
    """Each wanted image's id and pixels, which are None unless its bytes are the ones that the scan read."""
    table = audit.images if side == "synthetic" else audit.references
    table = table.rename({f"{side}_id": "id"}).with_columns(
        across_files=IN_SERIES & pl.col("part").is_in(CUTS).fill_null(False)
    )
    rows = table.filter(pl.col("id").is_in(list(wanted)))
    if rows.is_empty():
        return
    audited, options = dict(rows["id", "sha256"].rows()), audit.options_of(side)
    store = open_store(getattr(audit.report.sources, side))
    by_file = dict(rows.filter(~pl.col("across_files")).group_by("file", maintain_order=True).agg("id").rows())
    for item in read_images(store, by_file, **options):
        yield item.id, item.pixels if item.sha256 == audited[item.id] else None

    cuts = rows.filter("across_files")
    missing = set(cuts["id"])
    members = table.filter(pl.col("volume").is_in(cuts["volume"].implode())).unique("entry")
    for unit in series_units(members.with_columns(subject="volume", subject_source=pl.lit("file")), 0):
        for item in read_unit(store, unit, **options):
            if item.id in missing and not item.changed:
                missing.remove(item.id)
                yield item.id, item.pixels
    yield from ((image, None) for image in sorted(missing))


class _References:
    """The real images that the comparisons need, in a scratch file that several threads read."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self.scratch = scratch
        self.places: dict[str, tuple[int, int, np.dtype, tuple[int, ...]]] = {}  # length, offset, type and shape

    def load(self, audit: Audit, comparisons: list[Comparison]) -> None:
        compared = {comparison.reference for comparison in comparisons if comparison.reference}
        others = {other for comparison in comparisons for other in comparison.others}
        for image, pixels in _audited_pixels(audit, "reference", compared | others):
            if pixels is not None:
                kept = pixels if image in compared else pictures.plain(pixels)
                self.places[image] = (kept.nbytes, self.scratch.tell(), kept.dtype, kept.shape)
                self.scratch.write(kept.tobytes())
        self.scratch.flush()

    def get(self, image: str) -> np.ndarray | None:
        """None if its file has changed or gone."""
        if image not in self.places:
            return None
        length, offset, dtype, shape = self.places[image]
        return np.frombuffer(os.pread(self.scratch.fileno(), length, offset), dtype).reshape(shape)

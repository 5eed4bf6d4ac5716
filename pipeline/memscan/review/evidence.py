"""Read the findings' images again, and draw what a reviewer needs to see."""

import io
import os
import tempfile
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count
from typing import IO, Any

import numpy as np
import polars as pl

from memscan.core.errors import InputError
from memscan.core.schemas import Category
from memscan.release.audit import Audit
from memscan.review import pictures
from memscan.storage.location import Location
from memscan.stores import open_store, read_images
from memscan.verdict.explain import explain_pair

_BATCH = 16  # findings that go through LayerCAM together
_BATCH_BYTES = 32 * 2**20  # of decoded pixels, so that large images make small batches

Job = tuple[dict[str, Any], np.ndarray | None, "Evidence"]  # a finding, its synthetic pixels, and where results go


@dataclass
class Evidence:
    pictures: dict[str, str] = field(default_factory=dict)  # paths inside the site, by role
    changed: list[str] = field(default_factory=list)  # the sides whose file is no longer the audited one


def gather_evidence(
    audit: Audit,
    findings: list[dict[str, Any]],
    site: Location,
    layercam: bool,
    advance: Callable[[], None],
) -> list[Evidence]:
    """Reads each store once. The real images wait in a nameless scratch file while the synthetic ones stream past."""
    evidence = [Evidence() for _ in findings]
    if not findings:
        return evidence
    by_synthetic = defaultdict(list)
    for finding, found in zip(findings, evidence, strict=True):
        by_synthetic[finding["synthetic_id"]].append((finding, found))
    jobs = (
        (finding, pixels, found)
        for image, pixels in _audited_pixels(audit, "synthetic", by_synthetic)
        for finding, found in by_synthetic[image]
    )
    threads = min(os.cpu_count() or 1, 8) + (1 if site.is_local else 8)  # the spare ones wait for writes
    with tempfile.TemporaryFile() as scratch, ThreadPoolExecutor(threads) as pool:
        artist = _Artist(audit, site, scratch, layercam)
        with Location.of(tempfile.gettempdir()).failing("write to"):
            artist.load_references(findings)
        waiting: deque[Future[int]] = deque()
        while (batch := _next_batch(jobs)) or waiting:
            if batch:
                waiting.append(pool.submit(artist.draw, batch))
            if not batch or len(waiting) > threads:
                for _ in range(waiting.popleft().result()):
                    advance()
    return evidence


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
    rows = table.select(f"{side}_id", "file", "sha256").filter(pl.nth(0).is_in(list(wanted))).rows()
    audited = {image: sha256 for image, _, sha256 in rows}
    by_file = defaultdict(list)
    for image, file, _ in rows:
        by_file[file].append(image)
    store, settings = open_store(getattr(audit.report.sources, side)), audit.settings
    options = {"slice_axis": settings.slice_axis, "max_pixels": settings.max_pixels, "all_axes": side == "synthetic"}
    for item in read_images(store, by_file, **options):
        yield item.id, item.pixels if item.sha256 == audited[item.id] else None


class _Artist:
    """Draws from several threads. A picture that findings share is drawn once."""

    def __init__(self, audit: Audit, site: Location, scratch: IO[bytes], layercam: bool) -> None:
        self.audit, self.site, self.scratch = audit, site, scratch
        self.references: dict[str, tuple[int, int]] = {}  # length and offset in the scratch file
        self.paths: dict[tuple, str] = {}
        self.numbers = count()
        self.naming, self.model_in_use = threading.Lock(), threading.Lock()
        self.layercam = None
        if layercam:
            from memscan.embedding.layercam import LayerCam

            try:
                self.layercam = LayerCam(audit.settings)
            except InputError as error:
                raise InputError(f"{error} (--no-layercam needs no model)") from error

    def load_references(self, findings: list[dict[str, Any]]) -> None:
        sources = {finding["reference_id"] for finding in findings}
        strangers = {finding["nearest_unrelated_id"] for finding in findings} - {None}
        for image, pixels in _audited_pixels(self.audit, "reference", sources | strangers):
            if pixels is not None:
                start = self.scratch.tell()
                np.save(self.scratch, pixels if image in sources else pictures.plain(pixels))
                self.references[image] = (self.scratch.tell() - start, start)
        self.scratch.flush()

    def _reference(self, image: str) -> np.ndarray:
        return np.load(io.BytesIO(os.pread(self.scratch.fileno(), *self.references[image])))

    def draw(self, batch: list[Job]) -> int:
        compared = [(pair, job[2]) for job in batch if (pair := self._compare(*job))]
        if self.layercam and compared:
            with self.model_in_use:
                maps = self.layercam.maps([pair for pair, _ in compared])
            for (pair, found), pair_maps in zip(compared, maps, strict=True):
                found.pictures["layercam"] = self._save(pictures.layercam(pair[::-1], pair_maps[::-1]))
        return len(batch)

    def _compare(
        self, finding: dict[str, Any], synthetic: np.ndarray | None, found: Evidence
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Draw all but LayerCAM, and return the synthetic and the real picture if both can be shown."""
        if (stranger := finding["nearest_unrelated_id"]) in self.references:
            found.pictures["unrelated"] = self._plain("reference", stranger, lambda: self._reference(stranger))
        reference = self._reference(finding["reference_id"]) if finding["reference_id"] in self.references else None
        if synthetic is None or reference is None:
            for side, role, pixels in (("synthetic", "shipped", synthetic), ("reference", "reference", reference)):
                if pixels is None:
                    found.changed.append(side)
                else:
                    found.pictures[role] = self._plain(side, finding[f"{side}_id"], pixels.view)
            return None
        shown = explain_pair(synthetic, reference, finding)
        for side, role, picture in (
            ("synthetic", "shipped", shown.synthetic),
            ("reference", "reference", shown.reference),
        ):
            name = (side, finding[f"{side}_id"], finding[f"{side}_plane"] or "grey")
            found.pictures[role] = self._shared(name, picture.view)
        found.pictures["aligned"] = self._save(shown.aligned)
        found.pictures["windows"] = self._save(pictures.window_map(shown.reference, shown.window_map, shown.region))
        # Whole, the two images of a partial copy look like two people, and invite a wrong dismissal.
        if finding["category"] == Category.PARTIAL and shown.region.any():
            found.pictures["referenceRegion"] = self._save(pictures.close_up(shown.reference, shown.region))
            found.pictures["alignedRegion"] = self._save(pictures.close_up(shown.aligned, shown.region))
        return shown.synthetic, shown.reference

    def _plain(self, side: str, image: str, pixels: Callable[[], np.ndarray]) -> str:
        return self._shared((side, image, "grey"), lambda: pictures.plain(pixels()))

    def _shared(self, name: tuple, draw: Callable[[], np.ndarray]) -> str:
        with self.naming:
            if name in self.paths:
                return self.paths[name]
            path = self.paths[name] = f"pictures/{next(self.numbers)}.png"
        (self.site / path).write_bytes(pictures.encode(draw()))
        return path

    def _save(self, picture: np.ndarray) -> str:
        path = f"pictures/{next(self.numbers)}{pictures.ending(picture)}"
        (self.site / path).write_bytes(pictures.encode(picture))
        return path

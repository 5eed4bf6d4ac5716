"""Estimate what a store holds from a bounded sample of it."""

import random
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any

from memscan.stores.items import Status, Unit
from memscan.stores.listing import SHARD_SUFFIXES, Listing
from memscan.stores.reading import read_unit
from memscan.stores.store import Store

SAMPLE_FILES = 400
SAMPLE_BYTES = 256 * 2**20
_ROUNDING = 1e-6  # of sums of a file's shares


@dataclass(frozen=True)
class Survey:
    files: int
    bytes: int
    images: int  # that would be scored, extra views included
    subjects: int
    formats: dict[str, int]  # entries of each format, most common first
    statuses: dict[str, int]
    sizes: dict[tuple[int, ...], float]  # scored images of each height and width
    estimated: bool  # False if everything was read, so that the counts are exact
    read_seconds: float  # to read and decode it all on one core


def survey(store: Store, listing: Listing, **options: Any) -> Survey:
    """Read a sample of the plain files and one of the shards, and scale each up to its share of the listing."""
    formats: Counter[str] = Counter()
    statuses: Counter[str] = Counter()
    subjects: Counter[str] = Counter()
    sizes: dict[tuple[int, ...], float] = defaultdict(float)
    estimated, seconds, unseen = False, 0.0, 0.0
    for shards in (False, True):
        units, files, size = _sample(listing, shards)
        if not units:
            continue
        read_bytes = sum(listed.size / unit.parts for unit in units for listed in unit.files)
        read_files = sum(len(unit.files) / unit.parts for unit in units)
        scale = size / read_bytes if shards and read_bytes else files / read_files
        estimated |= read_files < files - _ROUNDING
        seen: Counter[str] = Counter()
        started, entries = time.perf_counter(), set()
        for item in (item for unit in units for item in read_unit(store, unit, **options)):
            statuses[item.status.value] += scale  # type: ignore[assignment]
            if item.pixels is not None:
                sizes[item.pixels.shape[:2]] += scale
            if item.entry not in entries:
                entries.add(item.entry)
                formats[item.format] += scale  # type: ignore[assignment]
                subject = item.series if item.series and item.subject_source == "file" else item.subject
                seen.update([subject] if item.frames else [])
        seconds += (time.perf_counter() - started) * scale
        subjects += seen
        unseen += _unseen(seen, scale)
    return Survey(
        files=listing.files,
        bytes=listing.bytes,
        images=round(statuses[Status.SCORED]),
        subjects=len(subjects) + round(unseen),
        formats={name: round(count) for name, count in formats.most_common()},
        statuses={name: round(count) for name, count in statuses.most_common()},
        sizes=dict(sizes),
        estimated=estimated,
        read_seconds=seconds,
    )


def _unseen(seen: Counter[str], scale: float) -> float:
    """Chao and Lin's estimate of the subjects that a sample missed, from those that it met once and twice."""
    met = Counter(seen.values())
    if scale <= 1 + _ROUNDING or not met[1]:
        return 0
    return met[1] ** 2 / (2 * met[2] + met[1] / (scale - 1))


def _sample(listing: Listing, shards: bool) -> tuple[list[Unit], float, float]:
    """A seeded reservoir sample of shards or of plain files, and how many files and bytes there are of that kind."""
    rng, count, files, size = random.Random(0), 0, 0.0, 0.0
    kept: list[Unit] = []
    for unit in listing.units():
        for listed in unit.files:
            if (unit.parts > 1 or listed.file.lower().endswith(SHARD_SUFFIXES)) != shards:
                continue
            count, files, size = count + 1, files + 1 / unit.parts, size + listed.size / unit.parts
            if len(kept) < SAMPLE_FILES:
                kept.append(replace(unit, files=[listed]))
            elif (slot := rng.randrange(count)) < SAMPLE_FILES:
                kept[slot] = replace(unit, files=[listed])
    rng.shuffle(kept)
    units, budget = [], float(SAMPLE_BYTES)
    for unit in kept:
        if budget > 0:
            units.append(unit)
            budget -= unit.files[0].size / unit.parts
    return (units if shards or not units else [Unit(0, [unit.files[0] for unit in units])]), files, size

"""List a store once, and cut the listing into units of work that depend on nothing else."""

import hashlib
import json
import os
import re
import tempfile
import zlib
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Self

from memscan.core.errors import InputError
from memscan.storage.location import Location
from memscan.stores import splitting
from memscan.stores.ahead import map_ahead
from memscan.stores.decoders.text import TEXT_SUFFIXES
from memscan.stores.items import MAX_PIXELS, Listed, ReadOptions, Unit
from memscan.stores.reading import read_unit
from memscan.stores.sources import open_sources
from memscan.stores.store import Store

_INDEXED_SUFFIXES = (".zip", ".npz", ".parquet")  # these have a directory, so a look at one costs little
SHARD_SUFFIXES = (".zip", ".parquet", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_FEWEST_UNITS = 16  # where there are files enough, so that a small store still spreads over the cores
_ENOUGH_SHARDS = 32  # so many keep the cores busy, and going through each first would cost more than it saves
_BATCH = 4096


class Listing:
    """The files of a store at one moment, kept in a temporary file that has no name."""

    def __init__(self, store: Store, max_pixels: int = MAX_PIXELS) -> None:
        self.store, self.files, self.bytes = store, 0, 0
        self._options = ReadOptions(max_pixels=max_pixels)
        self._spans: list[tuple[int, int]] = []
        digest, found = hashlib.sha256(), store.files()
        with Location(tempfile.gettempdir()).failing("write the listing in"):
            self._spool = tempfile.TemporaryFile()  # noqa: SIM115
            while batch := list(islice(found, _BATCH)):
                text = json.dumps(batch).encode()
                digest.update(text)
                packed = zlib.compress(text, 1)
                self._spans.append((len(packed), self._spool.tell()))
                self._spool.write(packed)
                self.files += len(batch)
                self.bytes += sum(listed.size for listed in batch)
            self._spool.flush()
        self.hash = digest.hexdigest()

    def __iter__(self) -> Iterator[Listed]:
        for span in self._spans:
            yield from map(Listed._make, json.loads(zlib.decompress(os.pread(self._spool.fileno(), *span))))

    def units(self) -> Iterator[Unit]:
        return (Unit(number, *group) for number, group in enumerate(self._groups()))

    @cached_property
    def unit_count(self) -> int:
        return sum(1 for _ in self._groups())

    def _groups(self) -> Iterator[tuple[list[Listed], int, int, bytes]]:
        most = min(max(self.files // _FEWEST_UNITS, splitting.MIN_UNIT_IMAGES), splitting.MAX_UNIT_IMAGES)
        group: list[Listed] = []
        size = 0
        for listed in self:
            if shares := self._shares.get(listed.file):
                yield from (([listed], part, len(shares), share) for part, share in enumerate(shares))
            elif listed.size > splitting.UNIT_BYTES // 2 or listed.file.lower().endswith(SHARD_SUFFIXES):
                yield [listed], 0, 1, b""
            else:
                if len(group) == most or size + listed.size > splitting.UNIT_BYTES:
                    yield group, 0, 1, b""
                    group, size = [], 0
                group.append(listed)
                size += listed.size
        if group:
            yield group, 0, 1, b""

    @cached_property
    def _shares(self) -> dict[str, list[bytes]]:
        """Of the files that are too much for one job."""
        large = [
            listed
            for listed in self
            if listed.size >= max(splitting.MIN_SPLIT_BYTES, self.bytes / _ENOUGH_SHARDS)
            or (listed.size > splitting.UNIT_BYTES and listed.file.lower().endswith(_INDEXED_SUFFIXES))
        ]
        return {listed.file: shares for listed, shares in zip(large, map_ahead(self._split, large), strict=True)}

    def _split(self, listed: Listed) -> list[bytes]:
        fewest, shares = _FEWEST_UNITS * listed.size / self.bytes, []
        for source in open_sources(self.store, [listed]):
            shares = splitting.split(source.stream, source.size, fewest, self._options) if source.stream else []
        return [share.pack() for share in shares]

    def changed(self) -> list[str]:
        """The files that were changed, added or removed since the listing."""
        # A merge of two listings that are sorted but for odd names. A row that both hold cancels out.
        unmatched: set[Listed] = set()
        before, after = iter(self), self.store.files()
        old, new = next(before, None), next(after, None)
        while old or new:
            if old == new:
                old, new = next(before, None), next(after, None)
            elif old and (not new or old.file <= new.file):
                unmatched ^= {old}
                old = next(before, None)
            elif new:
                unmatched ^= {new}
                new = next(after, None)
        return sorted({listed.file for listed in unmatched})

    def close(self) -> None:
        self._spool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def list_store(store: Store, subject_pattern: str | None = None, max_pixels: int = MAX_PIXELS) -> Listing:
    listing = Listing(store, max_pixels)
    try:
        if not listing.files:
            raise InputError(f"{store.uri} {'matches' if store.kind == 'glob' else 'holds'} no files")
        if subject_pattern is not None:
            _check_pattern(listing, subject_pattern)
    except BaseException:
        listing.close()
        raise
    return listing


def _check_pattern(listing: Listing, pattern: str) -> None:
    """Read the files that the pattern misses: reading refuses the first that turns out to be an image."""
    search = re.compile(pattern).search
    for listed in listing:
        found = search(listed.file)
        if not (found and found[1]) and not listed.file.lower().endswith(SHARD_SUFFIXES + TEXT_SUFFIXES):
            next(read_unit(listing.store, Unit(0, [listed]), subject_pattern=pattern))

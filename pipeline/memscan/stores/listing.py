"""List a store once, and cut the listing into units of work that depend on nothing else."""

import hashlib
import json
import os
import re
import tempfile
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import Self

from memscan.core.errors import InputError
from memscan.storage.location import Location
from memscan.stores.decoders.text import TEXT_SUFFIXES
from memscan.stores.items import Listed, Unit
from memscan.stores.reading import read_unit
from memscan.stores.store import Store

UNIT_BYTES = 64 * 2**20
MIN_UNIT_FILES, MAX_UNIT_FILES = 8, 512
SPLIT_SUFFIXES = (".zip", ".parquet")  # these can be entered in the middle
SHARD_SUFFIXES = (*SPLIT_SUFFIXES, ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_FEWEST_UNITS = 16  # where there are files enough, so that a small store still spreads over the cores
_BATCH = 4096


class Listing:
    """The files of a store at one moment, kept in a temporary file that has no name."""

    def __init__(self, store: Store) -> None:
        self.store, self.files, self.bytes = store, 0, 0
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
        self.unit_count = sum(1 for _ in self.units())

    def __iter__(self) -> Iterator[Listed]:
        for span in self._spans:
            yield from map(Listed._make, json.loads(zlib.decompress(os.pread(self._spool.fileno(), *span))))

    def units(self) -> Iterator[Unit]:
        return (Unit(number, *group) for number, group in enumerate(self._groups()))

    def _groups(self) -> Iterator[tuple[list[Listed], int, int]]:
        most = min(max(self.files // _FEWEST_UNITS, MIN_UNIT_FILES), MAX_UNIT_FILES)
        group: list[Listed] = []
        size = 0
        for listed in self:
            name = listed.file.lower()
            if listed.size > UNIT_BYTES // 2 or name.endswith(SHARD_SUFFIXES):
                parts = max(1, round(listed.size / UNIT_BYTES)) if name.endswith(SPLIT_SUFFIXES) else 1
                yield from (([listed], part, parts) for part in range(parts))
                continue
            if len(group) == most or size + listed.size > UNIT_BYTES:
                yield group, 0, 1
                group, size = [], 0
            group.append(listed)
            size += listed.size
        if group:
            yield group, 0, 1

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


def list_store(store: Store, subject_pattern: str | None = None) -> Listing:
    listing = Listing(store)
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

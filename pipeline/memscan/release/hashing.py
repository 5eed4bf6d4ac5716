"""Hash the files of a release and their entries, several files at a time."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain

from memscan.release.shards import carries_loose_data, entries_of
from memscan.stores import Listed, ReadOptions, Store
from memscan.stores.ahead import map_ahead
from memscan.stores.entries import MAX_UNKNOWN_BYTES
from memscan.stores.entry import Entry
from memscan.stores.listing import SHARD_SUFFIXES
from memscan.stores.sources import Source, open_sources

_THREADS = 4  # reading, unpacking and hashing leave Python's lock free
_GROUP_BYTES = 16 * 2**20  # of files for one thread


@dataclass
class HashedFile:
    id: str
    sha256: str | None = None
    entries: list[Entry] = field(default_factory=list)  # each with its `digest` in place of its data
    problems: list[str] = field(default_factory=list)  # what keeps it from being cleared, whatever its entries are


def hash_files(store: Store, files: list[Listed], options: ReadOptions, whole_shards: bool) -> Iterator[HashedFile]:
    """In order. A shard's own sha256 takes one more pass, which is made only for `whole_shards`."""
    one_at_a_time = threading.Lock()

    def of_group(group: list[Listed]) -> list[HashedFile]:
        held_whole = group[-1].size > MAX_UNKNOWN_BYTES and not group[-1].file.lower().endswith(SHARD_SUFFIXES)
        with one_at_a_time if held_whole else nullcontext():
            return [_hashed(source, options, whole_shards) for source in open_sources(store, group)]

    return chain.from_iterable(map_ahead(of_group, _groups(files), _THREADS))


def _groups(files: list[Listed]) -> Iterator[list[Listed]]:
    start = size = 0
    for end, listed in enumerate(files, 1):
        size += listed.size
        if size >= _GROUP_BYTES or end == len(files):
            yield files[start:end]
            start, size = end, 0


def _hashed(source: Source, options: ReadOptions, whole_shards: bool) -> HashedFile:
    file = HashedFile(source.listed.file)
    if source.stream is None:
        return replace(file, problems=[file.id])
    for entry in entries_of(file.id, source.stream, options, source.opener):
        header = entry.data[: entry.header_bytes] if entry.data and entry.header_bytes else None
        entry.digest, entry.data = entry.sha256(), None
        file.entries.append(entry)
        if entry.id == file.id:
            file.sha256 = hashlib.sha256(header).hexdigest() if header else entry.digest
    if all(entry.id != file.id for entry in file.entries):  # a shard: its members' hashes don't cover all its bytes
        if carries_loose_data(source.stream):
            file.problems.append(f"{file.id} (data outside its members)")
        elif whole_shards:
            source.stream.seek(0)
            file.sha256 = hashlib.file_digest(source.stream, "sha256").hexdigest()  # type: ignore[call-overload]
    if source.changed():
        file.problems.append(f"{file.id} (changed during the check)")
    return file

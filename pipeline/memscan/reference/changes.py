"""What has become of a reference since it was indexed."""

from collections import defaultdict

from memscan.core.errors import MemscanError
from memscan.reference.stored import StoredIndex
from memscan.stores import list_store, open_store
from memscan.stores.reading import entries_in


def changes_since_indexing(index: StoredIndex) -> list[str] | None:
    """The files that were added, removed or changed. None if the reference can't be reached from here."""
    try:
        listing = list_store(open_store(index.record.reference))
    except MemscanError:
        return None
    with listing:
        if listing.hash == index.record.listing_hash:
            return []
        indexed: dict[str, set[str | None]] = defaultdict(set)
        for table in index.layout.tables():
            for file, sha256 in table["file", "sha256"].unique().iter_rows():
                indexed[file].add(sha256)
        # A copy or a restore changes every file's times, so the bytes decide.
        changed = [
            listed.file
            for listed in listing
            if listed.file not in indexed
            or indexed.pop(listed.file) != {entry.sha256() for entry in entries_in(listing.store, listed)}
        ]
        return [*changed, *indexed]

"""The gate of a release pipeline."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path, PurePosixPath

from memscan.core.errors import InputError
from memscan.core.summary import Gap
from memscan.release.audit import FINDINGS, SHIPS, Audit, State
from memscan.release.batches import Dropped, held_rows, read_records
from memscan.release.hashing import hash_files
from memscan.release.manifest import MANIFEST_FILE, Manifest, read_manifest
from memscan.release.texts import TextCheck
from memscan.report.wording import count_of, gap_sentence
from memscan.storage.location import Location
from memscan.stores import Listed, Status, Store, detached, open_store
from memscan.stores.entries import MAX_UNKNOWN_BYTES
from memscan.stores.entry import Entry
from memscan.stores.sources import open_sources

_MANIFEST_LINE = 512  # bytes for an entry's hashes and punctuation, at most


class Outcome(IntEnum):
    """The exit status of `memscan check`."""

    PASSED = 0
    FINDINGS = 3
    NOT_CLEARED = 4


@dataclass(frozen=True)
class Judgement:
    flagged: list[str]  # ids of the entries with a finding that is not dismissed, or that a reviewer withheld
    uncleared: list[str]  # ids in the release that the audit didn't clear
    gaps: list[Gap]  # those that count and are not accepted
    unused_decisions: int
    release_hash: str | None = None  # if the release is exactly what its manifest lists

    @property
    def outcome(self) -> Outcome:
        if self.flagged:
            return Outcome.FINDINGS
        return Outcome.NOT_CLEARED if self.uncleared or self.gaps else Outcome.PASSED

    @property
    def passed(self) -> bool:
        return self.outcome is Outcome.PASSED

    def __bool__(self) -> bool:
        return self.passed

    def problems(self) -> Iterator[str]:
        if self.flagged:
            files = count_of(len(self.flagged), "file")
            yield f"{files} with a finding that is not dismissed, or withheld by a reviewer: {_some(self.flagged)}"
        if self.uncleared:
            yield f"{count_of(len(self.uncleared), 'file')} that the audit didn't clear: {_some(self.uncleared)}"
        for gap in self.gaps:
            yield f"The gap {gap.code} is not accepted. {gap_sentence(gap)}"


def check(
    report: str | Path | Location,
    release: str | Path | Location | None = None,
    decisions: str | Path | Location | None = None,
) -> Judgement:
    """Judge a report after its decisions or, given a release, judge each file and shard member that it holds."""
    audit = Audit(report, decisions)
    if release is not None:
        return _inspect(audit, release)
    flagged = audit.having(*FINDINGS)["entry"].to_list()
    return Judgement(flagged, [], audit.open_gaps(only_cleared_ships=False), audit.unused_decisions)


class _Hashes:
    def __init__(self, audit: Audit) -> None:
        self.audited = set(audit.entries["sha256"].drop_nulls())
        self.cleared = set(audit.having(State.CLEARED)["sha256"])
        # Equal bytes may ship under one name and not another, which the test of text then tells apart.
        self.flagged = set(audit.having(*FINDINGS)["sha256"].drop_nulls()) - set(audit.having(*SHIPS)["sha256"])
        # What isn't an image is known partly by its name: an empty notes.txt doesn't clear an empty scan.png.
        self.skipped = {(sha, _ending(name)) for name, sha in audit.having(State.SKIPPED)["entry", "sha256"].rows()}
        # A data file is cleared through its header, whose hash covers both, and so never without it.
        data_files = set(audit.images.filter(reason=detached.REASON)["sha256"])
        self.skipped = {(sha256, ending) for sha256, ending in self.skipped if sha256 not in data_files}
        self._add_rewritten(audit)

    def _add_rewritten(self, audit: Audit) -> None:
        """A batch that export wrote again is cleared if it lost every row that these decisions keep out."""
        records = read_records(audit.report.location)
        held = held_rows(audit) if records else {}
        needed: dict[str, Dropped] = {sha256: {} for sha256 in audit.having(*SHIPS)["sha256"]} if records else {}
        needed |= {sha256: held[entry] for entry, sha256 in audit.entries["entry", "sha256"].rows() if entry in held}
        for sha256, record in records.items():
            rows = needed.get(record.source)
            if rows is not None and all(gone <= set(record.dropped.get(n, ())) for n, gone in rows.items()):
                self.cleared.add(sha256)
            elif record.source in self.flagged:
                self.flagged.add(sha256)

    def clears(self, entry: Entry, sha256: str | None) -> bool:
        if entry.reason and entry.status != Status.SKIPPED:
            return False
        has_header = entry.format == detached.DATA and sha256 in self.audited
        return has_header or sha256 in self.cleared or (sha256, _ending(entry.id)) in self.skipped


def _inspect(audit: Audit, release: str | Path | Location) -> Judgement:
    store, hashes = open_store(release), _Hashes(audit)
    files = list(store.files())
    if not files:
        raise InputError(f"{store.uri} holds no files")
    flagged, uncleared, texts = [], [], TextCheck(audit)
    present: dict[str, str | None] = {}  # sha256 by file
    manifest = _manifest(store, files, audit, hashes)
    others = [listed for listed in files if not (manifest and listed.file == MANIFEST_FILE)]
    for file in hash_files(store, others, replace(audit.read_options, all_axes=True), whole_shards=bool(manifest)):
        for entry in file.entries:
            text_is_known = texts.add(entry, entry.digest)
            if entry.digest in hashes.flagged:
                flagged.append(entry.id)
            elif not (hashes.clears(entry, entry.digest) and text_is_known):
                uncleared.append(entry.id)
        uncleared += file.problems
        present[file.id] = file.sha256
    if manifest and len(files) == 1:
        raise InputError(f"{store.uri} holds no files but a manifest")
    for name in manifest.names() - set(texts.entries) - present.keys() if manifest else ():
        texts.add(Entry(name, None), None)
    flagged = list(dict.fromkeys([*flagged, *texts.identifying()]))
    release_hash = None
    if manifest and not (flagged or uncleared) and present == {file.path: file.sha256 for file in manifest.files}:
        release_hash = hashlib.sha256(manifest.to_bytes()).hexdigest()
    return Judgement(flagged, uncleared, audit.open_gaps(only_cleared_ships=True), audit.unused_decisions, release_hash)


def _manifest(store: Store, files: list[Listed], audit: Audit, hashes: _Hashes) -> Manifest | None:
    """It may be as long as a list of all the audited entries, which is far longer than other text may be."""
    longest = _MANIFEST_LINE * (len(audit.entries) + 1) + 4 * int(
        audit.entries["entry"].str.len_bytes().cast(int).sum()
    )
    for source in open_sources(store, [listed for listed in files if listed.file == MANIFEST_FILE]):
        if source.stream and source.size <= max(longest, MAX_UNKNOWN_BYTES):
            return read_manifest(source.stream.read(), hashes.audited)
    return None


def _ending(entry: str) -> str:
    return PurePosixPath(entry).suffix.rstrip("#~0123456789").lower()  # rows and repeated names are renumbered


def _some(names: list[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(repr, names[:limit])) + more

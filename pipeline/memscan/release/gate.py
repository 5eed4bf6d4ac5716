"""The gate of a release pipeline."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path, PurePosixPath

from memscan.core.errors import InputError
from memscan.core.summary import Gap
from memscan.release.audit import FINDINGS, Audit, State
from memscan.release.manifest import MANIFEST_FILE, read_manifest
from memscan.release.shards import carries_loose_data, entries_of
from memscan.report.wording import count_of, gap_sentence
from memscan.storage.location import Location
from memscan.stores import Status, open_store
from memscan.stores.entry import Entry
from memscan.stores.sources import open_sources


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
        self.flagged = set(audit.having(*FINDINGS)["sha256"].drop_nulls())
        self.cleared = set(audit.having(State.CLEARED)["sha256"])
        # What isn't an image is known partly by its name: an empty notes.txt doesn't clear an empty scan.png.
        self.skipped = {(sha, _ending(name)) for name, sha in audit.having(State.SKIPPED)["entry", "sha256"].rows()}

    def clears(self, entry: Entry, sha256: str | None) -> bool:
        if entry.reason and entry.status != Status.SKIPPED:
            return False
        return sha256 in self.cleared or (sha256, _ending(entry.id)) in self.skipped


def _inspect(audit: Audit, release: str | Path | Location) -> Judgement:
    store, hashes = open_store(release), _Hashes(audit)
    files = list(store.files())
    if not files:
        raise InputError(f"{store.uri} holds no files")
    flagged, uncleared = [], []
    present: dict[str, str | None] = {}  # sha256 by file
    manifest, exported = None, any(listed.file == MANIFEST_FILE for listed in files)
    for source in open_sources(store, files):
        file = source.listed.file
        if source.stream is None:
            uncleared.append(file)
            continue
        for entry in entries_of(file, source.stream, audit.read_options):
            sha256 = entry.sha256()
            if entry.id == file:
                present[file] = sha256
            if sha256 in hashes.flagged:
                flagged.append(entry.id)
            elif entry.id == MANIFEST_FILE and (manifest := read_manifest(entry.data or b"", hashes.audited)):
                continue
            elif not hashes.clears(entry, sha256):
                uncleared.append(entry.id)
        if file not in present:  # a shard: its members' hashes don't cover all its bytes
            if carries_loose_data(source.stream):
                uncleared.append(f"{file} (data outside its members)")
            elif exported:
                source.stream.seek(0)
                present[file] = hashlib.file_digest(source.stream, "sha256").hexdigest()  # type: ignore[call-overload]
        if source.changed():
            uncleared.append(f"{file} (changed during the check)")
    release_hash = present.pop(MANIFEST_FILE, None)
    if uncleared or not manifest or present != {file.path: file.sha256 for file in manifest.files}:
        release_hash = None
    return Judgement(flagged, uncleared, audit.open_gaps(only_cleared_ships=True), audit.unused_decisions, release_hash)


def _ending(entry: str) -> str:
    return PurePosixPath(entry).suffix.rstrip("#~0123456789").lower()  # rows and repeated names are renumbered


def _some(names: list[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(repr, names[:limit])) + more

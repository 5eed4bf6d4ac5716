"""The gate of a release pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path, PurePosixPath

from memscan.errors import InputError
from memscan.release.audit import Audit, State
from memscan.release.manifest import MANIFEST_FILE, is_manifest
from memscan.release.shards import carries_loose_data, entries_of
from memscan.report.summary import Gap
from memscan.report.wording import count_of, gap_sentence
from memscan.stores import Location, Status, open_store
from memscan.stores.entries import Entry
from memscan.stores.sources import open_sources


class Outcome(IntEnum):
    """The exit status of `memscan check`."""

    PASSED = 0
    FINDINGS = 3
    NOT_CLEARED = 4


@dataclass(frozen=True)
class Judgement:
    flagged: list[str]  # ids of the entries with a finding that is not dismissed
    uncleared: list[str]  # ids in the release that the audit didn't clear
    gaps: list[Gap]  # those that count and are not accepted
    unused_decisions: int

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
            yield f"{count_of(len(self.flagged), 'file')} with a finding that is not dismissed: {_some(self.flagged)}"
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
    if release is None:
        flagged, uncleared = audit.having(State.FLAGGED)["entry"].to_list(), list[str]()
    else:
        flagged, uncleared = _inspect(audit, release)
    return Judgement(flagged, uncleared, audit.open_gaps(release is not None), audit.unused_decisions)


class _Hashes:
    def __init__(self, audit: Audit) -> None:
        self.audited = set(audit.entries["sha256"].drop_nulls())
        self.flagged = set(audit.having(State.FLAGGED)["sha256"].drop_nulls())
        self.cleared = set(audit.having(State.CLEARED)["sha256"])
        # What isn't an image is known partly by its name: an empty notes.txt doesn't clear an empty scan.png.
        self.skipped = {(sha, _ending(name)) for name, sha in audit.having(State.SKIPPED)["entry", "sha256"].rows()}

    def clears(self, entry: Entry, sha256: str | None) -> bool:
        if entry.reason and entry.status != Status.SKIPPED:
            return False
        if sha256 in self.cleared or (sha256, _ending(entry.id)) in self.skipped:
            return True
        return entry.id == MANIFEST_FILE and is_manifest(entry.data or b"", self.audited)


def _inspect(audit: Audit, release: str | Path | Location) -> tuple[list[str], list[str]]:
    store, hashes = open_store(release), _Hashes(audit)
    files = list(store.files())
    if not files:
        raise InputError(f"{store.uri} holds no files")
    flagged, uncleared = [], []
    for source in open_sources(store, files):
        file = source.listed.file
        if source.stream is None:
            uncleared.append(file)
            continue
        whole = False  # whether one hash covers every byte of the file
        for entry in entries_of(file, source.stream, audit.read_options):
            whole |= entry.id == file
            if (sha256 := entry.sha256()) in hashes.flagged:
                flagged.append(entry.id)
            elif not hashes.clears(entry, sha256):
                uncleared.append(entry.id)
        if not whole and carries_loose_data(source.stream):
            uncleared.append(f"{file} (data outside its members)")
        elif source.changed():
            uncleared.append(f"{file} (changed during the check)")
    return flagged, uncleared


def _ending(entry: str) -> str:
    return PurePosixPath(entry).suffix.rstrip("#~0123456789").lower()  # rows and repeated names are renumbered


def _some(names: list[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(repr, names[:limit])) + more

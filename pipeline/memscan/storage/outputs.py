"""Claim an output folder without touching anything of the user's, and keep a run's work files private."""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from memscan.core.errors import InputError
from memscan.storage.location import Location
from memscan.storage.lock import LOCK_NAME, exclusive

WORK = ".work"
FAILURE_FILE = "failure.txt"  # what a failed run leaves in its output, until the next run
_MARK = "memscan"  # a file in WORK that says whose folder this is, and holds the fingerprint of the run
_NAME_DIGITS = 32  # of a hash that names a work folder


def keep_apart(places: Mapping[str, Any]) -> None:
    """Refuse stores and locations that are the same or nested. A store knows best what it overlaps: list it first."""
    for (first, one), (second, other) in combinations(places.items(), 2):
        if one.overlaps(other):
            raise InputError(f"the {first} and the {second} ({other.uri}) are the same or lie inside one another")


@dataclass(frozen=True)
class Output:
    folder: Location
    work: Location
    finished: bool  # an earlier run wrote its last file


@contextmanager
def claim(
    out: Location, names: Collection[str], last: str, fingerprint: str, work: str | None = None
) -> Iterator[Output]:
    """Hold `out` for a run that writes `names` there, `last` at the very end.

    What an unfinished run with another fingerprint wrote there is removed. Work files are removed on success.
    """
    if out.exists() and not out.is_folder():
        raise InputError(f"the output {out} is a file, not a folder")
    _check_ours(out, names, last)  # before the lock, which is a write
    scratch = Location.of(work) / hashlib.sha256(str(out).encode()).hexdigest()[:_NAME_DIGITS] if work else out / WORK
    with exclusive(out):
        finished, mark = (out / last).exists(), out / WORK / _MARK
        if not finished:
            stale = not mark.exists() or mark.read_bytes() != fingerprint.encode()
            for name in out.names():
                if _is_draft(name) or name == FAILURE_FILE or (stale and name in names):
                    (out / name).remove()
            (out / WORK).mkdir(private=True)
            mark.write_bytes(fingerprint.encode())
            scratch.mkdir(private=True)
        yield Output(out, scratch, finished)
        if mark.exists() or not finished:
            scratch.remove()
            (out / WORK).remove()


def work_folders(work: Location, *fingerprints: str) -> list[Location]:
    """A folder for each fingerprint. Those of other fingerprints are stale, and are removed."""
    names = [each[:_NAME_DIGITS] for each in fingerprints]
    for name in set(work.names()) - {*names, _MARK}:
        (work / name).remove()
    return [work / name for name in names]


def _check_ours(out: Location, names: Collection[str], last: str) -> None:
    present = {name for name in out.names() if name != LOCK_NAME}
    if last in present:
        return
    inside = [name for name in (out / WORK).names() if not _is_draft(name)]
    if _MARK in inside:
        present = {name for name in present - {*names, WORK, FAILURE_FILE} if not _is_draft(name)}
    elif not inside:
        present.discard(WORK)
    if present:
        raise InputError(f"the output folder {out} holds something else ({min(present)}): choose a new or empty one")


def _is_draft(name: str) -> bool:
    """What an atomic write leaves when it is killed."""
    return re.fullmatch(r"\.[0-9a-f]{32}\.tmp", name) is not None

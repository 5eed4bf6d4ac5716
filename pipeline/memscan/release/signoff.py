"""The printable record that ties a release to its audit and to the decisions on it."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from memscan.release.audit import SHIPS, Audit, State
from memscan.release.decisions import DISMISSED
from memscan.release.manifest import MANIFEST_FILE, Manifest
from memscan.report.html import render
from memscan.storage.location import Location


@dataclass(frozen=True)
class Exported:
    """Counts are of entries: files, shard members and Parquet cells."""

    location: Location
    release_hash: str  # sha256 of the manifest
    sign_off: Location
    shipped: int
    unexamined: int  # of those shipped, the ones that are not images
    left_out: dict[str, int]  # by cause, in words; no zeros
    unused_decisions: int


def write_sign_off(audit: Audit, target: Location, manifest: Manifest, unaudited: int) -> Exported:
    shipped = [sha256 for file in manifest.files for sha256 in file.entry_hashes]
    skipped = set(audit.having(State.SKIPPED)["sha256"])
    states = Counter(audit.entries["state"])
    left_out = {
        "flagged": states[State.FLAGGED],
        "withheld by a reviewer": states[State.WITHHELD],
        "unreadable or too small": states[State.UNSCORED],
        "changed during the scan": states[State.CHANGED],
        "added after the scan": unaudited,
        "dropped along with another (a sidecar, link or old manifest, or the rest of a row or damaged shard)": (
            sum(states[state] for state in SHIPS) - len(shipped)
        ),
    }
    now, release_hash = datetime.now(UTC), hashlib.sha256(manifest.to_bytes()).hexdigest()
    exported = Exported(
        location=target,
        release_hash=release_hash,
        sign_off=_free_name(audit.report.location, f"sign-off-{now:%Y%m%d-%H%M%S}-{release_hash[:8]}"),
        shipped=len(shipped),
        unexamined=sum(sha256 in skipped for sha256 in shipped),
        left_out={cause: count for cause, count in left_out.items() if count},
        unused_decisions=audit.unused_decisions,
    )

    in_release = set(shipped)
    decided = defaultdict(list)  # one decision on a subject's group is printed once
    for finding in audit.findings.iter_rows(named=True):
        for made in audit.decisions.standing.get(finding["key"], ()):
            decided[replace(made, key="")].append(finding | {"ships": finding["synthetic_sha256"] in in_release})
    page = render(
        "sign-off.html",
        summary=audit.report.summary,
        exported=exported,
        now=now,
        manifest_file=MANIFEST_FILE,
        gaps=[(keyed.gap, audit.acceptance(keyed)) for keyed in audit.gaps],
        dismissed={made: rows for made, rows in decided.items() if made.decision == DISMISSED},
        confirmed={made: rows for made, rows in decided.items() if made.decision != DISMISSED},
        findings=audit.findings.height,
    )
    exported.sign_off.write_bytes(page.encode())
    return exported


def _free_name(folder: Location, stem: str) -> Location:
    place, number = folder / f"{stem}.html", 1
    while place.exists():
        number += 1
        place = folder / f"{stem}-{number}.html"
    return place

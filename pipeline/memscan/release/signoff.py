"""The printable record that ties a release to its audit and to the decisions on it."""

import csv
import hashlib
import io
import re
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

from memscan.release.audit import SHIPS, Audit, State
from memscan.release.batches import rows_to_drop
from memscan.release.decided import decision_tables, flagged_files
from memscan.release.decisions import FORMULA_START
from memscan.release.manifest import MANIFEST_FILE, Manifest
from memscan.release.units import ROW_NAME
from memscan.report.html import render
from memscan.storage.location import Location

_CAUSES = {
    State.FLAGGED: "flagged",
    State.WITHHELD: "withheld by a reviewer",
    State.UNSCORED: "unreadable in whole or in part, or too small",
    State.FOREIGN: "foreign, in a group that nobody accepted",
    State.CHANGED: "changed during the scan",
}
_ROWS = "rows of a batch, or of the labels beside one"
_ADDED = "added after the scan"
_DROPPED = "dropped along with another (a sidecar, link or old manifest, or the rest of a row or damaged shard)"
_MOST_LISTED = 200  # files left out. A longer list is attached as a table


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


def write_sign_off(audit: Audit, target: Location, manifest: Manifest, unaudited: list[str]) -> Exported:
    """`unaudited` names the files that came into the synthetic store after the scan."""
    shipped = [sha256 for file in manifest.files for sha256 in file.entry_hashes]
    skipped = set(audit.having(State.SKIPPED)["sha256"])
    left_out = _left_out(audit, manifest, unaudited)
    now, release_hash = datetime.now(UTC), hashlib.sha256(manifest.to_bytes()).hexdigest()
    exported = Exported(
        location=target,
        release_hash=release_hash,
        sign_off=_free_name(audit.report.location, f"sign-off-{now:%Y%m%d-%H%M%S}-{release_hash[:8]}"),
        shipped=len(shipped),
        unexamined=sum(sha256 in skipped for sha256 in shipped),
        left_out={cause: len(names) for cause, names in left_out.items()},
        unused_decisions=audit.unused_decisions,
    )
    page = render(
        "sign-off.html",
        summary=audit.report.summary,
        sources=audit.report.sources,
        people=audit.references["person"].drop_nulls().n_unique(),
        exported=exported,
        now=now,
        manifest_file=MANIFEST_FILE,
        gaps=[(keyed.gap, audit.decisions.standing.get(keyed.key, [])) for keyed in audit.gaps],
        foreign=[(group, audit.decisions.standing.get(group.key, [])) for group in audit.foreign],
        rows_left_out=len(left_out.get(_ROWS, ())),
        images=flagged_files(audit),
        decided=decision_tables(audit),
        left_out=left_out,
        stays_out={name for names in left_out.values() for name in names},
        attachment=_attach(left_out, exported.sign_off) if sum(exported.left_out.values()) > _MOST_LISTED else None,
    )
    exported.sign_off.write_bytes(page.encode())
    return exported


def _left_out(audit: Audit, manifest: Manifest, unaudited: list[str]) -> dict[str, list[str]]:
    """Names by cause."""
    # An entry may ship under another name, so it is found by its bytes. Of equal ones, those that kept theirs go first.
    unclaimed = Counter(sha256 for file in manifest.files for sha256 in file.entry_hashes)
    kept, dropped = manifest.names(), []
    shipping = set(audit.entries.filter(audit.entries["sha256"].is_in(list(unclaimed)))["entry"])
    shortened = {entry: rows for entry, rows in rows_to_drop(audit).items() if entry in shipping}
    for entry, sha256 in sorted(audit.having(*SHIPS)["entry", "sha256"].rows(), key=lambda row: row[0] not in kept):
        unclaimed[sha256] -= 1
        if unclaimed[sha256] < 0:
            dropped.append(entry)
    names = {
        cause: [entry for entry in audit.having(state)["entry"] if entry not in shortened]
        for state, cause in _CAUSES.items()
    }
    rows = [
        ROW_NAME.format(entry, row)
        for entry, gone in shortened.items()
        for each in gone.values()
        for row in sorted(each)
    ]
    names |= {_ADDED: unaudited, _DROPPED: dropped, _ROWS: rows}
    return {cause: found for cause, found in names.items() if found}


def _attach(left_out: dict[str, list[str]], sign_off: Location) -> dict[str, str]:
    text = io.StringIO()
    rows = ((re.sub(FORMULA_START, r"'\g<0>", name), cause) for cause, names in left_out.items() for name in names)
    csv.writer(text).writerows([("synthetic_id", "cause"), *rows])
    name, data = sign_off.name.replace(".html", "-left-out.csv"), text.getvalue().encode("utf-8-sig")
    (sign_off.parent / name).write_bytes(data)
    return {"name": name, "sha256": hashlib.sha256(data).hexdigest()}


def _free_name(folder: Location, stem: str) -> Location:
    place, number = folder / f"{stem}.html", 1
    while place.exists():
        number += 1
        place = folder / f"{stem}-{number}.html"
    return place

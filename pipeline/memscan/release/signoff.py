"""The printable record that ties a release to its audit and to the decisions on it."""

import csv
import hashlib
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from memscan.release.audit import SHIPS, Audit, State, content_of
from memscan.release.decisions import DISMISSED, FORMULA_START, OBJECTIONS, WITHDRAWN, Decision, image_of
from memscan.release.manifest import MANIFEST_FILE, Manifest
from memscan.report.html import render
from memscan.report.wording import CATEGORY_NAMES
from memscan.storage.location import Location

_CAUSES = {
    State.FLAGGED: "flagged",
    State.WITHHELD: "withheld by a reviewer",
    State.UNSCORED: "unreadable or too small",
    State.CHANGED: "changed during the scan",
}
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
        images=_flagged_files(audit),
        decided=_decided(audit),
        left_out=left_out,
        stays_out={name for names in left_out.values() for name in names},
        attachment=_attach(left_out, exported.sign_off) if sum(exported.left_out.values()) > _MOST_LISTED else None,
    )
    exported.sign_off.write_bytes(page.encode())
    return exported


def _left_out(audit: Audit, manifest: Manifest, unaudited: list[str]) -> dict[str, list[str]]:
    """Names by cause."""
    names = {cause: audit.having(state)["entry"].to_list() for state, cause in _CAUSES.items()}
    # An entry may ship under another name, so it is found by its bytes. Of equal ones, those that kept theirs go first.
    unclaimed = Counter(sha256 for file in manifest.files for sha256 in file.entry_hashes)
    kept = {member.id for file in manifest.files for member in file.members or ()} | {f.path for f in manifest.files}
    dropped = []
    for entry, sha256 in sorted(audit.having(*SHIPS)["entry", "sha256"].rows(), key=lambda row: row[0] not in kept):
        unclaimed[sha256] -= 1
        if unclaimed[sha256] < 0:
            dropped.append(entry)
    return {cause: found for cause, found in (names | {_ADDED: unaudited, _DROPPED: dropped}).items() if found}


def _attach(left_out: dict[str, list[str]], sign_off: Location) -> dict[str, str]:
    text = io.StringIO()
    rows = ((re.sub(FORMULA_START, r"'\g<0>", name), cause) for cause, names in left_out.items() for name in names)
    csv.writer(text).writerows([("synthetic_id", "cause"), *rows])
    name, data = sign_off.name.replace(".html", "-left-out.csv"), text.getvalue().encode("utf-8-sig")
    (sign_off.parent / name).write_bytes(data)
    return {"name": name, "sha256": hashlib.sha256(data).hexdigest()}


def _flagged_files(audit: Audit) -> Counter[str]:
    """How many flagged files stand where. One confirmation settles a file, and a dismissal needs all its findings."""
    keys = defaultdict(set)
    for entry, key in audit.findings["synthetic_entry", "key"].rows():
        keys[entry].add(key)
    objected, allowed = audit.decisions.objected, audit.decisions.allowed
    return Counter(
        "confirmed" if own & objected else "dismissed" if own <= allowed else "undecided" for own in keys.values()
    )


def _decided(audit: Audit) -> dict[str, dict[Decision, dict[str, list[str]]]]:
    """For each of the record's tables: each step that a reviewer took, its files, and what was decided about each."""
    about = defaultdict(list)
    for key, entry, what in _decidable(audit):
        about[key].append((entry, what))
    tables: dict = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for made in audit.decisions.rows:
        objected = made.key in audit.decisions.objected
        if made.decision == WITHDRAWN and (objected or not made.id.startswith(OBJECTIONS)):
            continue  # withdrawing it let nothing ship
        disputed = made.decision == DISMISSED and objected
        table = "objections" if made.decision in OBJECTIONS else "disputed" if disputed else made.decision
        for entry, what in about.get(made.key, ()):
            tables[table][replace(made, key="")][entry].append(what)
    return dict(tables)


def _decidable(audit: Audit) -> Iterator[tuple[str, str, str]]:
    """A key, an entry that it concerns, and what was decided in words that name no patient."""
    columns = ("key", "synthetic_entry", "category", "reference_sha256")
    for key, entry, category, reference in audit.findings[columns].rows():
        yield key, entry, f"{CATEGORY_NAMES[category]} of {reference[:12]}"
    others = defaultdict(list)
    for key in {made.key for made in audit.decisions.rows} - set(audit.findings["key"]):
        others[image_of(key)].append(key)
    others.pop(None, None)
    for content in (content_of("synthetic"), "sha256"):
        images = audit.images.select(content=content, entry="entry").unique(maintain_order=True)
        named = images.filter(images["content"].is_in(list(others))).rows()
        for found, entry in named:
            for key in others[found]:
                yield key, entry, "Withheld" if key.startswith("image:") else "A finding of another audit"
        for found, _ in named:
            others.pop(found, None)


def _free_name(folder: Location, stem: str) -> Location:
    place, number = folder / f"{stem}.html", 1
    while place.exists():
        number += 1
        place = folder / f"{stem}-{number}.html"
    return place

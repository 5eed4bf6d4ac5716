"""The reviewers' decisions, arranged for the sign-off record."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from memscan.release.audit import Audit
from memscan.release.decisions import DISMISSED, OBJECTIONS, WITHDRAWN, Decision, image_of
from memscan.release.held import content_of
from memscan.release.units import with_units
from memscan.report.wording import CATEGORY_NAMES


class Unit(NamedTuple):
    name: str
    entry: str


def flagged_files(audit: Audit) -> Counter[str]:
    """How many flagged files stand where. One confirmation settles a file, and a dismissal needs all its findings."""
    keys = defaultdict(set)
    for key, unit, _ in _findings(audit):
        keys[unit].add(key)
    objected, allowed = audit.decisions.objected, audit.decisions.allowed
    return Counter(
        "confirmed" if own & objected else "dismissed" if own <= allowed else "undecided" for own in keys.values()
    )


def decision_tables(audit: Audit) -> dict[str, dict[Decision, dict[Unit, list[str]]]]:
    """For each of the record's tables: each step that a reviewer took, its files, and what was decided about each."""
    about = defaultdict(list)
    for key, unit, what in (*_findings(audit), *_other_objections(audit)):
        about[key].append((unit, what))
    tables: dict = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for made in audit.decisions.rows:
        objected = made.key in audit.decisions.objected
        if made.decision == WITHDRAWN and (objected or not made.id.startswith(OBJECTIONS)):
            continue  # withdrawing it let nothing ship
        disputed = made.decision == DISMISSED and objected
        table = "objections" if made.decision in OBJECTIONS else "disputed" if disputed else made.decision
        for unit, what in about.get(made.key, ()):
            tables[table][replace(made, key="")][unit].append(what)
    return dict(tables)


def _findings(audit: Audit) -> Iterator[tuple[str, Unit, str]]:
    """A key, what it concerns, and what was found in words that name no patient."""
    units = with_units(audit.images)["synthetic_id", "unit_name", "unit_entry"]
    pairs = audit.findings.join(units, "synthetic_id", maintain_order="left").unique(
        ["key", "unit_name"], keep="first", maintain_order=True
    )
    for key, name, entry, category, real in pairs[
        "key", "unit_name", "unit_entry", "category", "reference_sha256"
    ].rows():
        yield key, Unit(name, entry), f"{CATEGORY_NAMES[category]} of {real[:12]}"
    for key, entry, kind, place in audit.identifiers["key", "synthetic_id", "kind", "place"].rows():
        yield key, Unit(entry, entry), f"Identifier ({kind}) in {place}"


def _other_objections(audit: Audit) -> Iterator[tuple[str, Unit, str]]:
    """The same for images that were withheld, or decided in another audit."""
    keys = defaultdict(list)
    for key in sorted(
        {made.key for made in audit.decisions.rows if made.id.startswith(OBJECTIONS)} - set(audit.findings["key"])
    ):
        keys[image_of(key)].append(key)
    keys.pop(None, None)
    images = with_units(audit.images)
    contents = pl.concat(
        images.select("unit_name", "unit_entry", content=each)
        for each in (content_of("synthetic"), "sha256", "volume_content")
    )
    for name, entry, content in contents.filter(pl.col("content").is_in(list(keys))).unique(maintain_order=True).rows():
        for key in keys[content]:
            yield key, Unit(name, entry), "Withheld" if key.startswith("image:") else "A finding of another audit"

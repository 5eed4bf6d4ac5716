"""The reviewer's units of work, as the page takes them: flagged images, and the closest ones not flagged.

Each item has one or more findings, and each finding has the key of its decision.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from memscan.core.schemas import FLAGGED, Category, Evidence
from memscan.core.summary import Summary
from memscan.release.audit import Audit
from memscan.release.held import content_of
from memscan.release.units import with_units
from memscan.report.wording import score_sentence
from memscan.review import wording
from memscan.review.drawing import LINEUP_SIZE, Comparison

SPOT_CHECKS = 30

Row = dict[str, Any]


@dataclass
class Item:
    kind: str
    name: str
    findings: list[Row] = field(default_factory=list)
    content: str | None = None  # what an objection to it names, whatever the audit
    twins: list[str] = field(default_factory=list)  # files with the same bytes, which share its decisions
    warnings: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    remedy: str = ""


def copy_items(audit: Audit) -> list[Item]:
    """One for each flagged image or volume, with its matches by person. The worst comes first at every level."""
    rank, place = pl.col("category").cast(pl.Enum([category.value for category in FLAGGED])), pl.col("place")
    columns = ("synthetic_id", "unit", "unit_name", "content", "matches_cut", "other_ids")
    pairs = (
        audit.findings.join(_units(audit).select(columns), on="synthetic_id")
        .join(people(audit), on="reference_id")
        .sort(rank, -pl.col("score"), "synthetic_id", "reference_id")
        .with_row_index("place")
        .with_columns(of_unit=place.min().over("unit"), listed_under=pl.col("person").first().over("unit"))
        .sort(pl.col("of_unit").min().over("listed_under"), "of_unit", place.min().over("unit", "person"), place)
    )
    named = set(audit.identifiers["synthetic_id"])
    volumes = {
        (row["synthetic_volume"], row["reference_volume"]): row for row in audit.report.volumes().collect().to_dicts()
    }
    items = []
    for rows in grouped(pairs.to_dicts(), "unit").values():
        name, *twins = distinct(rows, "unit_name")
        findings = [_match(same, audit.report.summary, volumes) for same in grouped(rows, "key").values()]
        for strongest, *_ in grouped(findings, "person").values():
            strongest["comparison"].layercam = True
        warnings = {
            wording.MATCHES_CUT: any(row["matches_cut"] for row in rows),
            wording.ALSO_IDENTIFIER: any(row["synthetic_entry"] in named for row in rows),
        }
        items.append(Item("copy", name, findings, rows[0]["content"], twins, list(filter(warnings.get, warnings))))
    return items


def spot_items(audit: Audit) -> list[Item]:
    """The unflagged images that came closest, and any other that the decisions already keep out."""
    flagged = pl.col("synthetic_id").is_in(audit.findings["synthetic_id"].implode()).any().over("unit")
    unflagged = (
        _units(audit)
        .with_columns(objected=audit.objected, image=content_of("synthetic"))
        .filter(~flagged)
        .filter((pl.col("category") == Category.UNRELATED) & pl.col("foreign_group").is_null() | pl.col("objected"))
        .join(people(audit), left_on="nearest_id", right_on="reference_id", how="left")
        .sort("score", "synthetic_id", descending=[True, False], nulls_last=True)
    )
    closest = unflagged["unit"].unique(maintain_order=True).head(SPOT_CHECKS).implode()
    chosen = unflagged.filter(pl.col("unit").is_in(closest) | pl.col("objected").any().over("unit"))
    items = []
    for rows in grouped(chosen.to_dicts(), "unit").values():
        (name, *twins), row = distinct(rows, "unit_name"), rows[0]
        finding = {
            "key": f"image:{row['image']}",
            "category": "not_flagged",
            "person": row["person"],
            "synthetic": row["synthetic_id"],
            "reference": row["nearest_id"],
            "sentence": wording.spot_sentence(row["score"], audit.report.summary),
            "comparison": Comparison(row["synthetic_id"], row["nearest_id"], (row["other_ids"] or [])[:LINEUP_SIZE]),
        }
        items.append(Item("spot", name, [finding], row["content"], twins))
    return items


def _units(audit: Audit) -> pl.DataFrame:
    content = pl.when(pl.col("row").is_null()).then("unit").otherwise(content_of("synthetic").first().over("unit"))
    return with_units(audit.images).with_columns(content=content)


def people(audit: Audit) -> pl.DataFrame:
    """Each real image's `person`, who goes by the first of their subjects. Format 1 has subjects alone."""
    subject = pl.col("subject").fill_null(pl.col("entry"))
    person = pl.when(pl.col("person").is_null()).then(subject).otherwise(subject.min().over("person"))
    return audit.references.select("reference_id", person=person)


def _match(same: list[Row], summary: Summary, volumes: dict[tuple[str, str], Row]) -> Row:
    """Pairs that share a key differ only in the names of their files, or are the slices of the same two volumes."""
    pair = same[0]
    volume = volumes.get((pair["synthetic_volume"], pair["reference_volume"]))
    others = pair["other_ids"] or list(filter(None, [pair["nearest_unrelated_id"]]))
    others = others[: LINEUP_SIZE if pair["evidence"] == Evidence.SHAPE else 1]
    return {
        "key": pair["key"],
        "category": pair["category"],
        "subject": pair["subject"],
        "person": pair["person"],
        "synthetic": pair["synthetic_id"],
        "reference": pair["reference_id"],
        "twins": distinct(same, "reference_volume" if volume else "reference_id")[1:],
        "volume": volume and wording.volume_sentence(volume),
        "score": pair["score"],
        "strength": wording.strength(pair, summary),
        "sentence": score_sentence(pair["score"], summary),
        "pose": wording.pose_sentence(pair),
        "comparison": Comparison(pair["synthetic_id"], pair["reference_id"], others, pair),
    }


def grouped(rows: Iterable[Row], column: str) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


def distinct(rows: Iterable[Row], column: str) -> list[str]:
    return list(dict.fromkeys(row[column] for row in rows))

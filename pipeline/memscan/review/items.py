"""The reviewer's units of work, as the page takes them: gaps, flagged images, and the closest ones not flagged.

Each item has one or more findings, and each finding has the key of its decision.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from memscan.core.schemas import FLAGGED, Category, Evidence
from memscan.core.summary import Summary
from memscan.release.audit import Audit, KeyedGap, content_of
from memscan.report import wording as report_wording
from memscan.review import wording
from memscan.review.drawing import LINEUP_SIZE, Comparison

SPOT_CHECKS = 30
_FILES_SHOWN = 200
_EXCEPTION_NAME = re.compile(r"(?<= file) \(\w+\)$")  # ends a decoder's reason, and helps only a programmer


@dataclass
class Item:
    kind: str
    name: str
    findings: list[dict[str, Any]] = field(default_factory=list)
    content: str | None = None  # what an objection to it names, whatever the audit
    twins: list[str] = field(default_factory=list)  # files with the same bytes, which share its decisions
    warnings: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    remedy: str = ""


def gap_item(keyed: KeyedGap, summary: Summary) -> Item:
    gap, rows = keyed.gap, keyed.files.head(_FILES_SHOWN).rows()
    files = [f"{entry}: {_EXCEPTION_NAME.sub('', reason)}" if reason else entry for entry, reason in rows]
    if (more := keyed.files.height - _FILES_SHOWN) > 0:
        files.append(f"and {more:,} more, which the report's tables name")
    finding = {"key": keyed.key, "category": gap.code, "sentence": report_wording.gap_sentence(gap)}
    remedy = report_wording.gap_remedy(gap, summary)
    return Item("gap", report_wording.GAP_NAMES[gap.code], [finding], files=files, remedy=remedy)


def copy_items(audit: Audit) -> list[Item]:
    """One for each flagged image or volume, with its matches by person. The worst comes first at every level."""
    rank = pl.col("category").cast(pl.Enum([category.value for category in FLAGGED]))
    place, content = pl.col("place"), "synthetic_sha256"
    pairs = (
        audit.findings.join(audit.images.select("synthetic_id", "matches_cut", "other_ids"), on="synthetic_id")
        .join(_people(audit), on="reference_id")
        .sort(rank, -pl.col("score"), "synthetic_id", "reference_id")
        .with_row_index("place")
        .with_columns(of_image=place.min().over(content), listed_under=pl.col("person").first().over(content))
        .sort(pl.col("of_image").min().over("listed_under"), "of_image", place.min().over(content, "person"), place)
    )
    items = []
    for sha256, rows in _grouped(pairs.to_dicts(), content).items():
        name, *twins = _distinct(rows, "synthetic_entry")
        findings = [_match(same, audit.report.summary) for same in _grouped(rows, "key").values()]
        for strongest, *_ in _grouped(findings, "person").values():
            strongest["comparison"].layercam = True
        warnings = [wording.MATCHES_CUT] if any(row["matches_cut"] for row in rows) else []
        items.append(Item("copy", name, findings, sha256, twins, warnings))
    return items


def spot_items(audit: Audit) -> list[Item]:
    """The unflagged images that came closest, and any other that the decisions already keep out."""
    unflagged = (
        audit.images.filter(~pl.col("sha256").is_in(audit.findings["synthetic_sha256"].implode()))
        .filter((pl.col("category") == Category.UNRELATED) | audit.objected)
        .with_columns(objected=audit.objected, content=content_of("synthetic"))
        .join(_people(audit), left_on="nearest_id", right_on="reference_id", how="left")
        .sort("score", "synthetic_id", descending=[True, False], nulls_last=True)
    )
    closest = unflagged["sha256"].unique(maintain_order=True).head(SPOT_CHECKS).implode()
    chosen = unflagged.filter(pl.col("sha256").is_in(closest) | pl.col("objected").any().over("sha256"))
    items = []
    for sha256, rows in _grouped(chosen.to_dicts(), "sha256").items():
        (name, *twins), row = _distinct(rows, "entry"), rows[0]
        finding = {
            "key": f"image:{row['content']}",
            "category": "not_flagged",
            "person": row["person"],
            "synthetic": row["synthetic_id"],
            "reference": row["nearest_id"],
            "sentence": wording.spot_sentence(row["score"], audit.report.summary),
            "comparison": Comparison(row["synthetic_id"], row["nearest_id"], (row["other_ids"] or [])[:LINEUP_SIZE]),
        }
        items.append(Item("spot", name, [finding], sha256, twins))
    return items


def _people(audit: Audit) -> pl.DataFrame:
    """Each real image's `person`, who goes by the first of their subjects. Format 1 has subjects alone."""
    subject = pl.col("subject").fill_null(pl.col("entry"))
    person = pl.when(pl.col("person").is_null()).then(subject).otherwise(subject.min().over("person"))
    return audit.references.select("reference_id", person=person)


def _match(same: list[dict[str, Any]], summary: Summary) -> dict[str, Any]:
    """Pairs that share a key differ only in the names of their files."""
    pair = same[0]
    others = pair["other_ids"] or list(filter(None, [pair["nearest_unrelated_id"]]))
    others = others[: LINEUP_SIZE if pair["evidence"] == Evidence.SHAPE else 1]
    return {
        "key": pair["key"],
        "category": pair["category"],
        "subject": pair["subject"],
        "person": pair["person"],
        "synthetic": pair["synthetic_id"],
        "reference": pair["reference_id"],
        "twins": _distinct(same, "reference_id")[1:],
        "score": pair["score"],
        "strength": wording.strength(pair, summary),
        "sentence": report_wording.score_sentence(pair["score"], summary),
        "pose": wording.pose_sentence(pair),
        "comparison": Comparison(pair["synthetic_id"], pair["reference_id"], others, pair),
    }


def _grouped(rows: Iterable[dict[str, Any]], column: str) -> dict[str, list[dict[str, Any]]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


def _distinct(rows: Iterable[dict[str, Any]], column: str) -> list[str]:
    return list(dict.fromkeys(row[column] for row in rows))

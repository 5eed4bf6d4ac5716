"""Write the evidence site: one page, and a folder of pictures."""

import hashlib
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import polars as pl

from memscan.core.progress import Progress
from memscan.core.schemas import FLAGGED
from memscan.release import decisions as decisions_file
from memscan.release.audit import Audit, KeyedGap
from memscan.release.folder import new_folder
from memscan.report import wording
from memscan.report.html import render
from memscan.review.evidence import Evidence, gather_evidence
from memscan.storage.location import Location

PAGE_FILE = "index.html"
NOTICE_FILE = "PATIENT-DATA.txt"
NOTICE = f"""This folder holds patient data: real images, and the names of their files and subjects.
Don't forward or publish it, and delete it after sign-off. To review, open {PAGE_FILE} in a browser.
"""
_GAP_FILES_SHOWN = 200


@dataclass(frozen=True)
class Site:
    page: Location
    findings: int
    gaps: int
    warnings: list[str]
    unused_decisions: int


def review(
    report: str | Path | Location,
    out: str | Path | Location,
    decisions: str | Path | Location | None = None,
    *,
    layercam: bool = True,
    progress: Progress | None = None,
) -> Site:
    """Write the site into `out`, a new or empty folder or S3 prefix. It opens with `decisions` already made."""
    audit, folder = Audit(report, decisions), Location.of(out)
    findings = _worst_first(audit)
    with new_folder(folder, audit.report.sources, private=True):
        (folder / NOTICE_FILE).write_bytes(NOTICE.encode())
        with (progress or Progress()).stage("evidence", len(findings)) as advance:
            evidence = gather_evidence(audit, findings, folder, layercam, advance)
        data = {
            "site": uuid.uuid4().hex,
            "formatVersion": decisions_file.FORMAT_VERSION,
            "columns": decisions_file.COLUMNS,
            "formulaStart": decisions_file.FORMULA_START,
            "categories": {
                category: {"name": wording.CATEGORY_NAMES[category], "meaning": wording.CATEGORY_MEANINGS[category]}
                for category in FLAGGED
            },
            "gaps": [_gap(audit, gap) for gap in audit.gaps],
            "findings": [_finding(audit, *pair) for pair in zip(findings, evidence, strict=True)],
        }
        page = render("review/index.html", summary=audit.report.summary, data=data, layercam=layercam)
        (folder / PAGE_FILE).write_bytes(page.encode())
    changed = wording.count_of(sum(bool(found.changed) for found in evidence), "finding")
    warning = f"A file has changed or gone since the scan in {changed}. The page says which."
    warnings = [warning] if any(found.changed for found in evidence) else []
    return Site(folder / PAGE_FILE, len(findings), len(audit.gaps), warnings, audit.unused_decisions)


def _worst_first(audit: Audit) -> list[dict[str, Any]]:
    """Each subject's findings together, and subjects in the order of their worst."""
    rank = pl.col("category").cast(pl.Enum([category.value for category in FLAGGED]))
    return (
        audit.findings.join(audit.images.select("synthetic_id", "matches_cut"), on="synthetic_id")
        .with_columns(pl.col("subject").fill_null(pl.col("reference_entry")))
        .sort(rank, -pl.col("score"), "synthetic_id", "reference_id")
        .with_row_index("place")
        .sort(pl.col("place").min().over("subject"), "place")
        .to_dicts()
    )


def _decidable(audit: Audit, key: str) -> dict[str, Any]:
    standing = audit.decisions.standing.get(key, ())
    earlier = max(standing, key=lambda made: made.decision in decisions_file.OBJECTIONS, default=None)
    # The slot stands for the key in the browser's storage, where room is short.
    return {"key": key, "slot": hashlib.sha256(key.encode()).hexdigest()[:24], "earlier": earlier and asdict(earlier)}


def _gap(audit: Audit, keyed: KeyedGap) -> dict[str, Any]:
    files = [": ".join(filter(None, row)) for row in keyed.files.head(_GAP_FILES_SHOWN).rows()]
    if (more := keyed.files.height - _GAP_FILES_SHOWN) > 0:
        files.append(f"and {more:,} more, which the report's tables name")
    return _decidable(audit, keyed.key) | {
        "category": "gap",
        "code": keyed.gap.code,
        "name": wording.GAP_NAMES[keyed.gap.code],
        "sentence": wording.gap_sentence(keyed.gap),
        "remedy": wording.GAP_REMEDIES[keyed.gap.code],
        "files": files,
    }


def _finding(audit: Audit, row: dict[str, Any], evidence: Evidence) -> dict[str, Any]:
    warnings = [
        f"The {'real' if side == 'reference' else side} file has changed or gone since the scan, so it is not shown. "
        "Ask for a new scan before you decide."
        for side in evidence.changed
    ]
    if row["matches_cut"]:
        warnings.append(
            "This image matches more real images than the report lists, so it stays out even if you dismiss them all. "
            "A scan with a higher max_matches would list the rest."
        )
    return _decidable(audit, row["key"]) | {
        "category": row["category"],
        "subject": row["subject"],
        "synthetic": row["synthetic_id"],
        "entry": row["synthetic_entry"],
        "reference": row["reference_id"],
        "unrelated": row["nearest_unrelated_id"],
        "strength": wording.score_sentence(row["score"], audit.report.summary),
        "pose": _pose(row),
        "pictures": evidence.pictures,
        "warnings": warnings,
    }


def _pose(row: dict[str, Any]) -> str:
    if row["align_xx"] is None:
        return ""
    turn, zoom = abs(row["rotation_degrees"] or 0), row["zoom"] or 1
    steps = {
        "mirrored": row["mirrored"],
        f"turned {turn:.0f}°": turn >= 1,
        "resized": abs(zoom - 1) >= 0.02,
        "inverted (black for white)": row["inverted"],
    }
    taken = " and ".join(step for step, needed in steps.items() if needed)
    return f"To line up, it was {taken}." if taken else "It lines up without turning or resizing."

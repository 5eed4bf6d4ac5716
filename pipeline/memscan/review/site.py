"""Write the evidence site: one page, and a folder of pictures."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memscan.core.progress import Progress
from memscan.core.schemas import FLAGGED
from memscan.release import decisions as decisions_file
from memscan.release.audit import Audit
from memscan.release.folder import new_folder
from memscan.report.html import render
from memscan.report.wording import CATEGORY_MEANINGS, CATEGORY_NAMES, count_of
from memscan.review import wording
from memscan.review.drawing import Comparison
from memscan.review.evidence import draw_evidence
from memscan.review.items import Item, copy_items, gap_item, spot_items
from memscan.storage.location import Location
from memscan.stores.tables import DELIMITERS

PAGE_FILE = "index.html"
NOTICE_FILE = "PATIENT-DATA.txt"
NOTICE = f"""This folder holds patient data: real images, and the names of their files and subjects.
Don't forward or publish it, and delete it after sign-off. To review, open {PAGE_FILE} in a browser.
"""
_FILTERS = {
    "": "All kinds",
    **{kind.value: CATEGORY_NAMES[kind] for kind in FLAGGED},
    "gap": "Gaps",
    "spot": "Not flagged",
}


@dataclass(frozen=True)
class Site:
    page: Location
    files: int  # flagged images and volumes: a reviewer decides each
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
    flagged = copy_items(audit)
    items = [*(gap_item(gap, audit.report.summary) for gap in audit.gaps), *flagged, *spot_items(audit)]
    drawn = [
        (finding, finding.pop("comparison")) for item in items for finding in item.findings if "comparison" in finding
    ]
    with new_folder(folder, audit.report.sources, private=True):
        (folder / NOTICE_FILE).write_bytes(NOTICE.encode())
        with (progress or Progress()).stage("evidence", len(drawn)) as advance:
            draw_evidence(audit, [comparison for _, comparison in drawn], folder, layercam, advance)
        for finding, comparison in drawn:
            finding |= _shown(comparison)
        (folder / PAGE_FILE).write_bytes(_page(audit, items).encode())
    changed = sum(bool(comparison.changed) for _, comparison in drawn)
    warning = f"A file has changed or gone since the scan in {count_of(changed, 'comparison')}. The page says which."
    counts = len(flagged), audit.findings.height, len(audit.gaps)
    return Site(folder / PAGE_FILE, *counts, [warning] if changed else [], audit.unused_decisions)


def _shown(comparison: Comparison) -> dict[str, Any]:
    warnings = [wording.changed_sentence(side) for side in comparison.changed]
    return {"view": comparison.view, "pictures": comparison.pictures, "others": comparison.others, "warnings": warnings}


def _page(audit: Audit, items: list[Item]) -> str:
    summary = audit.report.summary
    present = {item.kind for item in items} | {item.findings[0]["category"] for item in items}
    data = {
        "site": uuid.uuid4().hex,
        "formatVersion": decisions_file.FORMAT_VERSION,
        "columns": decisions_file.COLUMNS,
        "required": decisions_file.REQUIRED,
        "delimiters": DELIMITERS,
        "formulaStart": decisions_file.FORMULA_START,
        "objections": decisions_file.OBJECTIONS,
        "kinds": [
            {"pattern": f"{kind}:{rest}", "choices": choices} for kind, (rest, choices) in decisions_file.KINDS.items()
        ],
        "categories": {kind: {"name": CATEGORY_NAMES[kind], "meaning": CATEGORY_MEANINGS[kind]} for kind in FLAGGED},
        "strengths": wording.STRENGTHS,
        "lineup": wording.LINEUP,
        "decisions": list(map(vars, audit.decisions.rows)),
        "items": list(map(vars, items)),
    }
    return render(
        "review/index.html",
        summary=summary,
        release=summary.provenance.settings.get("release_name"),
        categories={value: name for value, name in _FILTERS.items() if not value or value in present},
        data=data,
    )

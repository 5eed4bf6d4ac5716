"""Write the evidence site: one page, and a folder of pictures."""

import uuid
from dataclasses import dataclass
from pathlib import Path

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
from memscan.review.held import foreign_item, gap_item, identifier_items
from memscan.review.items import Item, Row, copy_items, spot_items
from memscan.review.parts import locate_parts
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
    "identifier": "Identifiers",
    "foreign": "Foreign files",
    "gap": "Gaps",
    "spot": "Not flagged",
}


@dataclass(frozen=True)
class Site:
    page: Location
    files: int  # what a reviewer decides: a flagged image, volume or row of a batch, or a file with identifiers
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
    flagged = [*identifier_items(audit), *copy_items(audit)]
    gaps = [*(gap_item(gap, audit.report.summary) for gap in audit.gaps), *map(foreign_item, audit.foreign)]
    items = [*gaps, *flagged, *spot_items(audit)]
    findings = [finding for item in items for finding in item.findings]
    locate_parts(audit, [finding for finding in findings if "comparison" in finding])
    comparisons = list(dict.fromkeys(each for finding in findings for each in _comparisons(finding)))
    with new_folder(folder, audit.report.sources, private=True):
        (folder / NOTICE_FILE).write_bytes(NOTICE.encode())
        with (progress or Progress()).stage("evidence", len(comparisons)) as advance:
            draw_evidence(audit, comparisons, folder, layercam, advance)
        for finding in findings:
            _fill_in_pictures(finding)
        (folder / PAGE_FILE).write_bytes(_page(audit, items).encode())
    changed = sum(bool(comparison.changed) for comparison in comparisons)
    warning = f"A file has changed or gone since the scan in {count_of(changed, 'comparison')}. The page says which."
    counts = len(flagged), audit.findings.height + audit.identifiers.height, len(gaps)
    return Site(folder / PAGE_FILE, *counts, [warning] if changed else [], audit.unused_decisions)


def _comparisons(finding: Row) -> list[Comparison]:
    return [*filter(None, map(finding.get, ("comparison", "sheet"))), *finding.get("samples", ())]


def _fill_in_pictures(finding: Row) -> None:
    """Replace each of a finding's comparisons with what was drawn of it."""
    changed = dict.fromkeys(side for each in _comparisons(finding) for side in each.changed)
    finding["warnings"] = [wording.changed_sentence(side) for side in changed]
    if drawn := finding.pop("comparison", None):
        finding |= {"view": drawn.view, "pictures": drawn.pictures, "others": drawn.others}
    if (sheet := finding.pop("sheet", None)) and sheet.pictures:
        finding["pictures"]["sheet"], finding["sheetSize"] = sheet.pictures["shipped"], sheet.size
    if samples := finding.pop("samples", None):
        finding["samples"] = [(each.synthetic, each.pictures["shipped"]) for each in samples if each.pictures]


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

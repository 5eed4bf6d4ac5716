"""Say where in its file a compared image lies, if it is a panel of a sheet or a picture beside the main one."""

import polars as pl

from memscan.release.audit import Audit
from memscan.review import wording
from memscan.review.drawing import Comparison
from memscan.review.items import Row

_SHEET_SIDE = 768  # pixels


def locate_parts(audit: Audit, findings: list[Row]) -> None:
    """Give each such finding a `part` sentence and, for a panel, its `sheet` and its `box` there."""
    entries = pl.col("synthetic_id").is_in([finding["synthetic"] for finding in findings]).any().over("entry")
    rows = audit.images.filter(entries & pl.col("part").is_not_null()).select("synthetic_id", "part", "part_of", "box")
    parts = {row["synthetic_id"]: row for row in rows.iter_rows(named=True)}
    sheets: dict[str, Comparison] = {}  # each is drawn once, and the page outlines the panel
    for finding in findings:
        if part := parts.get(finding["synthetic"]):
            finding["part"] = wording.part_sentence(part["part"])
        while part and not part["box"]:  # what was restored from a panel lies where that does
            part = parts.get(part["part_of"])
        if part:
            sheet = sheets.setdefault(part["part_of"], Comparison(part["part_of"], None, overview=_SHEET_SIDE))
            finding |= {"sheet": sheet, "box": part["box"]}

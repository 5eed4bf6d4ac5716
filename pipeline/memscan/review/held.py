"""The items that are no pair of images: gaps, groups of foreign files, and identifiers."""

import re

import numpy as np
import polars as pl

from memscan.core.summary import Summary
from memscan.release.audit import Audit, KeyedGap
from memscan.release.held import ForeignGroup
from memscan.report import wording as report_wording
from memscan.review import wording
from memscan.review.drawing import Comparison
from memscan.review.items import Item, distinct, grouped, people
from memscan.stores.items import PATH

_FILES_SHOWN = 200
_SAMPLES, _CLOSEST_SAMPLES = 24, 6
_SAMPLE_SIDE = 256  # pixels
_EXCEPTION_NAME = re.compile(r"(?<= file) \(\w+\)$")  # ends a decoder's reason, and helps only a programmer


def gap_item(keyed: KeyedGap, summary: Summary) -> Item:
    gap, rows = keyed.gap, keyed.files.rows()
    files = _shortened([f"{entry}: {_EXCEPTION_NAME.sub('', reason)}" if reason else entry for entry, reason in rows])
    finding = {"key": keyed.key, "category": gap.code, "sentence": report_wording.gap_sentence(gap)}
    remedy = report_wording.gap_remedy(gap, summary)
    return Item("gap", report_wording.GAP_NAMES[gap.code], [finding], files=files, remedy=remedy)


def foreign_item(group: ForeignGroup) -> Item:
    """Its samples are those that came closest to a real image, and others from all through the group."""
    ids = group.images["synthetic_id"]
    closest = group.images.sort("score", descending=True, nulls_last=True, maintain_order=True)["synthetic_id"]
    spread = ids.gather(np.linspace(0, len(ids) - 1, _SAMPLES - _CLOSEST_SAMPLES, dtype=int))
    samples = (
        pl.concat([closest.head(_CLOSEST_SAMPLES), spread, ids.head(_SAMPLES)])
        .unique(maintain_order=True)
        .head(_SAMPLES)
    )
    finding = {
        "key": group.key,
        "category": "foreign",
        "sentence": wording.foreign_sentence(len(ids), group.files, len(samples)),
        "samples": [Comparison(image, None, overview=_SAMPLE_SIDE) for image in samples],
    }
    files = _shortened(group.images["entry"].unique(maintain_order=True).to_list())
    return Item("foreign", group.look.capitalize(), [finding], files=files)


def identifier_items(audit: Audit) -> list[Item]:
    """One for each file. Identical files are one item, unless it is their names that hold the identifier."""
    by_name = (pl.col("place") == PATH).any().over("synthetic_id")
    hits = (
        audit.identifiers.join(people(audit), on="reference_id", how="left", maintain_order="left")
        .with_columns(
            pl.col("person").fill_null(pl.col("subject")),
            unit=pl.coalesce(pl.when(~by_name).then("synthetic_sha256"), "synthetic_id"),
        )
        .sort("synthetic_id", "person", maintain_order=True)
    )
    items = []
    for rows in grouped(hits.to_dicts(), "unit").values():
        name, *twins = distinct(rows, "synthetic_id")
        findings = [
            {
                "key": key,
                "category": "identifier",
                "synthetic": hit["synthetic_id"],
                "reference": hit["reference_id"],
                "sentence": wording.IDENTIFIER,
                **{column: hit[column] for column in ("subject", "person", "place", "kind", "identifier")},
            }
            for key, (hit, *_) in grouped(rows, "key").items()
        ]
        items.append(Item("identifier", name, findings, twins=twins))
    return items


def _shortened(files: list[str]) -> list[str]:
    more = len(files) - _FILES_SHOWN
    return files if more <= 0 else [*files[:_FILES_SHOWN], f"and {more:,} more, which the report's tables name"]

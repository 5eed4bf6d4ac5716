"""Assemble a finished scan into its report. summary.json is written last."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
from scipy.special import bdtrc

from memscan.core import schemas
from memscan.core import summary as records
from memscan.core.progress import Progress
from memscan.core.schemas import Category
from memscan.core.settings import Settings
from memscan.reference.changes import changes_since_indexing
from memscan.reference.opening import holdout_overlap
from memscan.reference.stored import StoredIndex
from memscan.reference.subjects import Subjects
from memscan.reference.tiling import too_coarse
from memscan.report.gaps import find_gaps, verdict_of
from memscan.report.html import render_report
from memscan.report.tables import Side, Tally, write_tables
from memscan.search.sharded import ShardedIndex
from memscan.storage.location import Location
from memscan.stores import Listing
from memscan.verdict.calibration import CERTAIN_AGREEMENT
from memscan.verdict.decide import score_of
from memscan.verdict.findings import Findings
from memscan.verdict.measurements import DETAILS

_LIBRARIES = ("ray", "torch", "timm", "faiss-gpu", "faiss-cpu", "numpy", "numba", "opencv-python-headless", "pillow")
_LIBRARIES += ("pydicom", "nibabel", "pyarrow", "polars", "s3fs")  # type: ignore[assignment]


@dataclass(frozen=True)
class ScanRecord:
    """What was scanned, and with what."""

    settings: Settings
    index: StoredIndex
    listings: dict[str, Listing]
    sources: records.Sources
    shards: ShardedIndex
    provenance: dict[str, Any]  # the fields of Provenance that are particular to this scan
    crop: int  # pixels a side of the smallest crop of the reference that the release may hold


def write_report(out: Location, scan: ScanRecord, findings: Findings, progress: Progress) -> records.Summary:
    with progress.stage("report"):
        changes = {name: listing.changed() for name, listing in scan.listings.items()}
        if "reference" not in changes and (since := changes_since_indexing(scan.index)) is not None:
            changes["reference"] = [*scan.index.record.changed, *since]
        tally = Tally(
            Side("reference", scan.index.record.files, changes.get("reference", scan.index.record.changed)),
            Side("synthetic", scan.listings["synthetic"].files, changes["synthetic"]),
            np.linspace(0, 12, 49) if scan.settings.verify else np.linspace(0, 1, 51),
        )
        tally.too_coarse = too_coarse(scan.index.layout.tables(), scan.crop) if scan.settings.partial else 0
        overlap = holdout_overlap(scan.index, findings.rows_in_holdout)
        write_tables(out, Subjects(scan.index.layout.tables), findings, overlap, tally)
    summary = _summarize(scan, findings, tally, len(changes.get("holdout", ())), progress)
    summary.provenance.reference_listed = "reference" in changes
    (out / schemas.SOURCES_FILE).write_bytes(scan.sources.model_dump_json(indent=2).encode())
    (out / schemas.HTML_FILE).write_bytes(render_report(summary).encode())
    (out / schemas.SUMMARY_FILE).write_bytes(summary.model_dump_json(indent=2).encode())
    return summary


def _summarize(
    scan: ScanRecord, findings: Findings, tally: Tally, holdout_changes: int, progress: Progress
) -> records.Summary:
    settings = scan.settings
    membership = findings.membership.result(settings.seed) if findings.membership else None
    gaps = find_gaps(tally, findings.calibration, findings.sensitivity, membership, holdout_changes)
    return records.Summary(
        verdict=verdict_of(tally, gaps),
        gaps=gaps,
        counts=_counts(tally),
        thresholds=_thresholds(findings),
        sensitivity=findings.sensitivity,
        membership=membership,
        false_flags=_false_flags(tally, findings),
        scores=records.ScoreHistogram(
            edges=tally.score_edges.tolist(),
            release=tally.scores.tolist(),
            unrelated=tally.histogram(findings.stranger_scores).tolist(),
        ),
        search=records.Search(
            shards=len(scan.shards.bounds) - 1,
            approximate=scan.shards.approximate,
            recall=findings.search_recall,
            dismissed=findings.dismissed,
        ),
        detail={detail: findings.details[detail] for detail in DETAILS},
        partial_tested=settings.partial and settings.verify,
        verified=settings.verify,
        timings=progress.timings,
        provenance=records.Provenance(
            memscan_version=version("memscan"),
            finished=datetime.now(UTC).replace(microsecond=0),
            libraries={name: found for name in _LIBRARIES if (found := _version(name))},
            **scan.provenance,
        ),
    )


def _counts(tally: Tally) -> records.Counts:
    by_category = {category.value: tally.by_category[category] for category in Category}
    scored = tally.by_category.total()
    return records.Counts(
        reference=tally.reference.counts(),
        synthetic=tally.synthetic.counts(),
        pairs_searched=tally.reference.by_status["scored"] * scored,
        pairs_flagged=tally.pairs,
        by_category=by_category,
        share_by_category={category: count / max(scored, 1) for category, count in by_category.items()},
        subjects=tally.subjects,
        subjects_exposed=len(tally.copies),
        copies_per_subject=dict(sorted(Counter(tally.copies.values()).items())),
        people=tally.people,
        people_exposed=len(tally.copies_of_people),
        people_unnamed=tally.people_unnamed,
        most_copies_of_a_person=max(tally.copies_of_people.values(), default=0),
        volume_pairs=tally.volume_pairs,
        matches_cut=tally.cut,
        identifiers=len(tally.identifiers),
        files_with_identifiers=tally.identifiers["synthetic_id"].n_unique(),
        subjects_identified=tally.identifiers["subject"].n_unique(),
        foreign=tally.foreign,
        foreign_groups=len(tally.looks),
    )


def _thresholds(findings: Findings) -> records.Thresholds:
    settings, card, calibration = findings.settings, findings.card, findings.calibration
    values = calibration.thresholds(max(DETAILS, key=lambda detail: findings.details[detail]))
    fixed, agreement = settings.thresholds.model_dump(exclude_none=True), math.tanh(values["texture"])
    score: float | None = float(score_of(np.log([settings.false_flag_rate]))[0])
    if set(fixed) - {"deviation"} or math.isclose(agreement, CERTAIN_AGREEMENT):
        score = None
    by_cosine = card if not settings.verify else None
    return records.Thresholds(
        source="model" if by_cosine else calibration.source,
        fixed=list(fixed),
        score=by_cosine.alpha if by_cosine else score,
        agreement=agreement,
        deviation=calibration.deviation,
        region_evidence=values["region"],
        coarse_shape=values["coarse"],
        fine_shape=values["fine"],
        aligned_shape=values["aligned"],
        alpha=card.alpha if card else None,
        beta=card.beta if card else None,
    )


def _false_flags(tally: Tally, findings: Findings) -> records.FalseFlags:
    calibration, details, verified = findings.calibration, findings.details, findings.settings.verify
    rates = [calibration.chance_rate(detail) for detail in DETAILS]
    rate = float(np.average(rates, weights=[details[detail] for detail in DETAILS] if details else None))
    files, seen = tally.budgets.scored_and_flagged()
    p_value = float(bdtrc(seen - 1, files, rate)) if seen else 1.0
    # With no flag among n people, a rate above 3/n is ruled out at 95%.
    supported = min(1.0, 3 / max(calibration.subjects, 1))
    return records.FalseFlags(
        budget=findings.settings.false_flag_rate,
        expected=rate * files if verified else None,
        seen=seen,
        p_value=p_value if verified else None,
        significant=p_value < 0.05 if verified else None,
        calibration_subjects=calibration.subjects,
        lowest_supported_rate=supported,
        extrapolated=rate < supported * (1 - 1e-6),
    )


def _version(library: str) -> str | None:
    try:
        return version(library)
    except PackageNotFoundError:
        return None

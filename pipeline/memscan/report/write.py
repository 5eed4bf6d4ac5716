"""Assemble a finished scan into its report. summary.json is written last."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version

import numpy as np
import polars as pl
from scipy.special import bdtrc

from memscan.core import schemas
from memscan.core import summary as records
from memscan.core.progress import Progress
from memscan.core.schemas import Category
from memscan.reference.subjects import Roster
from memscan.report.html import render_report
from memscan.report.tables import Holdout, Side, Tally, write_tables
from memscan.stages.plan import Plan, settings_for_summary
from memscan.storage.location import Location
from memscan.verdict.calibration import Calibration, Yardstick, chance_rate
from memscan.verdict.gaps import decide, find_gaps

_LIBRARIES = ("ray", "torch", "timm", "faiss-gpu", "faiss-cpu", "numpy", "numba", "opencv-python-headless", "pillow")
_LIBRARIES += ("pydicom", "nibabel", "pyarrow", "polars", "s3fs")  # type: ignore[assignment]


@dataclass(frozen=True)
class Results:
    roster: Roster
    labelled: Iterable[pl.DataFrame]
    holdout: Holdout
    calibration: Calibration
    sensitivity: dict[str, records.Sensitivity]
    search: records.Search
    device: str
    changed_while_indexed: list[str]


def write_report(out: Location, plan: Plan, results: Results, progress: Progress) -> records.Summary:
    with progress.stage("report"):
        changes = {name: listing.changed() for name, listing in plan.listings.items()}
        tally = Tally(
            Side("reference", plan.reference_files, changes.get("reference", results.changed_while_indexed)),
            Side("synthetic", plan.listings["synthetic"].files, changes["synthetic"]),
            np.linspace(0, 12, 49) if plan.settings.verify else np.linspace(0, 1, 51),
        )
        write_tables(out, results.roster, results.labelled, results.holdout, tally)
    summary = _summarize(plan, results, tally, len(changes.get("holdout", ())), progress)
    (out / schemas.SOURCES_FILE).write_bytes(plan.sources().model_dump_json(indent=2).encode())
    (out / schemas.HTML_FILE).write_bytes(render_report(summary).encode())
    (out / schemas.SUMMARY_FILE).write_bytes(summary.model_dump_json(indent=2).encode())
    return summary


def _summarize(plan: Plan, results: Results, tally: Tally, holdout_changes: int, progress: Progress) -> records.Summary:
    settings, strangers = plan.settings, results.calibration.strangers
    yardstick = Yardstick.of(results.calibration, settings)
    gaps = find_gaps(tally, strangers, results.sensitivity, holdout_changes, settings)
    pairs = zip(strangers.agreements, strangers.evidence, strict=True)
    unrelated = [yardstick.score(agreement, evidence * settings.partial) for agreement, evidence in pairs]
    return records.Summary(
        verdict=decide(tally, gaps),
        gaps=gaps,
        counts=_counts(tally),
        thresholds=_thresholds(plan, results.calibration, yardstick),
        sensitivity=results.sensitivity,
        false_flags=_false_flags(tally, results.calibration, yardstick),
        scores=records.ScoreHistogram(
            edges=tally.score_edges.tolist(),
            release=tally.scores.tolist(),
            unrelated=tally.histogram(np.array(unrelated if settings.verify else [])).tolist(),
        ),
        search=results.search,
        partial_tested=settings.partial and settings.verify,
        verified=settings.verify,
        timings=progress.timings,
        provenance=records.Provenance(
            memscan_version=version("memscan"),
            finished=datetime.now(UTC).replace(microsecond=0),
            fingerprint=plan.fingerprint,
            listing_hashes=plan.listing_hashes,
            weights_hash=plan.weights_hash,
            settings_hash=plan.settings_hash,
            settings=settings_for_summary(settings),
            device=results.device,
            libraries={name: found for name in _LIBRARIES if (found := _version(name))},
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
        matches_cut=tally.cut,
    )


def _thresholds(plan: Plan, calibration: Calibration, yardstick: Yardstick) -> records.Thresholds:
    card, bars = plan.weights.card, yardstick.bars()
    by_cosine = card if not plan.settings.verify else None
    return records.Thresholds(
        source="model" if by_cosine else calibration.strangers.source,
        fixed=list(plan.settings.thresholds.model_dump(exclude_none=True)),
        score=by_cosine.alpha if by_cosine else yardstick.score(bars.agreement, -math.inf),
        agreement=bars.agreement,
        deviation=yardstick.deviation,
        region_evidence=bars.evidence,
        alpha=card.alpha if card else None,
        beta=card.beta if card else None,
    )


def _false_flags(tally: Tally, calibration: Calibration, yardstick: Yardstick) -> records.FalseFlags:
    rate, files, seen = chance_rate(calibration, yardstick), tally.synthetic.scored_entries, tally.flagged_entries
    p_value = float(bdtrc(seen - 1, files, rate)) if seen else 1.0
    subjects = calibration.strangers.subjects
    supported = min(1.0, 3 / max(subjects, 1))  # with no flag among n people, a rate above 3/n is ruled out at 95%
    return records.FalseFlags(
        budget=yardstick.rate,
        expected=rate * files,
        seen=seen,
        p_value=p_value,
        significant=p_value < 0.05,
        calibration_subjects=subjects,
        lowest_supported_rate=supported,
        extrapolated=rate < supported * (1 - 1e-6),
    )


def _version(library: str) -> str | None:
    try:
        return version(library)
    except PackageNotFoundError:
        return None

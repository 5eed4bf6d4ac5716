"""The reasons why an audit can't vouch for a release, and the verdict."""

from memscan.core.schemas import Category
from memscan.core.settings import Settings
from memscan.core.summary import (
    PARTIAL_RECALL,
    SIGNIFICANT,
    WHOLE_RECALL,
    Gap,
    GapCode,
    Membership,
    Sensitivity,
    Verdict,
)
from memscan.report.tables import Tally
from memscan.verdict.calibration import Calibration


def find_gaps(
    tally: Tally,
    calibration: Calibration,
    sensitivity: dict[str, Sensitivity],
    membership: Membership | None,
    holdout_changes: int,
) -> list[Gap]:
    settings = calibration.settings
    sides = tally.reference, tally.synthetic
    empty_sides, scored = sum(not side.scored_entries for side in sides), tally.by_category.total()
    counts = {
        GapCode.UNSCORED_REFERENCE: tally.reference.unscored_entries,
        GapCode.UNSCORED_SYNTHETIC: tally.synthetic.unscored_entries,
        GapCode.NOTHING_SCORED: empty_sides,
        GapCode.FEW_SUBJECTS: max(calibration.subjects, 1) if calibration.source == "fallback" else 0,
        GapCode.LOW_SENSITIVITY: 0 if empty_sides else _missed_canaries(sensitivity, settings),
        GapCode.MISMATCH: tally.foreign if 2 * tally.foreign > scored else 0,
        GapCode.HOLDOUT_OVERLAP: sum(side.in_holdout for side in sides),
        GapCode.CLOSER_THAN_HOLDOUT: membership.images if membership and membership.p_value < SIGNIFICANT else 0,
        GapCode.CHANGED_INPUT: sum(len(side.changed) for side in sides) + holdout_changes,
        GapCode.SWAPPED_STORES: tally.named_files,
        GapCode.REDUCED_SCAN: (not settings.partial) + (not settings.verify) + tally.headers_unread + tally.too_coarse,
    }
    return [Gap(code=code, count=count) for code, count in counts.items() if count]


def verdict_of(tally: Tally, gaps: list[Gap]) -> Verdict:
    if tally.pairs or len(tally.identifiers):
        return Verdict.FINDINGS
    return Verdict.INCONCLUSIVE if gaps else Verdict.NO_FINDINGS


def _missed_canaries(sensitivity: dict[str, Sensitivity], settings: Settings) -> int:
    """Of the kinds whose recall is too low. Few planted means that most references are too empty to be matched."""
    kinds = [((Category.EXACT, Category.NEAR), WHOLE_RECALL)]
    if settings.partial and settings.verify:
        kinds.append(((Category.PARTIAL,), PARTIAL_RECALL))  # type: ignore[arg-type]
    missed = 0
    for categories, least in kinds:
        planted, found = (sum(getattr(sensitivity[c], name) for c in categories) for name in ("planted", "found"))
        if planted < settings.canaries / 2 or found / planted < least:
            missed += max(planted - found, 1)
    return missed

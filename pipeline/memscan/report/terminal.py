"""The short result that a scan prints."""

from memscan.core.schemas import FLAGGED, HTML_FILE
from memscan.core.summary import Summary
from memscan.report.wording import (
    CATEGORY_NAMES,
    chance_sentence,
    count_of,
    gap_remedy,
    gap_sentence,
    membership_sentence,
    people_sentence,
    recollection_sentence,
    verdict_sentence,
    volume_sentence,
)


def result_lines(summary: Summary, out: str) -> list[str]:
    lines = ["", f"Verdict: {summary.verdict}", verdict_sentence(summary), ""]
    for category in FLAGGED:
        canaries = summary.sensitivity[category]
        tested = f"found {canaries.found} of {canaries.planted} canaries" if canaries.planted else "not tested"
        lines.append(f"  {CATEGORY_NAMES[category]:<16} {summary.counts.by_category[category]:>9,}   ({tested})")
    lines += ["", chance_sentence(summary), recollection_sentence(summary), membership_sentence(summary)]
    if summary.counts.pairs_flagged:
        lines.append(people_sentence(summary))
    if summary.counts.volume_pairs:
        lines.append(volume_sentence(summary))
    if summary.counts.matches_cut:
        lines.append(f"The list of matches was cut for {count_of(summary.counts.matches_cut, 'image')} (max_matches).")
    lines += [f"Gap {gap.code}: {gap_sentence(gap)} {gap_remedy(gap, summary)}" for gap in summary.gaps]
    return [*lines, f"Report: {out.rstrip('/')}/{HTML_FILE}"]

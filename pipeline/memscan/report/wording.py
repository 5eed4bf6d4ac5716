"""A report's results in plain words, for the pages and the terminal alike."""

from memscan.core.schemas import Category
from memscan.core.summary import Gap, GapCode, Summary, Verdict

CATEGORY_NAMES = {
    Category.EXACT: "Exact duplicate",
    Category.NEAR: "Near duplicate",
    Category.PARTIAL: "Partial copy",
    Category.UNRELATED: "Unrelated",
}

CATEGORY_MEANINGS = {
    Category.EXACT: "The same picture as a real image, even if it was turned, mirrored, resized or blurred.",
    Category.NEAR: "The same anatomy as a real image, with small differences.",
    Category.PARTIAL: "One region comes from a real image, and the rest does not.",
    Category.UNRELATED: "No more like any real image than a stranger's image would be.",
}

GAP_NAMES = {
    GapCode.UNSCORED_REFERENCE: "Real files not scored",
    GapCode.UNSCORED_SYNTHETIC: "Synthetic files not scored",
    GapCode.NOTHING_SCORED: "Nothing was compared",
    GapCode.FEW_SUBJECTS: "Too few people",
    GapCode.LOW_SENSITIVITY: "Test copies were missed",
    GapCode.MISMATCH: "Different kinds of image",
    GapCode.HOLDOUT_OVERLAP: "The holdout overlaps",
    GapCode.CHANGED_INPUT: "Files changed",
    GapCode.REDUCED_SCAN: "Tests were turned off",
}

GAP_REMEDIES = {
    GapCode.UNSCORED_REFERENCE: "Repair or convert those files and scan again.",
    GapCode.UNSCORED_SYNTHETIC: "The export leaves them out. To ship them, repair or convert them and scan again.",
    GapCode.NOTHING_SCORED: "Check that the scan was pointed at the right folders, and scan again.",
    GapCode.FEW_SUBJECTS: "Scan again with a holdout: real images of people who were not in the training set.",
    GapCode.LOW_SENSITIVITY: "Scan again with a model trained on these images (memscan train).",
    GapCode.MISMATCH: "Check that the reference is the set that this generator was trained on.",
    GapCode.HOLDOUT_OVERLAP: "Take the shared people out of the holdout and scan again.",
    GapCode.CHANGED_INPUT: "Scan again while nothing writes to the images.",
    GapCode.REDUCED_SCAN: "Scan again with every test turned on.",
}


def count_of(count: int, one: str, many: str | None = None) -> str:
    """'1 file', '1,200 files'."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def percent(share: float) -> str:
    """Never rounds some to none, or most to all."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{round(100 * share, 1):g}%"


def flagged_images(summary: Summary) -> int:
    return sum(count for category, count in summary.counts.by_category.items() if category != Category.UNRELATED)


def verdict_sentence(summary: Summary) -> str:
    counts = summary.counts
    scored = count_of(sum(counts.by_category.values()), "synthetic image")
    if summary.verdict == Verdict.FINDINGS:
        flagged = flagged_images(summary)
        return (
            f"{flagged:,} of {scored} {'appears' if flagged == 1 else 'appear'} to copy a real training image, "
            f"exposing {count_of(counts.subjects_exposed, 'subject')}."
        )
    if summary.verdict == Verdict.INCONCLUSIVE:
        return (
            f"No copy was found in {scored}, but the audit can't vouch for this release: "
            f"it has {count_of(len(summary.gaps), 'gap')}."
        )
    return f"No copy of a real training image was found in {scored}."


def gap_sentence(gap: Gap) -> str:
    match gap.code:
        case GapCode.UNSCORED_REFERENCE:
            files = count_of(gap.count, "reference file")
            return f"{files} could not be read or had too few pixels, so copies of those would go unnoticed."
        case GapCode.UNSCORED_SYNTHETIC:
            files = count_of(gap.count, "synthetic file")
            return f"{files} could not be read or had too few pixels, and went unchecked."
        case GapCode.NOTHING_SCORED:
            return "The reference or the release has no usable image, so nothing was compared."
        case GapCode.FEW_SUBJECTS:
            return "There are too few different people among the real images to measure how alike strangers look."
        case GapCode.LOW_SENSITIVITY:
            return "The scan missed too many of the copies that it planted as a test, so it may have missed real ones."
        case GapCode.MISMATCH:
            return "Most of the release is another kind of image than the reference, which may be the wrong set."
        case GapCode.HOLDOUT_OVERLAP:
            return "The holdout shares people or images with the reference or the release, so it is no fair yardstick."
        case GapCode.CHANGED_INPUT:
            return f"{count_of(gap.count, 'file')} changed during the scan, so the results may not describe them."
        case GapCode.REDUCED_SCAN:
            return "The search for partial copies or the pixel-by-pixel comparison was turned off."


def chance_sentence(summary: Summary) -> str:
    """Flags seen, against those that look-alikes would earn with no copying at all."""
    flags = summary.false_flags
    expected = f"{flags.expected:,.0f}" if flags.expected >= 10 else f"{flags.expected:.2g}"
    seen = (
        f"{count_of(flags.seen, 'synthetic file')} {'was' if flags.seen == 1 else 'were'} flagged, "
        f"where chance resemblance alone would flag about {expected}."
    )
    if not flags.seen:
        return seen
    if flags.significant:
        return f"{seen} That is more than chance can explain."
    return f"{seen} Chance could explain that many, but any one of them may still be a true copy."


def score_sentence(score: float, summary: Summary) -> str:
    """A score is about -log10 of the chance that an unrelated image scores as high."""
    if not summary.verified:
        return f"Only a model judged this pair: it put their likeness at {score:.2f}, where 1 is identical."
    scale = f"(score {score:,.1f}; flags start at {summary.thresholds.score:.1f})"
    if score >= 6:
        return f"The likeness is far beyond chance {scale}."
    odds = float(f"{10**score:.1g}")
    return f"It could be chance: about 1 unrelated image in {odds:,.0f} looks as alike {scale}."


def unused_decisions_sentence(count: int) -> str:
    return f"{count_of(count, 'decision')} in the decisions file matched no finding or gap of this audit."

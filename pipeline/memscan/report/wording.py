"""A report's results in plain words, for the pages and the terminal alike."""

from memscan.core.schemas import Category
from memscan.core.summary import SIGNIFICANT, WHOLE_RECALL, Gap, GapCode, Summary, Verdict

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
    GapCode.CLOSER_THAN_HOLDOUT: "Closer to the training set than to other people",
    GapCode.CHANGED_INPUT: "Files changed",
    GapCode.SWAPPED_STORES: "The two stores may be swapped",
    GapCode.REDUCED_SCAN: "Tests were turned off",
}

_GAP_REMEDIES = {
    GapCode.UNSCORED_REFERENCE: "Repair or convert those files and scan again.",
    GapCode.UNSCORED_SYNTHETIC: (
        "The export leaves them out. To ship them, repair or convert the unread ones and scan again, "
        "and accept the foreign ones by group in `memscan review`."
    ),
    GapCode.NOTHING_SCORED: "Check that the scan was pointed at the right folders, and scan again.",
    GapCode.FEW_SUBJECTS: "Scan again with a holdout: real images of people who were not in the training set.",
    GapCode.MISMATCH: "Check that the reference is the set that this generator was trained on.",
    GapCode.HOLDOUT_OVERLAP: "Take the shared people out of the holdout and scan again.",
    GapCode.CLOSER_THAN_HOLDOUT: (
        "If the holdout was drawn like the training set, stop the generator's training earlier or give it more images. "
        "If not, scan again with a holdout that was."
    ),
    GapCode.CHANGED_INPUT: "Scan again while nothing writes to the images, with a new index if one was used.",
    GapCode.SWAPPED_STORES: "Check that --reference is the real images and --synthetic the generated ones.",
    GapCode.REDUCED_SCAN: "Scan again with every test turned on, a higher max_tiles, and a new index if one was used.",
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


def people_exposed(summary: Summary) -> str:
    """Format 1 counted only subjects."""
    counts = summary.counts
    if counts.people_exposed is None:
        return count_of(counts.subjects_exposed, "subject")
    by_images = " (counted by their images alone)" if counts.people_unnamed == counts.people else ""
    return count_of(counts.people_exposed, "person", "people") + by_images


def people_sentence(summary: Summary) -> str:
    """What the count of people rests on."""
    counts = summary.counts
    if counts.people is None:
        return "Where the scan wasn't told whose images are whose, one person may count as several subjects."
    people = count_of(counts.people, "person", "people")
    if not counts.people_unnamed:
        return f"The reference names {count_of(counts.subjects, 'subject')}, whose images show {people}."
    which = "any" if counts.people_unnamed == counts.people else f"{counts.people_unnamed:,}"
    return (
        f"No id names {which} of the reference's {people}, so that count rests on images alone: "
        "a person whose scans differ much counts more than once."
    )


def volume_sentence(summary: Summary) -> str:
    pairs = count_of(summary.counts.volume_pairs, "finding")
    return f"The flagged slices of volumes add up to {pairs}, one for each synthetic volume and the real one it copies."


def verdict_sentence(summary: Summary) -> str:
    counts = summary.counts
    scored = count_of(sum(counts.by_category.values()), "synthetic image")
    if summary.verdict == Verdict.FINDINGS:
        flagged = flagged_images(summary)
        named = identifier_sentence(summary) if counts.identifiers else ""
        if not flagged:
            return f"{named} No copy was found in {scored}."
        return (
            f"{flagged:,} of {scored} {'appears' if flagged == 1 else 'appear'} to copy a real training image, "
            f"exposing {people_exposed(summary)}. {named}"
        ).rstrip()
    if summary.verdict == Verdict.INCONCLUSIVE:
        return (
            f"No copy was found in {scored}, but the audit can't vouch for this release: "
            f"it has {count_of(len(summary.gaps), 'gap')}."
        )
    return f"No copy of a real training image was found in {scored}."


def identifier_sentence(summary: Summary) -> str:
    files, subjects = summary.counts.files_with_identifiers, summary.counts.subjects_identified
    if not files:
        return "No subject's id, name or UID was found in the release's file names, headers or text."
    return f"{count_of(files, 'file holds', 'files hold')} an id, name or UID of {count_of(subjects, 'real subject')}."


def gap_sentence(gap: Gap) -> str:
    match gap.code:
        case GapCode.UNSCORED_REFERENCE:
            files = count_of(gap.count, "reference file")
            return f"{files} could not be read or had too few pixels, so copies of those would go unnoticed."
        case GapCode.UNSCORED_SYNTHETIC:
            files = count_of(gap.count, "synthetic file")
            return f"{files} went unchecked: unreadable in whole or in part, too small, or unlike any reference image."
        case GapCode.NOTHING_SCORED:
            return "The reference or the release has no usable image, so nothing was compared."
        case GapCode.FEW_SUBJECTS:
            return "There are too few different people among the real images to measure how alike strangers look."
        case GapCode.LOW_SENSITIVITY:
            return "The scan missed too many of the copies that it planted as a test, so it may have missed real ones."
        case GapCode.MISMATCH:
            return "Most of the release is another kind of image than the reference, which may be the wrong set."
        case GapCode.HOLDOUT_OVERLAP:
            return "The holdout shares people or images with the reference or the release, so it is no fair control."
        case GapCode.CLOSER_THAN_HOLDOUT:
            return (
                "The images that weren't flagged lie closer to the training set than to the holdout, beyond chance. "
                "Either the generator memorized its training set too vaguely for single images to be flagged, "
                "or the holdout comes from another population, such as another hospital or scanner."
            )
        case GapCode.CHANGED_INPUT:
            files = count_of(gap.count, "file")
            return (
                f"{files} changed during the scan or since the index was built, so the results may not describe them."
            )
        case GapCode.SWAPPED_STORES:
            files = count_of(gap.count, "file")
            return f"Patients' names are in the headers of {files} of the release, and of none of the reference."
        case GapCode.REDUCED_SCAN:
            return (
                "The search for partial copies or the pixel-by-pixel comparison was turned off, "
                "or large real images were not indexed in tiles as small as the release's images, "
                "or the index is too old to hold the names and UIDs of its DICOM files."
            )


def gap_remedy(gap: Gap, summary: Summary) -> str:
    return _sensitivity_remedy(summary) if gap.code == GapCode.LOW_SENSITIVITY else _GAP_REMEDIES[gap.code]


def _sensitivity_remedy(summary: Summary) -> str:
    """The cause of most of the misses, among the canaries whose recall is too low."""
    whole = [each for category, each in summary.sensitivity.items() if category != Category.PARTIAL]
    enough = sum(each.found for each in whole) >= WHOLE_RECALL * sum(each.planted for each in whole) > 0
    low = [each for category, each in summary.sensitivity.items() if (category == Category.PARTIAL) == enough]
    missed = sum(each.planted - each.found for each in low)
    if 2 * sum(each.missed_as_empty for each in low) >= missed:
        return "Many reference images show too little to be matched. Look through the release for copies of those."
    if set(summary.thresholds.fixed) - {"deviation"}:
        return "The settings fix a threshold, which may be too high. Scan again without it."
    if 2 * summary.detail.get("sharp", 0) < sum(summary.detail.values()):
        what = "a copied region" if enough else "some copies"
        return f"Most of the release is too small or blurry to show {what}. Scan it at full size if it has one."
    if 2 * sum(each.missed_in_retrieval for each in low) > missed:
        if enough:
            return "The search didn't find the regions' sources, as happens where images have little fine detail."
        return "The search didn't propose the sources. Scan again with a model trained on these images (memscan train)."
    if summary.thresholds.source == "holdout":
        return "The sources were found, but strangers are so alike that thresholds are high. Raise false_flag_rate."
    return (
        "The sources were found, but the thresholds are high, perhaps because the reference repeats people. "
        "Scan again with a holdout, or say whose images are whose (--subject-pattern)."
    )


def recollection_sentence(summary: Summary) -> str:
    near = summary.sensitivity.get(Category.NEAR)
    if not near or not any(each.planted for each in near.by_strength.values()):
        return "Blurry recollections of a real image were not tested."
    if near.found_down_to is None:
        return "Blurry recollections of a real image were often missed, even strong ones."
    return (
        f"Blurry recollections were found reliably down to a strength of {percent(near.found_down_to)}, "
        "which is one person's share in a mix of several. Weaker ones may be missed."
    )


def membership_sentence(summary: Summary) -> str:
    membership = summary.membership
    if not membership:
        return "Whether the release gives away who was trained on was not tested: that needs a holdout."
    if not membership.images:
        return "No unflagged image is left to give away who was trained on."
    attack = (
        "Shown one person who was trained on and one who wasn't, an attacker with the unflagged images would pick the "
        f"right one {round(100 * membership.auc)} times in 100, where guessing gets 50."
    )
    if membership.p_value < SIGNIFICANT:
        return f"{attack} Those images lean towards the training set by more than chance can explain."
    return f"{attack} Chance can explain how far those images lean towards the training set."


def chance_sentence(summary: Summary) -> str:
    """Flags seen, against those that look-alikes would earn with no copying at all."""
    flags = summary.false_flags
    if flags.expected is None:
        return f"{count_of(flags.seen, 'synthetic file')} flagged. Without verification, chance can't be estimated."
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
    start = summary.thresholds.score
    scale = f"(score {score:,.1f}" + (")" if start is None else f"; flags start at {start:.1f})")
    if score >= 6:
        return f"The likeness is far beyond chance {scale}."
    odds = float(f"{10**score:.1g}")
    return f"It could be chance: about 1 unrelated image in {odds:,.0f} looks as alike {scale}."


def unused_decisions_sentence(count: int) -> str:
    return f"{count_of(count, 'decision')} in the decisions file matched no finding or gap of this audit."

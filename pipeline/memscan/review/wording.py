"""What the evidence site says of a match, in plain words."""

import math
from typing import Any

from memscan.core.schemas import Evidence
from memscan.core.summary import Summary
from memscan.report.wording import count_of
from memscan.stores.decoders.parts import PANEL, SHEET, UNWRAPPED
from memscan.stores.items import CUT, MOSAIC, OBLIQUE_CUT, SQUARE_PIXELS

STRENGTHS = {"strong": "Strong", "moderate": "Moderate", "weak": "Weak"}  # the strongest first
# By how much a score must pass the threshold. Each step of 1 is ten times harder to reach by chance.
_MODERATE_MARGIN, _STRONG_MARGIN = 1, 3

LINEUP = (
    "The real images are shown at the synthetic one's level of detail. "
    "Is it clearly more like the first than like the other people?"
)
MATCHES_CUT = (
    "This image matches more real images than the report lists, so it stays out even if you dismiss them all. "
    "A scan with a higher max_matches would list the rest."
)
ALSO_IDENTIFIER = "This file also holds an identifier, which is listed apart. It ships only if that is dismissed too."
IDENTIFIER = (
    "This file holds text that also identifies a real subject, apart from letter case and punctuation. "
    "Dismiss it only if the two are the same by coincidence."
)
_PARTS = {
    PANEL: "This is one panel of a sheet, and the sheet ships whole or not at all.",
    SHEET: "This is a whole sheet of panels.",
    CUT: "This picture was cut across the slices of its volume.",
    OBLIQUE_CUT: "This picture was cut at a slant through its volume.",
    MOSAIC: "This is a whole mosaic of slices.",
    SQUARE_PIXELS: "Its pixels are not square. It is shown in its true proportions.",
    UNWRAPPED: "Its values wrapped round when it was saved. It is shown restored, as anybody could restore it.",
}


def strength(pair: dict[str, Any], summary: Summary) -> str:
    if pair["evidence"] == Evidence.PIXELS:  # beyond doubt, however little the image shows
        return "strong"
    margin = pair["score"] - (summary.thresholds.score or -math.log10(summary.false_flags.budget))
    if not summary.verified or margin < _MODERATE_MARGIN:  # a model's estimate alone is never more than weak
        return "weak"
    return "moderate" if margin < _STRONG_MARGIN else "strong"


def spot_sentence(score: float | None, summary: Summary) -> str:
    if score is None or summary.thresholds.score is None:
        return "The scan did not flag this."
    return f"The scan did not flag this image (score {score:.2f}; flags start at {summary.thresholds.score:.2f})."


def part_sentence(part: str) -> str:
    return _PARTS.get(part, f"This image is a part of its file ({part}), which a viewer may not show.")


def foreign_sentence(images: int, files: int, samples: int) -> str:
    shown = "All are shown." if samples == images else f"Only {samples} are shown, the closest to a real image first."
    return (
        f"{count_of(images, 'image')} in {count_of(files, 'file')} {'is' if images == 1 else 'are'} so unlike the real "
        f"ones that the scan can't tell whether anything was copied. {shown}"
    )


def changed_sentence(side: str) -> str:
    return (
        f"The {'real' if side == 'reference' else side} file has changed or gone since the scan, so it is not shown. "
        "Ask for a new scan before you decide."
    )


def pose_sentence(pair: dict[str, Any]) -> str:
    if pair.get("align_xx") is None:
        return ""
    taken = _steps(pair)
    return f"To line up, it was {taken}." if taken else "It lines up without turning or resizing."


def volume_sentence(volume: dict[str, Any]) -> str:
    """Of a row of volumes.parquet."""
    matching = f"{count_of(volume['slices'], 'slice')} of this volume {'matches' if volume['slices'] == 1 else 'match'}"
    found = f"{matching} {volume['reference_volume']}. The strongest is shown, and one decision covers them all."
    if not volume["agreeing"]:
        return found
    pose = f"once it is {taken}" if (taken := _steps(volume)) else "without turning or resizing"
    return f"{found} {volume['agreeing']:,} agree that the two volumes line up {pose}."


def _steps(pose: dict[str, Any]) -> str:
    turn, zoom = abs(pose["rotation_degrees"] or 0), pose["zoom"] or 1
    steps = {
        "mirrored": pose["mirrored"],
        f"turned {turn:.0f}°": turn >= 1,
        "resized": abs(zoom - 1) >= 0.02,
        "inverted (black for white)": pose.get("inverted"),
    }
    return " and ".join(step for step, needed in steps.items() if needed)

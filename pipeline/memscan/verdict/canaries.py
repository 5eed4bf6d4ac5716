"""Copies of reference images that a scan plants, to measure whether it would have found a leak."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from memscan.core.schemas import Category
from memscan.core.settings import Settings
from memscan.core.summary import Recall, Sensitivity
from memscan.similarity import perturb
from memscan.similarity.agreement import agreement, compare_windows
from memscan.similarity.alignment import Alignment
from memscan.similarity.planes import Plane, as_plane, resize
from memscan.verdict.examine import Query
from memscan.verdict.labels import Labeller

REGION_SIDES = (0.15, 0.2, 0.25, 0.35)  # of the image's shorter side
NOT_PLANTED, FOUND, MISSED_IN_RETRIEVAL, MISSED_IN_VERIFICATION = range(4)


class Canary(NamedTuple):
    number: int
    category: Category
    side: float  # of the region, for a partial copy
    source: int  # a reference row
    other: int  # another person's row, to mix in or to paste into


def plan_canaries(people: np.ndarray, digests: np.ndarray, settings: Settings) -> list[Canary]:
    kinds = [(Category.EXACT, 0.0), (Category.NEAR, 0.0)] * settings.canaries
    if settings.partial and settings.verify:
        kinds += [(Category.PARTIAL, side) for side in REGION_SIDES] * (settings.canaries // 2)
    # From the far end of the order that the fit and the calibration draw from.
    rows = np.argsort(digests, kind="stable")[::-1][: len(kinds)]
    rng = perturb.stream(settings.seed, "canary plan")
    canaries = []
    for number, (category, side) in enumerate(kinds):
        source = int(rows[number] if number < len(rows) else rng.choice(rows))
        others = rows[people[rows] != people[source]]
        if len(others) or category != Category.PARTIAL:
            canaries.append(Canary(number, category, side, source, int(rng.choice(others)) if len(others) else source))
    return canaries


def fly_canaries(labeller: Labeller, canaries: Sequence[Canary], trials: int) -> np.ndarray:
    """What became of each. `trials` is the number of planes in a typical file of the release."""
    examiner, people = labeller.examiner, labeller.examiner.people
    images = examiner.reference.images(row for canary in canaries for row in (canary.source, canary.other))
    planted = {n: canary for n, canary in enumerate(canaries) if _shows_anatomy(images[canary.source].plane)}
    queries = [
        Query(
            _plant(canary, images[canary.source].plane, images[canary.other].plane, examiner.settings.seed),
            trials,
            people[canary.other] if canary.category == Category.PARTIAL else None,  # the host stands for a stranger
        )
        for canary in planted.values()
    ]
    fates = np.full(len(canaries), NOT_PLANTED)
    for (position, canary), outcome in zip(planted.items(), labeller.outcomes(queries), strict=True):
        if people[canary.source] in people[list(outcome.findings)]:
            fates[position] = FOUND
        else:
            fates[position] = MISSED_IN_VERIFICATION if canary.source in outcome.examined else MISSED_IN_RETRIEVAL
    return fates


def sensitivity(canaries: Sequence[Canary], fates: np.ndarray) -> dict[str, Sensitivity]:
    def recall(category: Category, side: float | None = None) -> Recall:
        chosen = [canary.category == category and side in (None, canary.side) for canary in canaries]
        _, found, unretrieved, unverified = np.bincount(fates[np.array(chosen, bool)], minlength=4).tolist()
        planted = found + unretrieved + unverified
        low, high = wilson_interval(found, planted) if planted else (None, None)
        return Recall(
            planted=planted,
            found=found,
            recall=found / planted if planted else None,
            low=low,
            high=high,
            missed_in_retrieval=unretrieved,
            missed_in_verification=unverified,
        )

    sizes = {str(side): recall(Category.PARTIAL, side) for side in REGION_SIDES}
    return {
        category.value: Sensitivity(
            **dict(recall(category)), by_region_side=sizes if category == Category.PARTIAL else {}
        )
        for category in (Category.EXACT, Category.NEAR, Category.PARTIAL)
    }


def wilson_interval(found: int, planted: int) -> tuple[float, float]:
    """At 95%. Written out because importing scipy.stats would add a second to every scan."""
    z = 1.959964
    middle, half = found + z * z / 2, z * (found * (planted - found) / planted + z * z / 4) ** 0.5
    low, high = (middle - half) / (planted + z * z), (middle + half) / (planted + z * z)
    return low if found else 0.0, high if found < planted else 1.0


def _shows_anatomy(plane: Plane) -> bool:
    """A nearly empty slice matches nobody, by design, so it is no test."""
    return agreement(compare_windows(plane, plane, Alignment(np.eye(3), 1.0, 1.0))) > 0.5


def _plant(canary: Canary, source: Plane, other: Plane, seed: int) -> Plane:
    rng, image = perturb.stream(seed, "canary", canary.number), source.at_source_size()
    stranger = resize(other.at_source_size(), image.shape)
    if canary.category == Category.NEAR:
        image = perturb.misremember(rng, image, stranger)
    elif canary.category == Category.PARTIAL:
        image = perturb.graft(rng, stranger, image, canary.side, moved=rng.random() < 0.5)
    return as_plane(perturb.regenerate(rng, image))

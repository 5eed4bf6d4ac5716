"""Images of known origin that go through a scan beside the release: strangers to calibrate it, and canaries to test it.

Each is made as small, blurry and noisy as some image of the release, so that what it shows is true of the release.
"""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
import polars as pl

from memscan.core.schemas import Category
from memscan.similarity import perturb
from memscan.similarity.agreement import agreement, compare_windows, extent_of
from memscan.similarity.alignment import Alignment
from memscan.similarity.detail import Quality, imitate
from memscan.similarity.planes import Plane, resize
from memscan.verdict.calibration import MIN_SUBJECTS
from memscan.verdict.context import VOLUME_PLANES, Context, Query, RealImages

STRANGER, RECOLLECTION = "stranger", "recollection"  # the other kinds are the three categories
REGION_SIDES = (0.15, 0.2, 0.25, 0.35)  # of the image's shorter side
STRENGTHS = (0.8, 0.6, 0.45, 0.3, 0.2)  # the source's share of a recollection
_MIXED_IN = 8  # other people in a recollection
_STRANGERS_PER_CANARY = 4  # the least number; a small set is used several times, changed anew each time
_FEWEST_OF_A_DETAIL, _MOST_STRANGERS = 80, 30_000
_AS_IT_IS = Quality(1.0, math.inf, 0.0)
_SLICES_PER_SOURCE = 3
_SELF_AGREEMENT = 0.5  # a plane that agrees with itself less than this shows too little to be matched by texture


class Control(NamedTuple):
    number: int
    kind: str
    grade: float  # a region's side, or a recollection's strength
    source: int  # a row
    in_holdout: bool  # the source is. Only a stranger's can be
    others: list[int]  # other people's rows, to mix in or to paste into
    quality: Quality
    planes_in_file: int

    @classmethod
    def from_json(cls, fields: list) -> "Control":
        control = cls(*fields)
        return control._replace(quality=Quality(*control.quality))


def plan_controls(context: Context, release: pl.DataFrame) -> list[Control]:
    """`release` is a sample of its planes: the columns of Quality, `detail` and `planes_in_file`, in a fixed order."""
    if release.is_empty():
        release = pl.DataFrame([_AS_IT_IS._asdict() | {"detail": "sharp", "planes_in_file": 1}])
    planned = [*_strangers(context, release), *_canaries(context, release)]
    return [control._replace(number=number) for number, control in enumerate(planned)]


def calibrates_on_holdout(context: Context) -> bool:
    return context.holdout is not None and context.holdout.person_count >= MIN_SUBJECTS


def plant(context: Context, controls: Sequence[Control]) -> list[tuple[Query | None, bool]]:
    """Each control's query, or None if it is no test, and whether its source is nearly empty."""
    wanted = [row for control in controls if not control.in_holdout for row in (control.source, *control.others)]
    planes = {row: image.plane for row, image in context.reference.index.images(wanted).items()}
    held = context.holdout.index.images(c.source for c in controls if c.in_holdout) if context.holdout else {}
    people, planted = context.reference.people, []
    for control in controls:
        source = held[control.source].plane if control.in_holdout else planes[control.source]
        rng = perturb.stream(context.settings.seed, control.kind, source.digest, control.number)
        image, empty = source.at_source_size(), control.kind != STRANGER and _is_empty(source)
        others = [resize(planes[row].at_source_size(), image.shape) for row in control.others]
        without = None
        if control.kind == STRANGER:
            without = None if control.in_holdout else int(people[control.source])
        elif control.kind == Category.NEAR:
            image = perturb.misremember(rng, image, others[0])
        elif control.kind == RECOLLECTION:
            image = perturb.recollect(rng, image, others, control.grade)
        elif control.kind == Category.PARTIAL:
            image = perturb.graft(rng, others[0], image, control.grade, moved=rng.random() < 0.5)
            without = int(people[control.others[0]])  # the host stands for a stranger
        image = perturb.displace(rng, image) if control.kind == STRANGER else perturb.regenerate(rng, image)
        is_stranger, is_whole = control.kind == STRANGER, control.kind in (Category.EXACT, Category.NEAR)
        roles = {"is_stranger": is_stranger, "is_canary": not is_stranger, "checks_search": is_whole}
        # Slices of two volumes that agree on a pose are each judged alone, and a canary stands for such a slice.
        is_slice = control.planes_in_file >= VOLUME_PLANES and bool(context.reference.in_volume[control.source])
        plane, planes_in_file = imitate(rng, image, control.quality), 1 if is_slice else control.planes_in_file
        query = Query(plane, planes_in_file, without=without, is_slice=is_slice, **roles)
        # A copied volume is found by its other slices, so an empty slice is no test. An empty picture is one.
        planted.append((None if empty and not context.reference.only_picture[control.source] else query, empty))
    return planted


def _strangers(context: Context, release: pl.DataFrame) -> list[Control]:
    """Each level of detail gets enough to fit a tail. Every holdout image is one, so that any overlap shows."""
    settings, holdout = context.settings, context.holdout
    by_holdout = calibrates_on_holdout(context)
    real = holdout if holdout and by_holdout else context.reference
    enough = min(math.ceil(3 / settings.false_flag_rate), _MOST_STRANGERS)  # for the budget not to be extrapolated
    count = max(min(real.person_count, enough), _STRANGERS_PER_CANARY * settings.canaries)
    qualities = []
    for _, own in release.group_by("detail", maintain_order=True):
        share = max(round(count * len(own) / len(release)), _FEWEST_OF_A_DETAIL)
        qualities += [Quality(*own.select(Quality._fields).row(n % len(own))) for n in range(share)]
    rows = cycle(real.spread(len(qualities)).tolist())
    planned = [Control(0, STRANGER, 0, next(rows), by_holdout, [], quality, 1) for quality in qualities]
    if holdout:
        plain = {each.source for each in planned if by_holdout and each.quality.pitch < 2}
        rest = (row for row in np.argsort(holdout.digests, kind="stable").tolist() if row not in plain)
        planned += [Control(0, STRANGER, 0, row, True, [], _AS_IT_IS, 1) for row in rest]
    return planned


def _canaries(context: Context, release: pl.DataFrame) -> list[Control]:
    settings, people = context.settings, context.reference.people
    kinds: list[tuple[str, float]] = [(Category.EXACT, 0.0), (Category.NEAR, 0.0)] * settings.canaries
    kinds += [(RECOLLECTION, strength) for strength in STRENGTHS] * max(settings.canaries // len(STRENGTHS), 1)
    if settings.partial and settings.verify:
        kinds += [(Category.PARTIAL, side) for side in REGION_SIDES] * (settings.canaries // 2)
    # From the far end of the order that the fit and the strangers draw from.
    rows = _canary_sources(context.reference, len(kinds))
    rows = rows[np.argsort(context.reference.digests[rows], kind="stable")][::-1][: len(kinds)]
    rng, planned = perturb.stream(settings.seed, "canary plan"), []
    for number, (kind, grade) in enumerate(kinds):
        source = int(rows[number] if number < len(rows) else rng.choice(rows))
        strangers = rows[people[rows] != people[source]]
        if len(strangers) or kind in (Category.EXACT, Category.NEAR):
            count = _MIXED_IN if kind == RECOLLECTION else 1
            others = rng.choice(strangers, count).tolist() if len(strangers) else [source]
            *quality, planes = release.select(*Quality._fields, "planes_in_file").row(int(rng.integers(len(release))))
            planned.append(Control(0, str(kind), grade, source, False, others, Quality(*quality), planes))
    return planned


def _canary_sources(real: RealImages, count: int) -> np.ndarray:
    """Of a volume, its fuller slices: a copy of it, or of a piece, is found by those whatever its edges show."""
    rows = real.fair_rows(_SLICES_PER_SOURCE * real.person_count * max(count // real.person_count, 1))
    slices = rows[real.in_volume[rows]]
    images, chosen = real.index.images(slices.tolist()), [rows[~real.in_volume[rows]]]
    for person in np.unique(real.people[slices]):
        own = sorted(slices[real.people[slices] == person], key=lambda row: -extent_of(images[row].plane))
        chosen.append(np.array(own[: -(-len(own) // _SLICES_PER_SOURCE)]))
    return np.concatenate(chosen)


def _is_empty(plane: Plane) -> bool:
    return agreement(compare_windows(plane, plane, Alignment(np.eye(3), 1.0, 1.0))) <= _SELF_AGREEMENT

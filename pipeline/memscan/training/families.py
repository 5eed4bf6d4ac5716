"""Split the subjects, and choose which images to compare.

A family is one reference image, another person's, any synthetic images near it, and deformed copies of it. Its pairs
share their images, so a step of training embeds fewer images than it has pairs.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from memscan.core.errors import InputError
from memscan.embedding.head import normalize
from memscan.similarity import perturb
from memscan.similarity.planes import Plane
from memscan.similarity.thumbnails import thumbnail
from memscan.training.images import Image

MIN_SUBJECTS = 4  # two on each side, so that both have strangers
_PAIRS_KEPT_PER_FAMILY = 6  # of the ten or more measured; the rest fall to even sampling
_COARSE_SIDE = 24  # pixels a side
_BACKGROUND_SIGMA = 2  # pixels; what varies more slowly is lighting
_QUERIES_PER_PRODUCT = 512
_HARD_NEGATIVE_SHARE = 0.5
FLIPS = range(4)  # as `perturb.flip` numbers them


class Family(NamedTuple):
    number: int
    anchor: Plane
    stranger: Plane
    synthetic: list[Plane]


@dataclass(frozen=True)
class Split:
    """The training or the validation images."""

    reference: list[Image]
    synthetic: list[Plane]
    sources: list[int]  # for each synthetic image, the reference image most like it

    def counts(self) -> dict[str, int]:
        subjects = len({image.subject for image in self.reference})
        return {"reference": len(self.reference), "subjects": subjects, "synthetic": len(self.synthetic)}


def split(reference: Sequence[Image], synthetic: Sequence[Image], share: float) -> tuple[Split, Split]:
    """Training and validation, with no subject in both. A synthetic image follows the reference image most like it."""
    subjects = list(dict.fromkeys(image.subject for image in reference))
    if len(subjects) < MIN_SUBJECTS:
        raise InputError(
            f"training needs readable images of at least {MIN_SUBJECTS} subjects, and the reference has {len(subjects)}"
        )
    held_out = set(subjects[-max(MIN_SUBJECTS // 2, round(share * len(subjects))) :])
    sides = Split([], [], []), Split([], [], [])
    places = []
    for image in reference:
        side = sides[image.subject in held_out]
        places.append((side, len(side.reference)))
        side.reference.append(image)
    if synthetic:
        correlations = _correlations([image.plane for image in synthetic], [image.plane for image in reference])
        nearest = [(float(row.max()), int(row.argmax())) for row in correlations]
        for number in sorted(range(len(synthetic)), key=lambda number: -nearest[number][0]):
            side, source = places[nearest[number][1]]
            side.synthetic.append(synthetic[number].plane)
            side.sources.append(source)
    return sides


def plan_families(side: Split, pairs: int, seed: int) -> Iterator[Family]:
    """Enough to give `pairs`. Half of the strangers are hard negatives: the other person most like the anchor."""
    rng, planes = perturb.stream(seed, "families"), [image.plane for image in side.reference]
    subjects = np.unique([image.subject for image in side.reference], return_inverse=True)[1]
    correlations = zip(_correlations(planes, planes), subjects, strict=True)
    hard_negatives = [int(np.where(subjects == own, -np.inf, row).argmax()) for row, own in correlations]
    for number in range(math.ceil(pairs / _PAIRS_KEPT_PER_FAMILY)):
        anchor, synthetic = number % len(planes), []
        if side.synthetic:
            if number % 2:  # the likeliest copies first: they fill the upper bands
                first = number // 2 % len(side.synthetic)
                anchor = side.sources[first]
            else:
                first = int(rng.integers(len(side.synthetic)))
            synthetic = [side.synthetic[first]]
        others = np.flatnonzero(subjects != subjects[anchor])
        stranger = hard_negatives[anchor] if rng.random() < _HARD_NEGATIVE_SHARE else int(rng.choice(others))
        yield Family(number, planes[anchor], planes[stranger], synthetic)


def _correlations(queries: Sequence[Plane], planes: Sequence[Plane]) -> Iterator[np.ndarray]:
    """For each query, the correlation of its coarse detail with each plane's, in the best flip."""
    details = np.stack([_coarse_detail(plane.pixels) for plane in planes])
    for start in range(0, len(queries), _QUERIES_PER_PRODUCT):
        block = queries[start : start + _QUERIES_PER_PRODUCT]
        flipped = (np.stack([_coarse_detail(perturb.flip(plane.pixels, flip)) for plane in block]) for flip in FLIPS)
        yield from np.max([each @ details.T for each in flipped], axis=0)


def _coarse_detail(pixels: np.ndarray) -> np.ndarray:
    small = thumbnail(thumbnail(pixels, 2 * _COARSE_SIDE), _COARSE_SIDE).astype(np.float32)
    return normalize((small - cv2.GaussianBlur(small, (0, 0), _BACKGROUND_SIGMA)).ravel())

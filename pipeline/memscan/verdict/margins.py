"""How far a match of shape stands out from the same image's matches with other people.

A cosine says little by itself: a blurry image is fairly like everybody. A margin is the cosine less that of the closest
other people, in standard deviations of the image's cosines with everybody, and so holds at any level of detail.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from memscan.search.vectors import MAX_RESULTS
from memscan.similarity.agreement import fisher_z
from memscan.verdict.context import Context, RealImages

PEOPLE_LISTED = 24
_ROWS_LISTED = 32  # at first. A list that holds too few people is searched again, longer
_FEWEST_PEOPLE = 12  # with fewer there is no margin
# The ranks, from 0, of the people that a match is set against. Fine shape looks further down the reference, since a
# diffusion model blends a few of its people. None of the holdout is in such a blend.
_OTHERS = {"coarse": slice(1, 6), "fine": slice(8, 24), "holdout": slice(1, 6)}
# An average of many people is about as close to each of a crowd, and is nobody's copy. So a match must score some times
# what the crowd does, and more so if the image has as little individuality as an average has.
_CROWD, _ABOVE_CROWD, _AVERAGE_ABOVE_CROWD, _AVERAGE = slice(7, 16), 1.5, 3.3, 0.42
_FLIP_PENALTY = 0.8  # most generators keep the training frame, so chance has this much less room in the other flips
_FEWEST_CONTROLS, _MOST_ROWS_PER_CONTROL = 60, 20
_MOST_OFFSET = 0.35  # of margin, by which real people may lie closer to the reference than to a holdout like it


class Nearest(NamedTuple):
    """One vector's closest rows, best first."""

    rows: np.ndarray
    scores: np.ndarray  # Fisher's z of the cosine
    people: np.ndarray  # the best score of each of the closest people
    spread: float  # of the scores with everybody


class Margins(NamedTuple):
    """Of one image, in one band. Best first."""

    rows: np.ndarray  # of the reference
    margins: np.ndarray
    flip: np.ndarray  # of the image, which gave each margin
    control: float  # the closest holdout person's, which only chance can raise. NaN unless the holdout is the control


def score_spread(scores: np.ndarray) -> np.ndarray:
    """The root mean square along the last axis, without the few highest, which may be the image's own source."""
    kept = np.sort(scores)[..., : max(scores.shape[-1] - 2 - scores.shape[-1] // 100, 1)]
    return np.sqrt(np.square(kept).mean(axis=-1)) + 1e-4


def nearest_people(real: RealImages, band: str, vectors: np.ndarray, without: np.ndarray) -> list[Nearest]:
    """`without` has a person to pass over for each vector, or -1."""
    spreads = score_spread(fisher_z(vectors @ real.sample[band].T))
    found: dict[int, Nearest] = {}
    waiting, count = np.arange(len(vectors)), _ROWS_LISTED
    while len(waiting):
        short = []
        for number, cosines, rows in zip(waiting, *real.index.nearest(band, vectors[waiting], count), strict=True):
            kept = (rows >= 0) & (real.people[rows] != without[number])
            scores, firsts = fisher_z(cosines[kept]), np.sort(np.unique(real.people[rows[kept]], return_index=True)[1])
            found[number] = Nearest(rows[kept], scores, scores[firsts[:PEOPLE_LISTED]], spreads[number])
            if len(firsts) < PEOPLE_LISTED and rows[-1] >= 0 and count < MAX_RESULTS:
                short.append(number)
        waiting, count = np.array(short, int), 5 * count
    return [found[number] for number in range(len(vectors))]


def margins_of(
    band: str, reference: Nearest, holdout: Nearest | None, individuality: float
) -> tuple[np.ndarray, float]:
    """For each row of `reference`, and for the holdout's closest person. Without a holdout the latter is NaN."""
    others, ranks = (holdout, _OTHERS["holdout"]) if holdout else (reference, _OTHERS[band])
    if min(len(reference.people), len(others.people)) < _FEWEST_PEOPLE:
        return np.zeros(0), np.nan
    margins = (reference.scores - others.people[ranks].mean()) / others.spread
    crowd = reference.people[_CROWD].mean() * (_AVERAGE_ABOVE_CROWD if individuality < _AVERAGE else _ABOVE_CROWD)
    margins = np.where(reference.scores >= crowd, margins, np.minimum(margins, 0))
    return margins, (others.people[0] - others.people[ranks].mean()) / others.spread if holdout else np.nan


def shape_margins(
    context: Context, band: str, described: Mapping[str, np.ndarray], without: np.ndarray
) -> list[Margins]:
    """For each described image. `without` has a person to pass over for each, or -1."""
    vectors, flips = described[band], described[f"{band}_flips"]
    images, flip_numbers = np.nonzero(flips)
    searched = vectors[flips]
    in_reference = nearest_people(context.reference, band, searched, without[images])
    in_holdout: list = [None] * len(searched)
    if context.holdout and context.holdout_is_control:
        in_holdout = nearest_people(context.holdout, band, searched, np.full(len(searched), -1))

    by_row: list[dict[int, tuple[float, int]]] = [{} for _ in vectors]  # the best margin, and its flip
    controls = np.full(len(vectors), np.nan)
    for image, flip, reference, holdout in zip(images, flip_numbers.tolist(), in_reference, in_holdout, strict=True):
        margins, control = margins_of(band, reference, holdout, described["individuality"][image])
        penalty, own = _FLIP_PENALTY * bool(flip), by_row[image]
        for row, margin in zip(reference.rows[:_ROWS_LISTED].tolist(), (margins - penalty).tolist(), strict=False):
            own[row] = max((margin, flip), own.get(row, (-np.inf, 0)))
        controls[image] = np.fmax(control - penalty, controls[image])
    return list(map(_ranked, by_row, controls.tolist()))


def _ranked(by_row: dict[int, tuple[float, int]], control: float) -> Margins:
    rows = sorted(by_row, key=lambda row: by_row[row], reverse=True)
    margins, flips = np.array([by_row[row] for row in rows]).reshape(-1, 2).T
    return Margins(np.array(rows, np.int64), margins, flips.astype(np.int8), control)


def holdout_is_control(reference: RealImages, holdout: RealImages) -> bool:
    """Whether a margin over the holdout means anything: if it is another population, every stranger has a large one."""
    if holdout.person_count < _FEWEST_CONTROLS or len(reference.whole) > _MOST_ROWS_PER_CONTROL * len(holdout.whole):
        return False
    size = min(reference.person_count - 1, *(len(real.sample["coarse"]) - 1 for real in (reference, holdout)))
    if size < _FEWEST_PEOPLE:
        return False
    for band, own in reference.sample.items():
        among_own = -np.sort(-fisher_z(own[: size + 1] @ own[: size + 1].T))[:, 1:]  # the first is itself
        among_holdout = -np.sort(-fisher_z(own[: size + 1] @ holdout.sample[band][:size].T))
        offsets = (among_own - among_holdout)[:, _OTHERS["holdout"]].mean(axis=1) / score_spread(among_holdout)
        if np.median(offsets) > _MOST_OFFSET:
            return False
    return True

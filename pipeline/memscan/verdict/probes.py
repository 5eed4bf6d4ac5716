"""Images of known origin that calibrate a scan: strangers for the flags, and planted copies for exact against near."""

from collections.abc import Sequence

import numpy as np

from memscan.similarity import perturb
from memscan.similarity.agreement import compare_windows, deviation
from memscan.similarity.alignment import Prepared, prepare
from memscan.similarity.pair import align_any_flip, match_whole
from memscan.similarity.planes import Plane, as_plane, resize
from memscan.verdict.examine import LISTED, Examiner, Query

Probe = tuple[Plane, int, int | None]  # a real image, which view of it to take, and its person if in the reference


def spread_over_people(people: np.ndarray, digests: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows, taking one of each person before a second of any, in an order that names don't affect."""
    order = np.argsort(digests, kind="stable")
    by_person = np.argsort(people[order], kind="stable")
    grouped = people[order][by_person]
    turn = np.empty(len(order), np.int64)
    turn[by_person] = np.arange(len(order)) - np.searchsorted(grouped, grouped)
    return order[np.argsort(turn, kind="stable")[:count]]


def score_strangers(examiner: Examiner, probes: Sequence[Probe]) -> np.ndarray:
    """For each probe, as a generator would emit it: the best agreement, the best region evidence, the closest row."""
    queries = []
    for plane, view, person in probes:
        rng = perturb.stream(examiner.settings.seed, "stranger", plane.digest, view)
        queries.append(Query(as_plane(perturb.regenerate(rng, plane.at_source_size())), without=person))
    return np.array([(each.agreement, each.evidence, each.best_row) for each in examiner.examine(queries)]).reshape(
        -1, 3
    )


def measure_copies(examiner: Examiner, copies: Sequence[tuple[int, int, int]]) -> np.ndarray:
    """For each (row, other row, view): the deviation of an exact copy and of a near one, and the former's novelty."""
    images, table = examiner.reference.images(row for copy in copies for row in copy[:2]), []
    for row, other, view in copies:
        source = images[row]
        rng, image = (
            perturb.stream(examiner.settings.seed, "copy", source.plane.digest, view),
            source.plane.at_source_size(),
        )
        near = perturb.misremember(rng, image, resize(images[other].plane.at_source_size(), image.shape))
        planes = [as_plane(perturb.regenerate(rng, copy)) for copy in (image, near)]
        novelty = examiner.describer.describe([planes[0].pixels])[1][0]
        table.append([*(_deviation(prepare(plane), source) for plane in planes), novelty])
    return np.array(table)


def search_agrees(examiner: Examiner, rows: Sequence[int]) -> np.ndarray:
    """For a changed copy of each row, whether the search finds what an exact search puts first."""
    planes = [image.plane for image in examiner.reference.images(rows).values()]
    rngs = (perturb.stream(examiner.settings.seed, "search", plane.digest) for plane in planes)
    copies = [
        as_plane(perturb.regenerate(rng, plane.at_source_size())).pixels
        for rng, plane in zip(rngs, planes, strict=True)
    ]
    vectors, _ = examiner.describer.describe(copies)
    found, exact = (examiner.reference.nearest(vectors, LISTED, exact=exact)[0][:, 0] for exact in (False, True))
    return found >= exact - 1e-5


def _deviation(copy: Prepared, source: Prepared) -> float:
    """NaN if the copy wouldn't be taken for a whole one at all."""
    match = match_whole(copy, source, align_any_flip(copy, source))
    return deviation(compare_windows(copy.plane, source.plane, match.alignment)) if match.agreement > 0.3 else np.nan

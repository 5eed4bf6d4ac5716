"""Images of known origin that calibrate a scan: strangers for the flags, and planted copies for exact against near."""

from collections.abc import Sequence

import numpy as np

from memscan.similarity import perturb
from memscan.similarity.agreement import compare_windows, deviation
from memscan.similarity.alignment import Prepared, prepare
from memscan.similarity.pair import align_any_flip, match_whole
from memscan.similarity.planes import Plane, as_plane, resize
from memscan.verdict.examine import Examiner, Query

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
    """Rows of the best agreement, the best region evidence and the novelty, for images as a generator would emit them."""
    queries = []
    for plane, view, person in probes:
        rng = perturb.stream(examiner.settings.seed, "stranger", plane.digest, view)
        queries.append(Query(as_plane(perturb.regenerate(rng, plane.at_source_size())), without=person))
    return np.array([(each.agreement, each.evidence, each.candidates.novelty) for each in examiner.examine(queries)])


def measure_copies(source: Prepared, other: Plane, view: int, seed: int) -> tuple[float, float]:
    """The deviation of an exact copy of `source`, and of a near one."""
    rng, image = perturb.stream(seed, "copies", source.plane.digest, view), source.plane.at_source_size()

    def measure(copy: np.ndarray) -> float:
        query = prepare(as_plane(perturb.regenerate(rng, copy)))
        alignment = match_whole(query, source, align_any_flip(query, source)).alignment
        return deviation(compare_windows(query.plane, source.plane, alignment))

    return measure(image), measure(perturb.misremember(rng, image, resize(other.at_source_size(), image.shape)))

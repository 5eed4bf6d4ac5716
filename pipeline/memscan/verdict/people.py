"""Find which reference rows show one person, whatever their names say.

Training sets repeat people, and repeated scans are what generators memorize most. Taken for strangers, the repeats
would raise every threshold, and would pass for "what many people share".
"""

from collections.abc import Sequence

import numpy as np

from memscan.search.reference import Reference
from memscan.search.shard import FLIPS
from memscan.similarity.alignment import Alignment, Prepared, refine
from memscan.similarity.pair import align_flipped, match_whole
from memscan.verdict.calibration import fisher

_NEIGHBOURS = 6
_FAR = 60  # the rank of a neighbour that is similar, yet too far down the list to be a repeat
_LEAST, _MOST = 0.42, 0.85  # bounds on the agreement that links two rows
_FAR_SAMPLE = 400
_LINKING_SHARE = 0.05  # of the smaller subject's rows must agree: one slice of a scanner's table joins no two volumes


def neighbour_agreements(
    reference: Reference, rows: Sequence[int], subjects: np.ndarray, digests: np.ndarray
) -> np.ndarray:
    """Rows of (row, other row, agreement, 1 if the other is a far neighbour), among other subjects."""
    own = reference.vectors(rows)
    sizes = np.bincount(subjects)
    count = min(FLIPS * _FAR + 2 * (int(sizes[subjects[rows]].max()) - 1), 2048)  # its own subject's rows come first
    _, ids = reference.nearest(np.stack([own[row][0] for row in rows]), count)
    listed = {}
    for row, found in zip(rows, ids, strict=True):
        found = found[(found >= 0) & (subjects[found // FLIPS] != subjects[row])]
        listed[row] = found[np.sort(np.unique(found // FLIPS, return_index=True)[1])][:_FAR].tolist()
    sampled = {row for row in rows if digests[row] % (1 + len(subjects) // _FAR_SAMPLE) == 0}
    sampled = {row for row in sampled if 2 * len(listed[row]) > min(_FAR, len(subjects) - sizes[subjects[row]])}
    wanted = [i // FLIPS for row in rows for i in listed[row][:_NEIGHBOURS] + listed[row][-1:] * (row in sampled)]
    images = reference.images([*rows, *wanted])

    def start(row: int, vector: int) -> tuple[Alignment, int]:
        other = images[vector // FLIPS]
        return refine(images[row], other, align_flipped(images[row], other, vector % FLIPS), (1,)), vector // FLIPS

    table = []
    for row in rows:
        misses = 0
        for alignment, other in (start(row, vector) for vector in listed[row][:_NEIGHBOURS]):
            table.append((row, other, match_whole(images[row], images[other], alignment).agreement, 0))
            misses += table[-1][2] < _LEAST
            if misses == 2:
                break
        if row in sampled:
            alignment, other = start(row, listed[row][-1])
            table.append((row, other, match_whole(images[row], images[other], alignment).agreement, 1))
    return np.array(table, np.float64).reshape(-1, 4)


def group_people(subjects: np.ndarray, agreements: np.ndarray) -> tuple[np.ndarray, float]:
    """A person for each row, and the agreement that was taken to mean one person."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    far = [fisher(value) for value in agreements[agreements[:, 3] == 1, 2]]
    low, median = np.quantile(far, [0.16, 0.5]) if far else (0, 0)  # the lower half holds no repeats
    same_scan = float(np.clip(np.tanh(median + 7 * (median - low)), _LEAST, _MOST))
    agreeing = np.unique(agreements[agreements[:, 2] >= same_scan, :2].astype(np.int64), axis=0)
    pairs, counts = np.unique(subjects[agreeing], axis=0, return_counts=True)
    first, second = pairs[counts >= _LINKING_SHARE * np.bincount(subjects)[pairs].min(axis=1)].T
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(subjects.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][subjects].astype(np.int32), same_scan


def align_repeats(first: Prepared, second: Prepared, flip: int, pose: Alignment) -> Alignment:
    """Carry a query's alignment with one scan over to a repeat of that scan."""
    between = refine(first, second, align_flipped(first, second, flip), (1, 0))
    return pose._replace(pose=between.pose @ pose.pose)

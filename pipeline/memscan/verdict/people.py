"""Find which rows show one person, whatever their names say.

Training sets repeat people: second scans, neighbouring slices, an augmented folder. Taken for strangers, the repeats
would raise every threshold, and would pass for "what many people share".
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from memscan.embedding.describe import Heads, thumbnails
from memscan.embedding.shape import BANDS
from memscan.search.shard import FLIPS, IMAGE
from memscan.similarity.agreement import anatomy_extent, fisher_z
from memscan.similarity.alignment import Prepared, refine
from memscan.similarity.pair import align_flipped, match_whole
from memscan.verdict.context import RealImages
from memscan.verdict.margins import PEOPLE_LISTED, nearest_people
from memscan.verdict.texture import AMPLE_EXTENT, PATIENCE

# Two rows of different subjects. `agreement` is null for a link by shape. A `far` pair only shows what strangers reach.
LINKS = pl.Schema({"row": pl.UInt32, "other": pl.UInt32, "agreement": pl.Float32, "far": pl.Boolean})

DEFAULT_SAME_SCAN = 0.6
_NEIGHBOURS = 6
_FAR = 60  # the rank of a neighbour that is similar, yet too far down the list to be a repeat
_LEAST, _MOST = 0.3, 0.85  # bounds on the agreement that links two rows
_DEVIATIONS = 7  # above the far neighbours' median agreement, from which two rows are linked
_FAR_SAMPLE = 400
_LINKING_SHARE = 0.05  # of the smaller subject's rows must agree: one slice of a scanner's table joins no two volumes
_MANY_SLICES, _ONE_SLICE_IN = 64, 4  # a sample of a volume is enough, since a repeat agrees all through
_LINKING_MARGIN = {"coarse": 6.5, "fine": 5.0}  # over the second half of the closest people, who are no repeats
_AUGMENTED_COSINE = 0.9
_ALL = slice(None)


def find_links(real: RealImages, heads: Heads, rows: Sequence[int], by_texture: bool) -> pl.DataFrame:
    """`real.people` are still the subjects. A holdout has no image vectors, and is linked by shape alone."""
    sampled = real.in_volume[rows] & (np.bincount(real.people)[real.people[rows]] >= _MANY_SLICES)
    rows = np.asarray(rows)[~sampled | (real.digests[rows] % _ONE_SLICE_IN == 0)].tolist()
    if not rows:
        return LINKS.to_frame()
    images = real.index.images(rows)
    # A volume has an outline of every size, so only fine detail can tell whose it is.
    by_shape = {row: images[row] for row in rows if not (by_texture and real.in_volume[row])}
    links = _shape_links(real, heads, by_shape) if by_shape else []
    if by_texture:
        links = [link for link in links if not real.in_volume[link[1]]] + _texture_links(real, images)
    return pl.DataFrame(links, LINKS, orient="row")


def group_people(
    subjects: np.ndarray, links: pl.DataFrame, linkable: np.ndarray | slice = _ALL
) -> tuple[np.ndarray, float]:
    """A person for each row, and the agreement that was taken to mean one person. `linkable` rows were searched."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    far = fisher_z(links.filter("far")["agreement"].to_numpy())
    low, median = np.quantile(far, [0.16, 0.5]) if len(far) else (0, 0)  # the lower half holds no repeats
    same_scan = float(np.clip(np.tanh(median + _DEVIATIONS * (median - low)), _LEAST, _MOST))
    linked = links.filter(pl.col("agreement").fill_null(1) >= same_scan).select("row", "other").unique().to_numpy()
    pairs, counts = np.unique(subjects[linked.astype(np.int64)], axis=0, return_counts=True)
    first, second = pairs[counts >= _LINKING_SHARE * np.bincount(subjects[linkable])[pairs].min(axis=1)].T
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(subjects.max() + 1,) * 2)
    return connected_components(graph, directed=False)[1][subjects].astype(np.int32), same_scan


def _shape_links(real: RealImages, heads: Heads, images: dict[int, Prepared]) -> list[tuple]:
    """Rows that stand far out from a row's other neighbours, as it is, or turned, mirrored or inverted."""
    rows, small = np.array(list(images)), thumbnails([each.plane.pixels for each in images.values()]).astype(np.float32)
    searches = [(band, rows, heads.shapes[band](small), -1.0) for band in BANDS]
    turned = [np.rot90(each, turns, axes=(1, 2)) for each in (small, small[:, ::-1]) for turns in range(4)]
    for variant in [*turned[1:], *(-each for each in turned)]:
        vectors = heads.shapes["coarse"](np.ascontiguousarray(variant))
        close = real.index.nearest("coarse", vectors, 1)[0][:, 0] >= _AUGMENTED_COSINE
        searches.append(("coarse", rows[close], vectors[close], _AUGMENTED_COSINE))

    links = []
    for band, own, vectors, least in searches:
        for row, nearest in zip(own, nearest_people(real, band, vectors, real.people[own]), strict=True):
            if len(nearest.people) == PEOPLE_LISTED:
                bar = nearest.people[PEOPLE_LISTED // 2 :].mean() + _LINKING_MARGIN[band] * nearest.spread
                links += [
                    (row, other, None, False) for other in nearest.rows[nearest.scores >= max(bar, fisher_z(least))]
                ]
    return links


def _texture_links(real: RealImages, images: dict[int, Prepared]) -> list[tuple]:
    """The agreement of each row with its nearest few by the embedding and, for a sample of rows, with a far one."""
    subjects, rows = real.people, list(images)
    own, sizes = real.index.vectors(IMAGE, rows), np.bincount(subjects)
    count = FLIPS * _FAR + 2 * (int(sizes[subjects[rows]].max()) - 1)  # its own subject's rows come first
    _, ids = real.index.nearest(IMAGE, np.stack([own[row][0] for row in rows]), count)
    listed = {}
    for row, found in zip(rows, ids, strict=True):
        found = found[(found >= 0) & (subjects[found // FLIPS] != subjects[row])]
        listed[row] = found[np.sort(np.unique(found // FLIPS, return_index=True)[1])][:_FAR].tolist()
    sampled = {row for row in rows if real.digests[row] % (1 + len(subjects) // _FAR_SAMPLE) == 0}
    sampled = {row for row in sampled if 2 * len(listed[row]) > min(_FAR, len(subjects) - sizes[subjects[row]])}
    wanted = [i // FLIPS for row in rows for i in listed[row][:_NEIGHBOURS] + listed[row][-1:] * (row in sampled)]
    others = real.index.images(wanted)

    def link(row: int, vector: int, far: bool) -> tuple[int, int, float, bool]:
        (other, flip), image = divmod(vector, FLIPS), images[row]
        start = refine(image, others[other], align_flipped(image, others[other], flip), (1,))
        match = match_whole(image, others[other], start)
        # A volume's edge slices are little but an outline, which strangers share.
        share = min(1.0, anatomy_extent(match.windows) / AMPLE_EXTENT) if real.in_volume[[row, other]].any() else 1.0
        return row, other, match.agreement * share, far

    links = [link(row, listed[row][-1], True) for row in sorted(sampled)]
    for row in rows:
        misses = 0
        for vector in listed[row][:_NEIGHBOURS]:
            links.append(found := link(row, vector, False))
            misses += found[2] < _LEAST
            if misses == PATIENCE:
                break
    return links

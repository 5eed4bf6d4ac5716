"""Propose candidates for a batch of planes. The release, strangers and canaries all come this way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from memscan.embedding.keypoints import query_keypoints
from memscan.embedding.shape import BANDS
from memscan.search.shard import FLIPS, IMAGE, PERSON
from memscan.search.votes import NO_VOTES, Votes, gather_votes
from memscan.similarity.alignment import prepare
from memscan.similarity.detail import sharpness
from memscan.similarity.planes import Plane
from memscan.verdict.calibration import screens
from memscan.verdict.context import Context, Query, RealImages
from memscan.verdict.dismissal import NO_CUTS, Cuts, Leads, fit_cuts, is_sharp_enough, leads_of
from memscan.verdict.margins import Margins, score_spread, shape_margins

LISTED = 32  # image vectors retrieved; all but the first few are looked at only if those match
_KEYPOINT_MATCHES = 5
_MORE_FOR_VOLUMES, _SLICES_PER_KEYPOINT = 4, 2  # times as many are fetched, and this many of one person are kept
_CLOSEST_PEOPLE = 12
_FAINT_VOTES = 4  # tried before a plane is dismissed
_ROUNDING = 1e-5
_CUT_STRANGERS = 200

# A person of the reference or of the holdout, and how close an image is to them, in standard deviations.
CLOSE_PERSON = np.dtype([("in_holdout", bool), ("person", np.int32), ("closeness", np.float32)])


@dataclass(frozen=True)
class Candidates:
    vector: np.ndarray  # the plane's own embedding
    ids: np.ndarray  # of the nearest image vectors, best first
    similarity: float  # of the first
    shapes: dict[str, Margins]  # by band
    votes: Votes
    closest_people: np.ndarray  # of CLOSE_PERSON, closest first. Empty without a holdout
    search_agrees: bool | None  # whether an approximate search found what an exact one puts first, if it was checked
    sharpness: float  # of the plane
    dismissed: bool  # unless it has votes left, and one of them shows a region


def retrieve(context: Context, queries: Sequence[Query], described: Mapping[str, np.ndarray]) -> list[Candidates]:
    """`described` is what embedding.describe.Describer gave for the queries."""
    settings, reference = context.settings, context.reference
    people = np.array([-1 if query.without is None else query.without for query in queries])
    without = [None if query.without is None else reference.rows_of(query.without) for query in queries]
    listed = LISTED if settings.verify else max(LISTED, 4 * (settings.max_matches + 1))
    similarities, ids = reference.index.nearest(IMAGE, described["vector"], listed, without)
    shapes = {band: shape_margins(context, band, described, people) for band in BANDS}
    votes = _votes(context, [query.plane for query in queries], without)
    closest = _closest_people(context, described)
    agrees = {}
    if reference.index.approximate and (checked := [n for n, query in enumerate(queries) if query.checks_search]):
        exact = reference.index.nearest(IMAGE, described["vector"][checked], 1, exact=True)[0][:, 0]
        agrees = dict(zip(checked, (similarities[checked, 0] >= exact - _ROUNDING).tolist(), strict=True))
    found, screen = [], screens(settings, context.holdout_is_control)
    for n, query in enumerate(queries):
        own, detail = {band: margins[n] for band, margins in shapes.items()}, sharpness(query.plane.pixels)
        leads, cuts = _leads(context, similarities[n], ids[n], votes[n]), context.cuts
        dismissed = (
            not query.is_stranger
            and is_sharp_enough(query.plane.pitch, detail, context.sharpness)
            and leads.embedding < cuts.embedding
            and leads.votes < cuts.votes
            and all(each.margins.max(initial=-np.inf) < screen[band] for band, each in own.items())
            and len(own["coarse"].rows) > 0
            and not reference.rows_with(query.plane.digest)
        )
        tried = _FAINT_VOTES * (leads.votes >= cuts.faint_votes) if dismissed else None
        kept = Votes(*(column[:tried] for column in votes[n]))
        lists = ids[n][ids[n] >= 0], float(similarities[n, 0]), own, kept, closest[n]
        found.append(Candidates(described["vector"][n], *lists, agrees.get(n), detail, dismissed))
    return found


def calibrate_cuts(context: Context) -> Cuts:
    """From reference images, each searched among the other people. Without votes, no score can clear a plane."""
    if not context.codebook:
        return NO_CUTS
    reference = context.reference
    rows = reference.spread(min(_CUT_STRANGERS, reference.person_count)).tolist()
    without: list[np.ndarray | None] = [reference.rows_of(reference.people[row]) for row in rows]
    vectors, images = reference.index.vectors(IMAGE, rows), reference.index.images(rows)
    listed = reference.index.nearest(IMAGE, np.stack([vectors[row][0] for row in rows]), LISTED, without)
    votes = _votes(context, [images[row].plane for row in rows], without)
    return fit_cuts([_leads(context, *each) for each in zip(*listed, votes, strict=True)])


def _leads(context: Context, similarities: np.ndarray, ids: np.ndarray, votes: Votes) -> Leads:
    people = context.reference.people
    return leads_of(similarities[ids >= 0], people[ids[ids >= 0] // FLIPS], votes.weights, people[votes.rows])


def _votes(context: Context, planes: Sequence[Plane], without: list[np.ndarray | None]) -> list[Votes]:
    if not context.codebook or not context.heads.region:
        return [NO_VOTES] * len(planes)
    keypoints = [query_keypoints(prepare(plane)) for plane in planes]
    descriptors = [context.heads.region(each.patches) for each in keypoints]
    reference, count = context.reference, _KEYPOINT_MATCHES
    if has_volumes := reference.in_volume.any():
        count *= _MORE_FOR_VOLUMES
    matches = reference.index.nearest_regions(context.codebook, descriptors, count, without)
    if has_volumes:
        matches = [_without_neighbours(reference, *each) for each in matches]
    return [
        gather_votes(own.frames, similarities, rows, frames.astype(np.float32), context.reference.people[rows])
        for own, (similarities, rows, frames) in zip(keypoints, matches, strict=True)
    ]


def _without_neighbours(reference: RealImages, *matches: np.ndarray) -> tuple[np.ndarray, ...]:
    """Of each keypoint's similarities, rows and frames, the best few. One volume's slices could fill them all."""
    rows = matches[1]
    people = reference.people[rows]
    earlier = np.tril(people[:, :, None] == people[:, None, :], -1).sum(axis=2)
    spare = reference.in_volume[rows] & (earlier >= _SLICES_PER_KEYPOINT)
    kept = np.sort(np.argsort(spare, axis=1, kind="stable")[:, :_KEYPOINT_MATCHES], axis=1)
    return tuple(each[np.arange(len(rows))[:, None], kept] for each in matches)


def _closest_people(context: Context, described: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """For the test of membership. Each person has one row here, so that having more images wins nobody anything."""
    flips = described["coarse_flips"]
    if not context.holdout:
        return [np.zeros(0, CLOSE_PERSON)] * len(flips)
    sides, scaled = (context.reference, context.holdout), []
    for band in BANDS:
        vectors = described[band][flips]
        spread = score_spread(np.hstack([vectors @ side.sample[band].T for side in sides]))
        scaled.append(vectors / spread[:, None] / len(BANDS))
    found = np.zeros((*flips.shape, len(sides), _CLOSEST_PEOPLE), CLOSE_PERSON)
    found["closeness"] = -np.inf
    for number, side in enumerate(sides):
        closeness, rows = side.index.nearest(PERSON, np.hstack(scaled), _CLOSEST_PEOPLE)
        found["closeness"][flips, number], found["person"][flips, number] = closeness, side.people[rows]
        found["in_holdout"][:, :, number] = number
    found = found.reshape(len(flips), -1)
    ranked = np.take_along_axis(found, np.argsort(-found["closeness"], kind="stable")[:, :_CLOSEST_PEOPLE], axis=1)
    return [each[np.isfinite(each["closeness"])] for each in ranked]

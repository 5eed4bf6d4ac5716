"""Measure a batch of planes against their candidates. It writes numbers and knows no category."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from memscan.search.shard import FLIPS, IMAGE
from memscan.similarity.agreement import agreement, anatomy_share, best_region, compare_windows, deviation, extent_of
from memscan.similarity.alignment import Alignment, flip_pose, prepare, refine
from memscan.similarity.pair import align_flipped
from memscan.verdict.aligned_shape import align_reframed, aligned_margins, shape_outside
from memscan.verdict.calibration import screens
from memscan.verdict.context import Context, ImageCache, Query
from memscan.verdict.matcher import FIRST_VOTES, Matcher
from memscan.verdict.measurements import MOSTLY_AGREES
from memscan.verdict.pairs import alignment_columns, window_columns
from memscan.verdict.regions import RegionSearch
from memscan.verdict.retrieval import Candidates
from memscan.verdict.texture import AMPLE_EXTENT, PATIENCE, TextureSearch

Row = dict[str, Any]

_SHAPES_KEPT = 8  # of each band's candidates that match too little to be flagged, for near misses and `exposure`
_IDENTITY = Alignment(np.eye(3), 1.0, 1.0)


def verify(context: Context, queries: Sequence[Query], candidates: Sequence[Candidates]) -> list[Row]:
    """For each plane, its columns of measurements.VERIFIED."""
    references = ImageCache(context.reference.index)
    references.fetch(row for each in candidates for row in each.votes.rows[:FIRST_VOTES].tolist())
    matchers = {}
    for number, (query, own) in enumerate(zip(queries, candidates, strict=True)):
        if not own.dismissed or len(own.votes.rows):
            arguments = context, query, prepare(query.plane), own, references
            if not own.dismissed or _shows_a_region(Matcher(*arguments)):
                matchers[number] = Matcher(*arguments)
    if context.settings.verify:
        references.fetch(row for matcher in matchers.values() for row, _ in matcher.first_candidates)
        for matcher in matchers.values():
            matcher.align_first_candidates()
        align_reframed(list(matchers.values()))
    measure, table = _measure if context.settings.verify else _by_cosine, []
    for number, (query, own) in enumerate(zip(queries, candidates, strict=True)):
        row = {"embedding_similarity": own.similarity, "closest_people": own.closest_people.tolist()}
        row |= {"search_agrees": own.search_agrees, "dismissed": own.dismissed and not len(own.votes.rows)}
        row |= {"pitch": query.plane.pitch, "sharpness": own.sharpness}
        row |= {f"{band}_control": each.control for band, each in own.shapes.items()}
        table.append(row | (measure(matchers[number]) if number in matchers else _by_shape_alone(own)))
    return table


def _shows_a_region(matcher: Matcher) -> bool:
    screen = screens(matcher.context.settings, matcher.context.holdout_is_control)
    regions = RegionSearch(TextureSearch(matcher, screen["texture"]), screen["region"])
    regions.follow_votes()
    return bool(regions.matches or regions.texture.matches)


def _by_shape_alone(candidates: Candidates) -> Row:
    """A dismissed plane still has a nearest image and a score."""
    rows: dict[int, Row] = {}
    for band, found in candidates.shapes.items():
        for row, margin in zip(found.rows[:_SHAPES_KEPT].tolist(), found.margins.tolist(), strict=False):
            rows.setdefault(row, {"row": row, "identical": False})[band] = margin
    return {"matches_cut": False, "candidates": list(rows.values()), "pairs": []}


def _measure(matcher: Matcher) -> Row:
    context, query = matcher.context, matcher.query
    screen = screens(context.settings, context.holdout_is_control)
    texture = TextureSearch(matcher, screen["texture"])
    regions = RegionSearch(texture, screen["region"])

    aligned = aligned_margins(matcher)
    if matcher.alignments and texture.measure(matcher.best_aligned()):
        texture.follow_list()
    identical = _identical_rows(matcher, texture)
    regions.follow_votes()
    _follow_repeats(matcher, regions)

    measures = {
        "texture": texture.agreements | dict.fromkeys(identical, 1.0),
        "region": {row: match.region.evidence for row, match in regions.regions.items()},
        "aligned": aligned,
    }
    for band, found in matcher.candidates.shapes.items():
        count = max(_SHAPES_KEPT, int(np.count_nonzero(found.margins >= screen[band])))
        measures[band] = dict(zip(found.rows[:count].tolist(), found.margins[:count].tolist(), strict=True))
    _discount_edge_slices(matcher, [measures[name] for name in ("aligned", *matcher.candidates.shapes)])

    rows = dict.fromkeys([*(row for values in measures.values() for row in values), *regions.examined])
    promise = {row: max(values.get(row, 0) / screen[name] for name, values in measures.items()) for row in rows}
    promising = sorted((row for row in rows if promise[row] >= 1), key=lambda row: -promise[row])
    kept = [] if query.is_stranger else promising[: context.most_measured]
    for row in kept:
        if row not in texture.agreements:
            _align_as_framed(matcher, row)
            texture.measure(row)
            measures["texture"][row] = texture.agreements[row]
    cosines = _cosines(matcher, kept)
    return {
        "matches_cut": texture.cut or len(promising) > context.most_measured,
        "candidates": [
            {"row": row, "identical": row in identical} | {name: values.get(row) for name, values in measures.items()}
            for row in rows
            if query.is_stranger or row in kept or row not in promising
        ],
        "pairs": [_pair(matcher, regions, row) | {"embedding_similarity": cosines[row]} for row in kept],
    }


def _discount_edge_slices(matcher: Matcher, margins: list[dict[int, float]]) -> None:
    """Among so many slices, some speck at a volume's edge has the very shape of a stranger's."""
    if slices := [(values, row) for values in margins for row in values if matcher.in_volume(row)]:
        share = min(1.0, extent_of(matcher.image.plane) / AMPLE_EXTENT)
        for values, row in slices:
            values[row] *= share


def _align_as_framed(matcher: Matcher, row: int) -> None:
    """A match of shape was made in one of the flips, with no alignment, so start from there."""
    shapes = matcher.image.plane.pixels.shape, matcher.references[row].plane.pixels.shape
    for flip in {int(each) for found in matcher.candidates.shapes.values() for each in found.flip[found.rows == row]}:
        matcher.propose(row, Alignment(flip_pose(*shapes, flip), 1.0, 0.0))


def _identical_rows(matcher: Matcher, texture: TextureSearch) -> list[int]:
    """Those with the very pixels of the plane, which are a match however little they show."""
    rows = matcher.context.reference.rows_with(matcher.query.plane.digest) if matcher.query.only_picture else []
    texture.cut |= len(rows) > matcher.context.most_measured
    rows = rows[: matcher.context.most_measured]
    for row in rows:
        texture.measure(row, _IDENTITY)
    return rows


def _follow_repeats(matcher: Matcher, regions: RegionSearch) -> None:
    """Other rows of each matching person, which retrieval may have missed if the copy is disguised or partial."""
    texture, people, index = regions.texture, matcher.people, matcher.context.reference.index
    found = {people[row]: (row, regions.regions[row].alignment, False) for row in regions.matches}
    found |= {people[row]: (row, matcher.whole(row).alignment, True) for row in texture.matches[::-1]}
    for person, (first, alignment, whole) in found.items():
        tried = {*texture.matches, *regions.matches}
        if np.count_nonzero(people == person) == np.count_nonzero(people[list(tried)] == person):
            continue
        vector, count = index.vectors(IMAGE, [first])[first][:1], FLIPS * (matcher.context.most_measured + 2)
        ids, misses = index.nearest(IMAGE, vector, count)[1][0].tolist(), 0
        for row, flip in (divmod(i, FLIPS) for i in ids if i >= 0 and people[i // FLIPS] == person):
            if row in tried:
                continue
            if misses == 2 * PATIENCE or regions.full():
                break
            tried.add(row)
            one, other = matcher.references[first], matcher.references[row]
            between = refine(one, other, align_flipped(one, other, flip), (1, 0))
            start = alignment._replace(pose=between.pose @ alignment.pose)
            matches = texture.measure(row, matcher.propose(row, start)) if whole else regions.measure(row, start)
            misses = 0 if matches else misses + 1


def _pair(matcher: Matcher, regions: RegionSearch, row: int) -> Row:
    """What tells the categories apart, and the columns of pairs.parquet that need pixels."""
    plane, reference, whole = matcher.image.plane, matcher.references[row].plane, matcher.whole(row)
    by_region = row in regions.matches and row not in regions.texture.matches
    alignment = regions.regions[row].alignment if by_region else whole.alignment
    rigid = compare_windows(plane, reference, alignment)  # without the flow, which would hide a deformation
    pair = {"row": row, "plain_agreement": whole.agreement, "deviation": deviation(rigid)}
    if matcher.query.is_canary:
        return pair
    region = best_region(rigid)
    return pair | {
        "plain_region": region.evidence,
        "region_share": anatomy_share(rigid, region),
        "rest_agreement": agreement(whole.windows, outside=region),
        "rest_shape": shape_outside(matcher, row, whole.alignment, region.box)
        if whole.agreement < MOSTLY_AGREES
        else None,
        **alignment_columns(plane, reference, alignment),
        **window_columns(plane, reference, alignment),
    }


def _cosines(matcher: Matcher, rows: list[int]) -> dict[int, float]:
    """Of the embeddings, with each row in its best flip."""
    vectors = matcher.context.reference.index.vectors(IMAGE, rows)
    return {row: float((vectors[row] @ matcher.candidates.vector).max()) for row in rows}


def _by_cosine(matcher: Matcher) -> Row:
    """The published method: no pixel is compared."""
    card, most = matcher.context.card, matcher.context.most_measured
    assert card is not None
    ranked = sorted(_cosines(matcher, matcher.listed_rows()).items(), key=lambda each: (-each[1], each[0]))
    close = [{"row": row, "embedding_similarity": cosine} for row, cosine in ranked if cosine >= card.alpha]
    candidates = [
        {"row": row, "identical": False, "cosine": cosine} for row, cosine in ranked[: max(most, _SHAPES_KEPT)]
    ]
    return {"matches_cut": len(close) > most, "candidates": candidates, "pairs": close[:most]}

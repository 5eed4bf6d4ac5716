"""The steps that build an index, as functions of one unit or one part. stages/indexing.py runs them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from itertools import islice
from typing import Any

import numpy as np

from memscan.embedding.describe import FIT_IMAGES, VIEWS, fit_heads, fitting_pairs, fitting_views, thumbnails
from memscan.embedding.keypoints import reference_keypoints
from memscan.embedding.shape import FIT_ROWS
from memscan.reference.items import DECODED, decode, to_parquet
from memscan.reference.layout import HEADS, PEOPLE, PLANES, Layout, table_name
from memscan.reference.parts import Arrays, to_bytes
from memscan.reference.subjects import Subjects
from memscan.reference.tiling import Tiling
from memscan.search.codebook import sampled_rows, train_codebook
from memscan.search.shard import FLIPS
from memscan.similarity import perturb
from memscan.similarity.alignment import prepare
from memscan.similarity.detail import sharpness
from memscan.similarity.planes import Plane, pack_planes
from memscan.similarity.tiles import TILE
from memscan.storage.location import Location
from memscan.stores import Item
from memscan.stores.items import CUTS
from memscan.verdict.context import fair_share, one_for_each_person, spread_over_people

_PART_ROWS = 512
_NONE = np.zeros(0, np.int64)


def store_unit(folder: Location, number: int, items: Iterable[Item], tiling: Tiling | None = None) -> dict[str, int]:
    """Write a unit's table and its planes. Returns the parts, with their rows."""
    rows = []

    def all_planes() -> Iterator[Plane]:
        for item in items:
            row, planes = decode(item)
            rows.append(row)
            yield from planes
            if tiling and planes and item.pixels is not None and item.part not in CUTS:
                tiles, row["tiled_for"] = tiling.tiles_of(item.pixels)
                for tile in tiles:
                    row["planes"].append(tile.name)
                    row["digests"].append(tile.digest)
                    yield tile

    parts: dict[str, int] = {}
    waiting = all_planes()
    while held := list(islice(waiting, _PART_ROWS)):
        name = f"{number:07d}-{len(parts):05d}.npz"
        (folder / PLANES / name).write_bytes(to_bytes(pack_planes(held)))
        parts[name] = len(held)
    (folder / table_name(number)).write_bytes(to_parquet(rows, DECODED))
    return parts


def choose_samples(layouts: Mapping[str, Layout]) -> Iterator[dict[str, Any]]:
    """For each part of each side, the rows that the embedding's head, the shape heads and the codebook are fitted to.

    The shape heads see the same share of the reference and of the holdout.
    """
    facts = {side: row_facts(Subjects(layout.tables)) for side, layout in layouts.items()}
    share = min(1.0, FIT_ROWS / sum(np.count_nonzero(~each["is_tile"]) for each in facts.values()))
    for side, layout in layouts.items():
        order, first = spread_over_people(facts[side]["people"], facts[side]["digests"], layout.rows), 0
        whole, tiles = (order[facts[side]["is_tile"][order] == kind] for kind in (False, True))
        # Some tiles too, or a release of tiles would look like another kind of image.
        viewed = np.concatenate([tiles[: min(FIT_IMAGES // 4, len(whole))], whole])[:FIT_IMAGES]
        count = max(round(share * len(whole)), 1)
        shaped = fair_share(whole, facts[side]["people"], facts[side]["digests"], facts[side]["in_volume"], count)
        chosen = {
            "viewed": viewed if side == "reference" else _NONE,
            "patched": order[: max(FIT_IMAGES, sampled_rows(layout.rows))] if side == "reference" else _NONE,
            "shaped": shaped[:count],
        }
        for part, rows in layout.parts.items():
            own = {name: each[(each >= first) & (each < first + rows)] - first for name, each in chosen.items()}
            yield {"side": side, "part": part, **{name: each.tolist() for name, each in own.items()}}
            first += rows


def network_inputs(planes: list[Plane], viewed: list[int], size: int, seed: int) -> np.ndarray:
    """Thumbnails of each plane in each flip, so that a match also tells the pose, then of the sampled planes' views."""
    flipped = [perturb.flip(plane.pixels, flip) for plane in planes for flip in range(FLIPS)]
    return thumbnails(flipped + [view for row in viewed for view in fitting_views(planes[row], seed)], size)


def split_features(features: np.ndarray, planes: int, viewed: int) -> tuple[np.ndarray, np.ndarray]:
    """The features of `network_inputs` as N×FLIPS×F, and as M×VIEWS×F for the sample."""
    features = features.reshape(planes * FLIPS + viewed * VIEWS, -1)
    flipped, views = np.split(features, [planes * FLIPS])
    return flipped.reshape(planes, FLIPS, -1), views.reshape(-1, VIEWS, features.shape[1])


def fitting_sample(planes: list[Plane], chosen: Mapping[str, Any], regions: bool, seed: int) -> Arrays:
    """What the fit needs of one part, apart from the network's features. `chosen` is from `choose_samples`."""
    sample, viewed, shaped = {}, chosen["viewed"], chosen["shaped"]
    if len(shaped):
        sample["thumbnails"] = thumbnails([planes[row].pixels for row in shaped])
        sample["digests"] = np.array([planes[row].digest for row in shaped])
    if len(viewed):
        sample["sharpness"] = np.array([sharpness(planes[row].pixels) for row in viewed])
        sample["view_digests"] = np.array([planes[row].digest for row in viewed])
    if len(viewed) and regions:
        sample["pairs"] = fitting_pairs([planes[row] for row in viewed], seed)
    if len(chosen["patched"]) and regions:
        patches = [reference_keypoints(prepare(planes[row])).patches for row in chosen["patched"]]
        sample["patches"] = np.concatenate(patches, dtype=np.float16)
    return sample


def fit(layout: Layout, samples: Iterable[Arrays], trained: bool) -> None:
    """Fit the heads and the region codebook to the parts' samples, and store them."""
    gathered: dict[str, list[np.ndarray]] = {}
    for each in samples:
        for name in each:
            gathered.setdefault(name, []).append(each[name])
    sample = {name: np.concatenate(arrays) for name, arrays in gathered.items() if name != "patches"}
    # In the order of their pixels' hashes, so that names and the order of the files change nothing.
    views, small = (
        sample["views"][np.argsort(sample["view_digests"])],
        sample["thumbnails"][np.argsort(sample["digests"])],
    )
    heads = fit_heads(views, sample.get("pairs"), small, trained)
    arrays = heads.to_arrays() | {"sharpness": np.median(sample["sharpness"])}
    if heads.region:
        descriptors = np.concatenate([heads.region(patches) for patches in gathered["patches"]])
        arrays |= asdict(train_codebook(descriptors, layout.rows))
    (layout.folder / HEADS).write_bytes(to_bytes(arrays))


def row_facts(subjects: Subjects) -> dict[str, np.ndarray]:
    """For each row: its subject's number (under `people`), its digest, and what it is of its file."""
    rows = subjects.rows("digest", "entry", "plane", "volume")
    is_tile, in_volume = rows["plane"].str.starts_with(TILE), rows["volume"].is_not_null()
    only = rows.with_columns(is_tile=is_tile).select("entry", "is_tile").is_unique() & ~is_tile & ~in_volume
    facts = {"digests": rows["digest"], "only_picture": only, "is_tile": is_tile, "in_volume": in_volume}
    return {"people": subjects.numbers()} | {name: column.to_numpy() for name, column in facts.items()}


def store_people(layout: Layout, facts: Arrays, people: np.ndarray) -> None:
    whole = np.flatnonzero(~facts["is_tile"])
    representatives = whole[one_for_each_person(people[whole], facts["digests"][whole])]
    (layout.folder / PEOPLE).write_bytes(to_bytes({**facts, "people": people, "representatives": representatives}))

"""The stages that index a reference and its holdout. Each writes its lasting files into the index's folder."""

import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
from ray.data import Dataset

from memscan.core.settings import Settings
from memscan.embedding.describe import Heads
from memscan.embedding.weights import Weights
from memscan.reference import building
from memscan.reference.layout import DESCRIPTORS, HEADS, HOLDOUT, Layout
from memscan.reference.parts import describe_part, from_bytes, to_bytes
from memscan.reference.subjects import Subjects
from memscan.reference.tiling import Tiling, share_of
from memscan.search.codebook import Codebook
from memscan.search.sharded import ShardedIndex
from memscan.stages import columns
from memscan.stages.execution import COMPUTING, FEEDING, Runner, in_tasks, map_blocks, start_job
from memscan.stages.network import Embed
from memscan.stages.plan import Plan
from memscan.stages.resources import device_of, network_pool
from memscan.storage.location import Location
from memscan.stores import Store, Unit, read_unit
from memscan.stores.ahead import map_ahead
from memscan.stores.series import find_series, series_units
from memscan.verdict.context import RealImages
from memscan.verdict.people import find_links, group_people

Layouts = Mapping[str, Layout]  # by side: "reference" and, if it has images, "holdout"

_ROWS_PER_LINKING_JOB = 128


def decode_real_images(runner: Runner, plan: Plan, folder: Location, crop: int) -> Layouts:
    """A given index has decoded its reference already."""
    folders = {"reference": folder, "holdout": folder / HOLDOUT}
    stores = {side: plan.listings[side].store for side in folders if side in plan.listings}
    read = partial(_read, stores, folders, plan.settings, crop)

    def added(stage: str, layouts: Layouts, units: Mapping[str, Iterable[Unit]]) -> dict[str, Layout]:
        jobs = [
            {"side": side, "unit": unit.pack(), "share": share_of(unit, plan.listings[side])}
            for side in units
            for unit in units[side]
        ]
        results = runner.map(stage, read, jobs, decodes=True) if jobs else []
        parts: dict[str, list[dict[str, int]]] = {side: [] for side in layouts}
        for job, result in zip(jobs, map_ahead(Location.read_bytes, results), strict=True):
            parts[str(job["side"])].append(json.loads(result))
        return {side: layout.with_units(parts[side]) for side, layout in layouts.items()}

    layouts = {side: Layout(folders[side], 0, {}) for side in stores}
    layouts = added("read_reference", layouts, {side: plan.listings[side].units() for side in stores})
    cuts = {side: series_units(find_series(layout.tables()), layout.units) for side, layout in layouts.items()}
    layouts = added("cut_series", layouts, cuts)
    if plan.index:
        layouts = {"reference": replace(plan.index.layout, folder=folder, decoded_in=plan.index.folder)} | layouts
    return {side: layout for side, layout in layouts.items() if layout.rows or side == "reference"}


def embed(runner: Runner, plan: Plan, layouts: Layouts, weights: Weights) -> list[Location]:
    """Stores the network's features of each part, and returns each part's sample for the fit."""
    results, network = runner.folder / "embed_reference", (weights, plan.input_size, device_of(plan.settings))

    def stages(parts: Dataset) -> Dataset:
        parts = in_tasks(parts, load, layouts, plan.input_size, plan.settings, results, needs=COMPUTING)
        parts = map_blocks(parts, Embed, fn_constructor_args=network, **network_pool(plan.settings, 1))
        return in_tasks(parts, write, layouts, results, needs=FEEDING)

    return runner.run(results.name, stages, building.choose_samples(layouts))


def load(parts: pa.Table, layouts: Layouts, size: int, settings: Settings, results: Location) -> pa.Table:
    """Adds the network's `inputs`, of which a holdout has none, and the part's `sample` for the fit."""
    [job] = parts.to_pylist()
    start_job(results, job["job"])
    planes = layouts[job["side"]].part_planes(job["part"])
    sample = building.fitting_sample(planes, job, settings.partial, settings.seed)
    inputs = np.zeros(0, np.uint8)
    if job["side"] == "reference":
        inputs = building.network_inputs(planes, job["viewed"], size, settings.seed)
    return columns.add(parts, {"inputs": [inputs], "sample": pa.array([to_bytes(sample)], pa.large_binary())})


def write(parts: pa.Table, layouts: Layouts, results: Location) -> pa.Table:
    [job], [features] = parts.drop_columns("features").to_pylist(), columns.arrays(parts, "features")
    sample = dict(from_bytes(job["sample"]))
    if job["side"] == "reference":
        planes = layouts["reference"].parts[job["part"]]
        flipped, sample["views"] = building.split_features(features, planes, len(job["viewed"]))
        (results / job["part"]).write_bytes(to_bytes({"features": flipped}))
    (results / job["job"]).write_bytes(to_bytes(sample))
    return parts.select(["job"])


def fit(runner: Runner, layouts: Layouts, samples: list[Location], weights: Weights) -> None:
    runner.map("fit", partial(_fit, layouts["reference"], weights.card is not None, samples), [{}])


def describe(runner: Runner, layouts: Layouts) -> None:
    jobs = ({"side": side, "part": part} for side, layout in layouts.items() for part in layout.parts)
    runner.map("describe_reference", partial(_describe, layouts, runner.folder / "embed_reference"), jobs)


def group_repeats(runner: Runner, layouts: Layouts, shards: Mapping[str, ShardedIndex]) -> float:
    """Returns the agreement that was taken to mean one person."""
    facts = {side: building.row_facts(Subjects(each.tables, side == "reference")) for side, each in layouts.items()}
    sides = {side: RealImages.of(shards[side], facts[side]) for side in layouts}
    jobs = [
        {"side": side, "first": first}
        for side, real in sides.items()
        for first in range(0, len(real.whole), _ROWS_PER_LINKING_JOB)
    ]
    results = runner.map(
        "group_repeats", partial(_link, sides, Heads.from_arrays(layouts["reference"].load(HEADS))), jobs
    )
    same_scan = {}
    for side, layout in layouts.items():
        own = (result for job, result in zip(jobs, results, strict=True) if job["side"] == side)
        links = pl.concat(map(pl.read_parquet, map_ahead(Location.read_bytes, own)))
        people, same_scan[side] = group_people(facts[side]["people"], links, sides[side].whole)
        building.store_people(layout, facts[side], people)
    return same_scan["reference"]


def _read(
    stores: dict[str, Store],
    folders: dict[str, Location],
    settings: Settings,
    crop: int,
    side: str,
    unit: bytes,
    share: float,
    isolated: bool,
) -> bytes:
    own = Unit.unpack(unit)
    items = read_unit(stores[side], own, **settings.read_options, isolated=isolated)
    tiled = side == "reference" and settings.partial and settings.verify  # only keypoints find a tile
    tiling = Tiling(settings.smallest_crop or crop, share * settings.max_tiles) if tiled else None
    return json.dumps(building.store_unit(folders[side], own.number, items, tiling)).encode()


def _fit(layout: Layout, trained: bool, samples: list[Location]) -> bytes:
    building.fit(layout, (from_bytes(sample.read_bytes()) for sample in samples), trained)
    return b""


def _describe(layouts: Layouts, embedded: Location, side: str, part: str) -> bytes:
    layout, fitted = layouts[side], layouts["reference"].load(HEADS)
    heads = Heads.from_arrays(fitted)
    features, codebook = None, None
    if side == "reference":
        features = from_bytes((embedded / part).read_bytes())["features"]
        codebook = Codebook.stored(fitted) if heads.region else None
    arrays = describe_part(layout.part_planes(part), features, heads, codebook)
    (layout.folder / DESCRIPTORS / part).write_bytes(to_bytes(arrays))
    return b""


def _link(sides: dict[str, RealImages], heads: Heads, side: str, first: int) -> bytes:
    buffer, rows = io.BytesIO(), sides[side].whole[first : first + _ROWS_PER_LINKING_JOB].tolist()
    find_links(sides[side], heads, rows, by_texture=side == "reference").write_parquet(buffer)
    return buffer.getvalue()

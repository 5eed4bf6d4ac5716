"""The stages that index a reference and its holdout. Each writes its lasting files into the index's folder."""

import io
import json
from dataclasses import replace
from functools import partial

import polars as pl

from memscan.core.settings import Settings
from memscan.embedding.describe import Heads
from memscan.reference import building
from memscan.reference.layout import DESCRIPTORS, HEADS, HOLDOUT, Layout
from memscan.reference.parts import describe_part, from_bytes, to_bytes
from memscan.reference.stored import IndexRecord, Overlap, Parts
from memscan.reference.subjects import Subjects
from memscan.search.sharded import ShardedIndex
from memscan.stages.actors import EmbedderPool
from memscan.stages.plan import Plan
from memscan.stages.runner import Runner, in_jobs
from memscan.storage.location import Location
from memscan.stores import Store, Unit, read_unit
from memscan.verdict.context import RealImages
from memscan.verdict.people import DEFAULT_SAME_SCAN, find_links, group_people

Layouts = dict[str, Layout]


def decode_real_images(runner: Runner, plan: Plan, folder: Location) -> Layouts:
    layouts = {}
    if plan.index:
        layouts["reference"] = replace(plan.index.layout, folder=folder, decoded_in=plan.index.folder)
    for side, place in (("reference", folder), ("holdout", folder / HOLDOUT)):
        if listing := plan.listings.get(side):
            results = runner.run(
                f"read_{side}", partial(_read, listing.store, plan.settings, place), listing.units(), True
            )
            parts = {part: rows for result in results for part, rows in json.loads(result.read_bytes()).items()}
            layouts[side] = Layout(place, len(results), parts)
    return {side: layout for side, layout in layouts.items() if layout.rows or side == "reference"}


def describe(runner: Runner, plan: Plan, layouts: Layouts, embedders: EmbedderPool) -> None:
    features, jobs = runner.folder / "features", list(building.choose_samples(layouts))
    samples = runner.run(
        "embed_reference", partial(_embed, layouts, embedders, plan.input_size, plan.settings, features), jobs
    )
    runner.run("fit", partial(_fit, layouts["reference"], plan.weights.card is not None), [samples])
    runner.run("describe_reference", partial(_describe, layouts, features), jobs)


def group_repeats(runner: Runner, layouts: Layouts, indexes: dict[str, ShardedIndex]) -> float:
    """Returns the agreement that was taken to mean one person."""
    heads, same_scan = Heads.from_arrays(layouts["reference"].load(HEADS)), {}
    for side, layout in layouts.items():
        facts = building.row_facts(Subjects(layout.tables, placeholder=side == "reference"))
        task = partial(_link, RealImages.of(indexes[side], facts), heads, side == "reference")
        results = runner.run(f"group_{side}", task, in_jobs(range(layout.rows), 128))
        people, same_scan[side] = group_people(
            facts["people"], pl.concat(pl.read_parquet(r.read_bytes()) for r in results)
        )
        building.store_people(layout, facts, people)
    return same_scan["reference"]


def index_record(plan: Plan, layouts: Layouts, same_scan: float | None) -> IndexRecord:
    reference, holdout, given = layouts["reference"], layouts.get("holdout"), plan.index.record if plan.index else None
    changed = [
        file for side in ("reference", "holdout") if side in plan.listings for file in plan.listings[side].changed()
    ]
    return IndexRecord(
        fingerprint=plan.index_fingerprint,
        reference=given.reference if given else plan.listings["reference"].store.uri,
        listing_hash=plan.listing_hashes["reference"],
        files=plan.reference_files,
        weights_hash=plan.weights_hash,
        card=plan.weights.card,
        settings=plan.index_settings,
        units=reference.units,
        parts=reference.parts,
        same_scan=same_scan or DEFAULT_SAME_SCAN,
        decoded_in=str(reference.decoded_in) if reference.decoded_in else None,
        holdout_hash=plan.listing_hashes.get("holdout"),
        holdout_parts=Parts(units=holdout.units, parts=holdout.parts) if holdout else None,
        holdout=given.holdout if given and not holdout else Overlap(),
        changed=given.changed if given else changed,
    )


def _read(store: Store, settings: Settings, folder: Location, unit: Unit, isolated: bool) -> bytes:
    items = read_unit(store, unit, **settings.read_options, isolated=isolated)
    return json.dumps(building.store_unit(folder, unit.number, items)).encode()


def _embed(
    layouts: Layouts, network: EmbedderPool, size: int, settings: Settings, features: Location, job: dict
) -> bytes:
    planes = layouts[job["side"]].part_planes(job["part"])
    sample = dict(building.fitting_sample(planes, job["viewed"], job["shaped"], settings.partial, settings.seed))
    if job["side"] == "reference":
        inputs = building.network_inputs(planes, job["viewed"], size, settings.seed)
        flipped, sample["views"] = building.split_features(network(inputs), len(planes))
        (features / job["part"]).write_bytes(to_bytes({"features": flipped}))
    return to_bytes(sample)


def _fit(layout: Layout, trained: bool, results: list[Location]) -> bytes:
    building.fit(layout, (from_bytes(result.read_bytes()) for result in results), trained)
    return b""


def _describe(layouts: Layouts, features: Location, job: dict) -> bytes:
    layout, heads, own, codebook = layouts[job["side"]], Heads.from_arrays(layouts["reference"].load(HEADS)), None, None
    if job["side"] == "reference":
        own, codebook = (
            from_bytes((features / job["part"]).read_bytes())["features"],
            layout.codebook() if heads.region else None,
        )
    arrays = describe_part(layout.part_planes(job["part"]), own, heads, codebook)
    (layout.folder / DESCRIPTORS / job["part"]).write_bytes(to_bytes(arrays))
    return b""


def _link(real: RealImages, heads: Heads, by_texture: bool, rows: range) -> bytes:
    buffer = io.BytesIO()
    find_links(real, heads, rows, by_texture).write_parquet(buffer)
    return buffer.getvalue()

"""The stages that index a reference. Each writes its lasting files into the index's folder."""

import json
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from memscan.core.settings import Settings
from memscan.embedding.describe import FIT_IMAGES, Describer, Features, fit_heads, fitting_sample
from memscan.embedding.kind import fit_kind
from memscan.reference.items import DECODED, decode, to_parquet
from memscan.reference.layout import DESCRIPTORS, HEADS, PEOPLE, PLANES, Layout, table_name
from memscan.reference.parts import describe_part, from_bytes, pack_planes, to_bytes, unpack_planes
from memscan.reference.subjects import Roster
from memscan.search.reference import Reference
from memscan.search.regions import Codebook, train_codebook
from memscan.similarity.planes import Plane
from memscan.stages.actors import EmbedderPool
from memscan.stages.engine import make_describer
from memscan.stages.plan import Plan
from memscan.stages.runner import Runner, in_jobs, join_arrays
from memscan.storage.location import Location
from memscan.stores import Store, Unit, read_unit
from memscan.verdict.calibration import UNCALIBRATED
from memscan.verdict.people import group_people, neighbour_agreements
from memscan.verdict.probes import spread_over_people

_PART_ROWS = 512


def read_store(runner: Runner, plan: Plan, name: str, folder: Location) -> Layout:
    listing = plan.listings[name]
    task = partial(_read, listing.store, plan.settings, folder)
    results = runner.run(f"read_{name}", task, listing.units(), decodes=True)
    parts = {part: rows for result in results for part, rows in json.loads(result.read_bytes()).items()}
    return Layout(folder, len(results), parts)


def fit(runner: Runner, plan: Plan, layout: Layout, shards: Reference, embedders: EmbedderPool) -> None:
    if not layout.rows:
        return
    roster = Roster(layout.tables)
    rows = spread_over_people(roster.subject_numbers(), roster.rows("digest")["digest"].to_numpy(), FIT_IMAGES)
    task = partial(_sample, shards, embedders, plan.input_size, plan.settings.seed)
    samples = runner.run("sample", task, in_jobs(rows.tolist(), 40))
    runner.run("fit", partial(_fit, layout, plan.settings.partial), [samples])


def describe(runner: Runner, plan: Plan, layout: Layout, embedders: EmbedderPool) -> None:
    if layout.rows:
        codebook = Codebook.stored(layout.load(HEADS)) if plan.settings.partial else None
        runner.run(
            "embed_reference",
            partial(_describe, layout, make_describer(plan, layout, embedders), codebook),
            layout.parts,
        )


def group_repeats(runner: Runner, layout: Layout, shards: Reference) -> float:
    """Returns the agreement that was taken to mean one person."""
    if not layout.rows:
        return UNCALIBRATED.same_scan
    roster = Roster(layout.tables)
    subjects, digests = roster.subject_numbers(), roster.rows("digest")["digest"].to_numpy()
    results = runner.run(
        "group_repeats", partial(_neighbours, shards, subjects, digests), in_jobs(range(layout.rows), 128)
    )
    people, same_scan = group_people(subjects, join_arrays(results))
    (layout.folder / PEOPLE).write_bytes(to_bytes({"people": people, "digests": digests}))
    return same_scan


def _read(store: Store, settings: Settings, folder: Location, unit: Unit, isolated: bool) -> bytes:
    rows = []
    parts: dict[str, int] = {}
    held: list[Plane] = []

    def flush() -> None:
        name = f"{unit.number:07d}-{len(parts):05d}.npz"
        (folder / PLANES / name).write_bytes(to_bytes(pack_planes(held)))
        parts[name] = len(held)
        held.clear()

    for item in read_unit(store, unit, **settings.read_options, isolated=isolated):
        row, planes = decode(item)
        rows.append(row)
        held += planes
        if len(held) >= _PART_ROWS:
            flush()
    if held:
        flush()
    (folder / table_name(unit.number)).write_bytes(to_parquet(rows, DECODED))
    return json.dumps(parts).encode()


def _sample(shards: Reference, features: Features, size: int, seed: int, rows: list[int]) -> bytes:
    images = shards.images(rows)
    return to_bytes(fitting_sample([images[row] for row in rows], features, size, seed))


def _fit(layout: Layout, regions: bool, results: list[Location]) -> bytes:
    samples = [from_bytes(result.read_bytes()) for result in results]
    sample = {name: np.concatenate([each[name] for each in samples]) for name in samples[0]}
    image, region = fit_heads(sample["views"], sample["pairs"])
    fitted: dict[str, Any] = {"image": image, "region": region, "kind": fit_kind(sample["flipped"])}
    arrays = {f"{part}_{name}": array for part, values in fitted.items() for name, array in asdict(values).items()}
    if regions:
        arrays |= asdict(train_codebook(region(sample["patches"]), layout.rows))
    (layout.folder / HEADS).write_bytes(to_bytes(arrays))
    return b""


def _describe(layout: Layout, describer: Describer, codebook: Codebook | None, part: str) -> bytes:
    planes = list(unpack_planes(layout.load(f"{PLANES}/{part}")))
    (layout.folder / DESCRIPTORS / part).write_bytes(to_bytes(describe_part(planes, describer, codebook)))
    return b""


def _neighbours(shards: Reference, subjects: np.ndarray, digests: np.ndarray, rows: range) -> bytes:
    return to_bytes({"values": neighbour_agreements(shards, rows, subjects, digests)})

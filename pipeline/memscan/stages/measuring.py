"""One execution measures the release, the strangers and the canaries: decode, describe, retrieve, verify, write."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import ray
from ray.data import Dataset

from memscan.core.settings import Settings
from memscan.reference.items import to_arrow
from memscan.reference.queries import (
    KNOWN_AT_DECODE,
    Row,
    control_queries,
    release_queries,
)
from memscan.reference.stored import StoredIndex
from memscan.stages import columns
from memscan.stages.execution import (
    COMPUTING,
    FEEDING,
    Job,
    Runner,
    execute,
    from_jobs,
    in_tasks,
    map_blocks,
    start_job,
    tune_worker,
)
from memscan.stages.measured import CONTROLS, RELEASE, MeasuredFiles
from memscan.stages.network import Describe
from memscan.stages.plan import Plan
from memscan.stages.resources import device_of, network_pool
from memscan.stores import Store, Unit, read_unit
from memscan.verdict import retrieval, verification
from memscan.verdict.context import Context, Query
from memscan.verdict.controls import Control
from memscan.verdict.measurements import VERIFIED

_CONTROLS_PER_JOB = 128

Reader = Callable[[bytes, bool], Iterator[tuple[Row, Query | None]]]  # of a packed unit, in isolation or not


def measure(
    runner: Runner,
    plan: Plan,
    index: StoredIndex,
    context: Context | None,
    controls: list[Control],
    units: Iterable[Unit],
) -> MeasuredFiles:
    """`context` is None if the reference has no image. Then the release is only listed in the tables."""
    listing, files, stored = plan.listings["synthetic"], MeasuredFiles(runner.folder / "measure"), ray.put(context)
    release = partial(_read, listing.store, plan.settings.release_options(index.layout.sizes()))
    network = index.weights, plan.input_size, device_of(plan.settings), stored

    def stages(jobs: Dataset) -> Dataset:
        rows = in_tasks(jobs, decode, release, plan.settings, stored, files, needs=FEEDING)
        if context:
            rows = map_blocks(
                rows, Describe, fn_constructor_args=network, **network_pool(plan.settings, plan.settings.batch_size)
            )
            rows = in_tasks(rows, retrieve, stored, needs=COMPUTING)
            rows = in_tasks(rows, verify, stored, needs=COMPUTING)
        return in_tasks(rows, write, files, needs=COMPUTING)

    jobs: list[Job] = [
        {"job": f"{CONTROLS}{start:07d}", "inputs": json.dumps(controls[start : start + _CONTROLS_PER_JOB]).encode()}
        for start in range(0, len(controls), _CONTROLS_PER_JOB)
    ]
    jobs += [{"job": f"{RELEASE}{unit.number:07d}", "inputs": unit.pack()} for unit in units]
    waiting = files.unfinished(jobs)
    with runner.progress.stage("measure", len(jobs), len(jobs) - len(waiting)) as advance:
        for row in execute("measure", stages(from_jobs(waiting))) if waiting else ():
            for _ in range(row["jobs_begun"]):
                advance()
    files.require_finished(jobs)
    return files


def decode(
    jobs: pa.Table, release: Reader, settings: Settings, context: ray.ObjectRef, files: MeasuredFiles
) -> Iterator[pa.Table]:
    """A job's planes: read from a unit of the release, or planted. Those that an earlier run wrote are passed over."""
    for job in jobs.to_pylist():
        name, position, isolated = job["job"], job["written"], start_job(files.folder, job["job"])
        if name.startswith(RELEASE):
            planes = release(job["inputs"], isolated)
        else:
            planes = control_queries(ray.get(context), list(map(Control.from_json, json.loads(job["inputs"]))))
        planes = islice(planes, position, None)
        while batch := list(islice(planes, settings.batch_size)):
            numbered = enumerate(batch, position)
            yield columns.from_queries([(row | {"job": name, "position": n}, query) for n, (row, query) in numbered])
            position += len(batch)
        files.mark_decoded(name, position)


def retrieve(block: pa.Table, stored: ray.ObjectRef) -> pa.Table:
    """Adds each plane's candidates."""
    tune_worker()
    context: Context = ray.get(stored)

    def of(batch: pa.Table) -> pa.Table:
        found = retrieval.retrieve(context, columns.queries(batch), columns.described(batch))
        return columns.with_candidates(batch, found)

    return columns.map_planes(block, of, context.settings.batch_size)


def verify(block: pa.Table, stored: ray.ObjectRef) -> pa.Table:
    """Measures the candidates. No pixel or descriptor goes further."""
    context: Context = ray.get(stored)

    def of(batch: pa.Table) -> pa.Table:
        measured = to_arrow(verification.verify(context, columns.queries(batch), columns.candidates(batch)), VERIFIED)
        kept = batch.select(["job", "position", *KNOWN_AT_DECODE, "novelty"])
        return pa.Table.from_arrays(kept.columns + measured.columns, kept.column_names + measured.column_names)

    return columns.map_planes(block, of, context.settings.batch_size)


def write(block: pa.Table, files: MeasuredFiles) -> pa.Table:
    files.write(block)
    return pa.table({"jobs_begun": [block["position"].to_pylist().count(0)]})


def _read(store: Store, options: dict[str, Any], unit: bytes, isolated: bool) -> Iterator[tuple[Row, Query | None]]:
    return release_queries(read_unit(store, Unit.unpack(unit), **options, isolated=isolated))

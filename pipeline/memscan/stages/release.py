"""The stages that judge the release, and those that measure how far that can be trusted."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from memscan.core.settings import Settings
from memscan.core.summary import Search, Sensitivity
from memscan.reference.items import LABELLED, decode, in_chunks, to_parquet
from memscan.reference.parts import to_bytes
from memscan.search.shard import approximate
from memscan.stages.engine import Engine
from memscan.stages.plan import Plan
from memscan.stages.runner import Runner, in_jobs, join_arrays
from memscan.storage.location import Location
from memscan.stores import Store, Unit, read_unit
from memscan.verdict import canaries
from memscan.verdict.examine import Examiner
from memscan.verdict.labels import Labeller
from memscan.verdict.probes import search_agrees

_SEARCH_SAMPLE = 512


@dataclass(frozen=True)
class Labelled:
    results: list[Location]

    def tables(self) -> Iterator[pl.DataFrame]:
        return in_chunks(pl.read_parquet(result.read_bytes()) for result in self.results)

    def typical_trials(self) -> int:
        """Planes in the file of the median image, from a sample of the units."""
        counts: Counter[int] = Counter()
        for result in self.results[:: 1 + len(self.results) // 64]:
            counts.update(pl.read_parquet(result.read_bytes(), columns=["trials"])["trials"].drop_nulls())
        return int(np.median(list(counts.elements()))) if counts else 1


def scan_release(runner: Runner, plan: Plan, labeller: Labeller | None) -> Labelled:
    listing = plan.listings["synthetic"]
    task = partial(_scan, listing.store, plan.settings, labeller)
    return Labelled(runner.run("scan_release", task, listing.units(), decodes=True))


def fly_canaries(runner: Runner, labeller: Labeller | None, labelled: Labelled) -> dict[str, Sensitivity]:
    if not labeller:
        return canaries.sensitivity([], np.zeros(0, int))
    examiner = labeller.examiner
    planned = canaries.plan_canaries(examiner.people, examiner.digests, examiner.settings)
    results = runner.run("canaries", partial(_fly, labeller, labelled.typical_trials()), in_jobs(planned, 50))
    return canaries.sensitivity(planned, join_arrays(results))


def check_search(runner: Runner, engine: Engine) -> Search:
    """An approximate search is measured against the exact one, on changed copies of reference images."""
    layout, examiner = engine.index.layout, engine.examiner
    shards = len(examiner.reference.bounds) - 1 if examiner else 0
    if not examiner or not approximate(layout) or engine.device == "cuda":
        return Search(shards=shards, approximate=False, recall=None)
    rows = np.linspace(0, layout.rows - 1, _SEARCH_SAMPLE).astype(int).tolist()
    agrees = join_arrays(runner.run("check_search", partial(_check, examiner), in_jobs(rows, 64)))
    return Search(shards=shards, approximate=True, recall=agrees.mean())


def _scan(store: Store, settings: Settings, labeller: Labeller | None, unit: Unit, isolated: bool) -> bytes:
    options = settings.read_options | {"subject_pattern": None, "all_axes": True, "isolated": isolated}
    decoded = ((*decode(item), item.frames, item.extra_view) for item in read_unit(store, unit, **options))
    table = []
    while batch := list(islice(decoded, settings.batch_size)):
        scored = [(planes, frames * len(planes)) for _, planes, frames, _ in batch if planes]
        labels = iter(labeller.label(scored) if labeller else [({}, [])] * len(scored))
        for row, planes, _, extra_view in batch:
            columns, pairs = next(labels) if planes else ({}, [])
            if pairs or not extra_view:  # a slice along another axis has a row only if it was flagged
                table.append(row | columns | {"pairs": pairs})
    return to_parquet(table, LABELLED)


def _fly(labeller: Labeller, trials: int, planned: list[canaries.Canary]) -> bytes:
    return to_bytes({"values": canaries.fly_canaries(labeller, planned, trials)})


def _check(examiner: Examiner, rows: list[int]) -> bytes:
    return to_bytes({"values": search_agrees(examiner, rows)})

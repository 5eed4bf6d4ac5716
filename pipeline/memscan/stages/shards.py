"""The actors that hold the real images' shards for a whole scan.

They hold nothing that isn't in the index's files, so a lost one is simply started again, on any node with room.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import ray

from memscan.core.errors import InputError, MemscanError
from memscan.core.progress import Progress
from memscan.core.settings import Settings
from memscan.reference.layout import Layout
from memscan.search.shard import BYTES_PER_ROW, Shard, approximate
from memscan.search.sharded import Call, ShardedIndex, shard_bounds
from memscan.stages.capacity import Need, await_gpus, obtain
from memscan.stages.resources import SEARCH_GPU, count_gpus, cpu_nodes, device_of, living_nodes

ROWS_PER_SHARD, _MOST_ROWS_PER_SHARD = 20_000, 100_000
# They take no CPU slot, since each works only while a task that holds one waits for it.
_LASTING = {"num_cpus": 0, "max_restarts": 8, "max_task_retries": 8, "scheduling_strategy": "SPREAD"}
_ON_GPU = ("nearest", "nearest_regions", "vectors")  # the methods that a GPU can serve
_SLOWEST_ANSWER_MINUTES = 30  # of a shard that must first load its rows, besides any wait for a node
_NODE_LABEL, _MARKET_LABEL = "ray.io/node-id", "ray.io/market-type"

Spans = dict[tuple[str, int], tuple[Layout, int, int]]  # a side and a shard's number -> its layout, first row and end


class ShardActor:
    """Several shards, since a process costs more memory than a small shard, and on a GPU far more."""

    def __init__(self, spans: Spans, device: str) -> None:
        self.shards = {key: Shard(*span, device) for key, span in spans.items()}

    def call(self, side: str, shard: int, method: str, *arguments: Any) -> Any:
        return getattr(self.shards[side, shard], method)(*arguments)


@dataclass(frozen=True)
class _Ask:
    side: str
    on_cpu: list[Any]
    on_gpu: list[Any]  # the same shards' vectors, in processes apart from torch's, or none
    minutes: float

    def __call__(self, calls: list[Call]) -> list[Any]:
        answers = []
        for shard, method, arguments in calls:
            actors = self.on_gpu if self.on_gpu and method in _ON_GPU else self.on_cpu
            answers.append(actors[shard % len(actors)].call.remote(self.side, shard, method, *arguments))
        try:
            return ray.get(answers, timeout=60 * self.minutes)
        except ray.exceptions.GetTimeoutError as error:
            raise MemscanError(
                f"a shard of the index gave no answer for {self.minutes:g} minutes: no node may have room for it"
            ) from error


@contextmanager
def running_shards(
    layouts: Mapping[str, Layout], settings: Settings, progress: Progress
) -> Iterator[dict[str, ShardedIndex]]:
    """An actor for each shard of the reference, with that of the holdout, and one on each GPU for their vectors."""
    rows, gpus = sum(layout.rows for layout in layouts.values()), count_gpus(settings)
    count = settings.shards or max(math.ceil(rows / _rows_per_shard()), len(cpu_nodes()), gpus)
    bounds = {side: shard_bounds(layout.rows, count) for side, layout in layouts.items()}
    spans: Spans = {
        (side, shard): (layout, first, end)
        for side, layout in layouts.items()
        for shard, (first, end) in enumerate(pairwise(bounds[side].tolist()))
    }
    shards = max(map(len, bounds.values())) - 1
    place = _find_room(rows, shards, settings, progress)
    await_gpus(settings, progress)  # again: an autoscaler takes away those that were idle while the reference was read
    threads = max([2, *map(int, cpu_nodes())])
    on_cpu = _start(spans, shards, "cpu", max_concurrency=threads, **place)
    on_gpu = _start(spans, gpus, device_of(settings), max_concurrency=2, num_gpus=SEARCH_GPU)
    minutes = settings.wait_minutes + _SLOWEST_ANSWER_MINUTES
    try:
        yield {
            side: ShardedIndex(bounds[side], _Ask(side, on_cpu, on_gpu, minutes), approximate(layout) and not gpus)
            for side, layout in layouts.items()
        }
    finally:
        for actor in on_cpu + on_gpu:
            ray.kill(actor)


def _rows_per_shard() -> float:
    """As many as half of the smallest node holds, since each further shard adds to the cost of every search."""
    memory = min(
        (node["Resources"].get("memory", 0) for node in living_nodes() if "CPU" in node["Resources"]), default=0
    )
    return min(max(memory / 2 / BYTES_PER_ROW, ROWS_PER_SHARD), _MOST_ROWS_PER_SHARD)


def _start(spans: Spans, actors: int, device: str, **options: Any) -> list[Any]:
    """Shard n goes to actor n modulo `actors`."""
    kind: Any = ray.remote(ShardActor).options(**_LASTING, **options)
    return [
        kind.remote({key: span for key, span in spans.items() if key[1] % actors == actor}, device)
        for actor in range(actors)
    ]


def _find_room(rows: int, shards: int, settings: Settings, progress: Progress) -> dict[str, Any]:
    """Ray's options that reserve a shard's memory on a fitting node, once the cluster has room for all.

    A node that offers no CPU, such as a head, is not meant for work. A spot node serves only if the others can't.
    """
    each = BYTES_PER_ROW * math.ceil(rows / max(shards, 1)) or 1
    no_cpu = {_NODE_LABEL: [node["NodeID"] for node in living_nodes() if not node["Resources"].get("CPU")]}
    for avoided in (no_cpu | {_MARKET_LABEL: ["spot"]}, no_cpu):
        need = Need(f"memory for {shards} shard(s) of the index", shards, {"memory": each}, avoided)
        if obtain(need, settings, progress):
            return {"memory": each, "label_selector": need.label_selector}
    raise InputError(
        f"the reference's {rows:,} planes need {each * shards / 1e9:,.1f} GB of memory, and Ray has room for only "
        f"{need.room()} of their {shards} shards: add nodes, or scan against one part of the reference at a time"
    )

"""The actors that hold the real images' shards for a whole scan.

They hold nothing that isn't in the index's files, so a lost one is simply started again.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import ray

from memscan.core.errors import InputError
from memscan.core.settings import Settings
from memscan.reference.layout import Layout
from memscan.search.shard import BYTES_PER_ROW, Shard, approximate
from memscan.search.sharded import Call, ShardedIndex, shard_bounds
from memscan.stages.ray_internals import autoscales
from memscan.stages.resources import SEARCH_GPU, count_gpus, cpu_nodes, living_nodes

ROWS_PER_SHARD = 20_000
# They take no CPU slot, since each works only while a task that holds one waits for it.
_LASTING = {"num_cpus": 0, "max_restarts": 8, "max_task_retries": 8, "scheduling_strategy": "SPREAD"}
_ON_GPU = ("nearest", "vectors")  # the methods that a GPU can serve


class ShardActor:
    """One shard each of the reference and of the holdout, since a process costs more memory than a small shard."""

    def __init__(self, spans: Mapping[str, tuple[Layout, int, int]], device: str) -> None:
        self.shards = {side: Shard(*span, device) for side, span in spans.items()}

    def call(self, side: str, method: str, *arguments: Any) -> Any:
        return getattr(self.shards[side], method)(*arguments)


@dataclass(frozen=True)
class _Ask:
    side: str
    on_cpu: list[Any]
    on_gpu: list[Any]  # the same shards' vectors, in processes apart from torch's, or none

    def __call__(self, calls: list[Call]) -> list[Any]:
        answers = []
        for shard, method, arguments in calls:
            actors = self.on_gpu if self.on_gpu and method in _ON_GPU else self.on_cpu
            answers.append(actors[shard].call.remote(self.side, method, *arguments))
        return ray.get(answers)


@contextmanager
def running_shards(layouts: Mapping[str, Layout], settings: Settings) -> Iterator[dict[str, ShardedIndex]]:
    rows, gpus = sum(layout.rows for layout in layouts.values()), count_gpus(settings)
    count = settings.shards or max(math.ceil(rows / ROWS_PER_SHARD), len(cpu_nodes()))
    bounds = {side: shard_bounds(layout.rows, count) for side, layout in layouts.items()}
    held: list[dict[str, tuple[Layout, int, int]]] = [{} for _ in range(max(map(len, bounds.values())) - 1)]
    for side, layout in layouts.items():
        for spans, (first, end) in zip(held, pairwise(bounds[side].tolist()), strict=False):
            spans[side] = layout, first, end

    kind: Any = ray.remote(ShardActor)
    options = {"memory": _shard_memory(rows, len(held)), "max_concurrency": max([2, *map(int, cpu_nodes())])}
    on_cpu, on_gpu = [kind.options(**_LASTING, **options).remote(spans, "cpu") for spans in held], []
    if gpus and held:
        share = math.floor(1e4 * SEARCH_GPU / math.ceil(len(held) / gpus)) / 1e4  # Ray counts in ten-thousandths
        on_gpu = [kind.options(**_LASTING, num_gpus=share, max_concurrency=2).remote(spans, "cuda") for spans in held]
    try:
        yield {
            side: ShardedIndex(bounds[side], _Ask(side, on_cpu, on_gpu), approximate(layout) and not gpus)
            for side, layout in layouts.items()
        }
    finally:
        for actor in on_cpu + on_gpu:
            ray.kill(actor)


def _shard_memory(rows: int, shards: int) -> int:
    """Bytes that each reserves, so that Ray spreads them by memory and an autoscaler adds nodes for them."""
    each = BYTES_PER_ROW * math.ceil(rows / max(shards, 1)) or 1
    room = sum(node["Resources"].get("memory", 0) // each for node in living_nodes())
    if room < shards and not autoscales("CPU"):
        raise InputError(
            f"the reference's {rows:,} planes need {each * shards / 1e9:,.1f} GB of memory, and Ray has room for only "
            f"{room:.0f} of their {shards} shards: add nodes, or scan against one part of the reference at a time"
        )
    return each

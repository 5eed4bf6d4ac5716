"""The actors that live for a whole scan: a pool of embedders, and the reference's shards.

Ray Data would start an actor pool afresh for each stage, at some seconds each. These start once, and the stages' tasks
call them. They hold nothing that isn't in the index's files, so a lost one is simply started again.
"""

import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray
from ray.actor import ActorHandle

from memscan.core.errors import InputError, MemscanError
from memscan.core.settings import Settings
from memscan.embedding.weights import Weights
from memscan.reference.layout import Layout
from memscan.search.shard import BYTES_PER_ROW, Shard, approximate
from memscan.search.sharded import Call, ShardedIndex, shard_bounds

ROWS_PER_SHARD = 20_000
_CPUS_PER_EMBEDDER = 8  # threads of one process, before they wait on Python's lock
_EMBEDDER_GPU, _SEARCH_GPU = 0.6, 0.39  # shares of a GPU: no two embedders fit on one
# They take no CPU slot, since each works only while a task that holds one waits for it. So one CPU is enough.
_LASTING = {"num_cpus": 0, "max_restarts": 8, "max_task_retries": 8, "scheduling_strategy": "SPREAD"}


class Embedder:
    def __init__(self, weights: Weights, input_size: int, device: str) -> None:
        from memscan.embedding.encoder import Encoder

        self.failure: MemscanError | None = None
        try:
            self.encoder = Encoder(weights, input_size, device)
        except MemscanError as error:  # Ray would only say that the actor died
            self.failure = error

    def features(self, thumbnails: np.ndarray) -> np.ndarray:
        if self.failure:
            raise self.failure
        return self.encoder.features(thumbnails)


@dataclass(frozen=True)
class EmbedderPool:
    actors: list[ActorHandle]
    device: str

    def __call__(self, thumbnails: np.ndarray) -> np.ndarray:
        answer: ray.ObjectRef = random.choice(self.actors).features.remote(thumbnails)
        return ray.get(answer)


@dataclass(frozen=True)
class _ShardActors:
    on_cpu: list[ActorHandle]
    on_gpu: list[ActorHandle]  # the same shards' image vectors, in processes apart from torch's, or none

    def __call__(self, calls: list[Call]) -> list[Any]:
        def actor(shard: int, method: str) -> ActorHandle:
            return (self.on_gpu if self.on_gpu and method in ("nearest", "vectors") else self.on_cpu)[shard]

        return ray.get([getattr(actor(shard, method), method).remote(*values) for shard, method, values in calls])


@contextmanager
def embedder_pool(weights: Weights, input_size: int, settings: Settings) -> Iterator[EmbedderPool]:
    gpus = count_gpus(settings)
    count = gpus or max(len(cpu_nodes()), math.ceil(sum(cpu_nodes()) / _CPUS_PER_EMBEDDER), 1)
    device, threads = ("cuda", 2) if gpus else ("cpu", _CPUS_PER_EMBEDDER)
    kind = ray.remote(Embedder).options(**_LASTING, num_gpus=_EMBEDDER_GPU * bool(gpus), max_concurrency=threads)
    with _lasting([kind.remote(weights, input_size, device) for _ in range(count)]) as actors:
        yield EmbedderPool(actors, device)


@contextmanager
def sharded_index(layout: Layout, embedders: EmbedderPool, settings: Settings) -> Iterator[ShardedIndex]:
    count = settings.shards or max(math.ceil(layout.rows / ROWS_PER_SHARD), len(cpu_nodes()))
    bounds = shard_bounds(layout.rows, count)
    spans = list(zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True))
    memory = _shard_memory(layout.rows, len(spans))
    kind = ray.remote(Shard).options(**_LASTING, memory=memory, max_concurrency=max([2, *map(int, cpu_nodes())]))
    on_gpu: list[Any] = []
    if embedders.device == "cuda" and spans:
        ray.get([actor.__ray_ready__.remote() for actor in embedders.actors])  # each claims its GPU first
        share = math.floor(1e4 * _SEARCH_GPU / math.ceil(len(spans) / len(embedders.actors))) / 1e4
        searcher = ray.remote(Shard).options(**_LASTING, num_gpus=share, max_concurrency=2)
        on_gpu = [searcher.remote(layout, *span, "cuda") for span in spans]
    with _lasting(on_gpu), _lasting([kind.remote(layout, *span) for span in spans]) as on_cpu:
        yield ShardedIndex(bounds, _ShardActors(on_cpu, on_gpu), approximate(layout) and not on_gpu)


@contextmanager
def _lasting(actors: list[Any]) -> Iterator[list[ActorHandle]]:
    try:
        yield actors
    finally:
        for actor in actors:
            ray.kill(actor)


def _shard_memory(rows: int, shards: int) -> int:
    """Bytes that each reserves, so that Ray spreads them by memory and an autoscaler adds nodes for them."""
    each = BYTES_PER_ROW * math.ceil(rows / max(shards, 1)) or 1
    room = sum(node["Resources"].get("memory", 0) // each for node in ray.nodes() if node["Alive"])
    if room < shards and not _autoscales("CPU"):
        raise InputError(
            f"the reference's {rows:,} planes need {each * shards / 1e9:,.1f} GB of memory, and Ray has room for only "
            f"{room:.0f} of their {shards} shards: add nodes, or scan against one part of the reference at a time"
        )
    return each


def count_gpus(settings: Settings) -> int:
    """From the cluster, not the driver: a head node has none. `gpus` may ask for ones that are yet to be started."""
    present = int(ray.cluster_resources().get("GPU", 0))
    if settings.device == "cpu":
        return 0
    wanted = settings.gpus or present or int(settings.device == "cuda")
    if wanted > present and not _autoscales("GPU"):
        raise InputError(f"the settings ask for {wanted} GPU(s), but the cluster has {present} and doesn't autoscale")
    return wanted


def _autoscales(resource: str) -> bool:
    """An autoscaler that can add nodes publishes their types."""
    config = ray._private.state.state.get_cluster_config()
    return bool(config and any(group.resources.get(resource) for group in config.node_group_configs))


def cpu_nodes() -> list[float]:
    return [node["Resources"]["CPU"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]

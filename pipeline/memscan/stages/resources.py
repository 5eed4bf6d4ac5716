"""What the cluster has, and what the pools that run the network ask of it."""

from typing import Any

import ray
from ray.data import ActorPoolStrategy

from memscan.core.settings import Settings
from memscan.stages.ray_internals import is_fixed

# Shares of a GPU. The search actors start first and no two fit on one, so each GPU gets one of them and one network.
NETWORK_GPU, SEARCH_GPU = 0.49, 0.51
_CPUS_PER_NETWORK = 6  # describing is about a sixth of a scan's work
_SMALL_CLUSTER_CPUS = 0.2  # for the one actor of a smaller cluster, which is mostly idle and must not starve the tasks


def living_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def cpu_nodes() -> list[float]:
    return [node["Resources"]["CPU"] for node in living_nodes() if node["Resources"].get("CPU")]


def count_gpus(settings: Settings) -> int:
    """From the cluster, not the driver: a head node has none. `gpus` may ask for ones that are yet to be started."""
    if settings.device == "cpu":
        return 0
    return settings.gpus or int(ray.cluster_resources().get("GPU", 0)) or int(settings.device == "cuda")


def device_of(settings: Settings) -> str:
    return "cuda" if count_gpus(settings) else "cpu"


def network_pool(settings: Settings, rows_for_a_gpu: int) -> dict[str, Any]:
    """The resources of an actor pool that runs the network: an actor for each GPU or, without any, for some CPUs."""
    gpus, on_cpus = count_gpus(settings), int(sum(cpu_nodes())) // _CPUS_PER_NETWORK
    size = gpus or on_cpus or 1
    grows = on_cpus and not gpus and not is_fixed()  # onto the nodes that an autoscaler adds
    return {
        "compute": ActorPoolStrategy(min_size=1, max_size=None if grows else size, initial_size=size),
        "num_cpus": 0 if gpus else 1 if on_cpus else _SMALL_CLUSTER_CPUS,  # a GPU node may offer no CPU to Ray
        "num_gpus": NETWORK_GPU if gpus else 0,
        "batch_size": rows_for_a_gpu if gpus else None,  # Ray Data needs one for a GPU. Else a batch is a block
        "max_task_retries": 8,
    }

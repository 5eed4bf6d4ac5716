"""All that memscan takes from Ray's private modules, for which Ray has no public way. tests/stages tests each."""

from collections.abc import Iterator
from contextlib import contextmanager

import ray
from ray._private import ray_constants, state, utils, worker


def machine_cpus() -> int:
    """What a new Ray would count: in a container, its limit."""
    return int(utils.get_num_cpus())


def last_started_address() -> str | None:
    """What `ray start` left on this machine, whether or not that cluster still runs."""
    return utils.read_ray_address()


def log_folder() -> str:
    return worker._global_node.get_logs_dir_path() if ray.is_initialized() and worker._global_node else "Ray's logs"


def autoscales(resource: str) -> bool:
    """An autoscaler that can add nodes publishes their types."""
    config = state.state.get_cluster_config()
    return bool(config and any(group.resources.get(resource) for group in config.node_group_configs))


@contextmanager
def ray_constant(name: str, value: bool) -> Iterator[None]:
    """Ray reads these from the environment when it is imported, which a user's program may have done already."""
    before = getattr(ray_constants, name)
    setattr(ray_constants, name, value)
    try:
        yield
    finally:
        setattr(ray_constants, name, before)

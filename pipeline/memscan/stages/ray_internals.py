"""All that memscan takes from Ray's private modules, for which Ray has no public way. tests/stages tests each."""

from collections.abc import Iterator
from contextlib import contextmanager

from ray._private import ray_constants, utils, worker
from ray.autoscaler._private.util import format_readonly_node_type
from ray.core.generated import autoscaler_pb2
from ray.experimental import internal_kv
from ray.util.placement_group import PlacementGroup

_STATUS_SECONDS = 60  # for the head to answer


def machine_cpus() -> int:
    """What a new Ray would count: in a container, its limit."""
    return int(utils.get_num_cpus())


def last_started_address() -> str | None:
    """What `ray start` left on this machine, whether or not that cluster still runs."""
    return utils.read_ray_address()


def started_here() -> bool:
    """Whether this process started its Ray, which then never gets another node."""
    return bool(worker._global_node and worker._global_node.head)


def is_fixed() -> bool:
    """Whether the cluster is known to have no autoscaler. Its monitor then makes up a type for each node."""
    if started_here():
        return True
    status = internal_kv._internal_kv_get(ray_constants.DEBUG_AUTOSCALING_STATUS)
    return format_readonly_node_type(worker.global_worker.current_node_id.hex()).encode() in (status or b"")


def is_infeasible(group: PlacementGroup) -> bool:
    """Whether the autoscaler has found that no nodes that it may add would hold the group. Only its version 2 says."""
    status = internal_kv.internal_kv_get_gcs_client().get_cluster_status(_STATUS_SECONDS)
    reply = autoscaler_pb2.GetClusterStatusReply.FromString(status)  # type: ignore[attr-defined]
    return any(group.id.hex() in each.details for each in reply.autoscaling_state.infeasible_gang_resource_requests)


@contextmanager
def ray_constant(name: str, value: int) -> Iterator[None]:
    """Ray reads these from the environment when it is imported, which a user's program may have done already."""
    before = getattr(ray_constants, name)
    setattr(ray_constants, name, value)
    try:
        yield
    finally:
        setattr(ray_constants, name, before)

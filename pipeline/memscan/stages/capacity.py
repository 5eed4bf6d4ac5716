"""Ask the cluster for nodes that it lacks, and wait for them with a message and a time limit."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import ray
from ray.util.placement_group import PlacementGroup

from memscan.core.errors import InputError, MemscanError
from memscan.core.progress import Progress
from memscan.core.settings import Settings
from memscan.stages.ray_internals import is_fixed, is_infeasible, started_here
from memscan.stages.resources import count_gpus, living_nodes

_POLL_SECONDS = 0.5
_REMINDER_SECONDS = 60
_INFEASIBLE_SECONDS = 15  # three rounds of the autoscaler, which counts a lost node against its limit for a while


@dataclass(frozen=True)
class Need:
    """Room for `count` users of `resources`, on nodes that have none of the `avoided` values of a label."""

    name: str  # for messages
    count: int
    resources: dict[str, float]
    avoided: Mapping[str, list[str]] = field(default_factory=dict)

    @property
    def label_selector(self) -> dict[str, str]:
        return {label: f"!in({','.join(values)})" for label, values in self.avoided.items() if values}

    def room(self) -> int:
        """How many the living nodes could hold, whether or not they are busy."""
        return sum(
            int(min(node["Resources"].get(name, 0) // amount for name, amount in self.resources.items()))
            for node in living_nodes()
            if not any(node["Labels"].get(label) in values for label, values in self.avoided.items())
        )


def await_workers(settings: Settings, progress: Progress) -> None:
    """Before any work: the GPUs that the settings ask for, and a CPU. A cluster may start as a head alone."""
    await_gpus(settings, progress)
    if not obtain(Need("a worker with a CPU", 1, {"CPU": 1}), settings, progress, added_by_hand=True):
        raise InputError("the cluster has no CPU for tasks, and can't add one")


def await_gpus(settings: Settings, progress: Progress) -> None:
    wanted = count_gpus(settings)
    if not obtain(need := Need(f"{wanted} GPU(s)", wanted, {"GPU": 1}), settings, progress):
        raise InputError(f"the settings ask for {need.name}, but the cluster has {need.room()} and can't add the rest")


def obtain(need: Need, settings: Settings, progress: Progress, added_by_hand: bool = False) -> bool:
    """Whether the cluster has room, after any wait. With `added_by_hand`, it waits even if no autoscaler can help."""
    if need.room() >= need.count:
        return True
    if started_here() or (is_fixed() and not added_by_hand):
        return False
    started = feasible = time.monotonic()
    reminder = started
    with _demand(need) as demand, progress.stage("waiting_for_nodes"):
        while need.room() < need.count:
            now = time.monotonic()
            if added_by_hand or not (is_fixed() or is_infeasible(demand)):
                feasible = now
            if now - feasible > _INFEASIBLE_SECONDS:
                return False
            if (left := settings.wait_minutes - (now - started) / 60) < 0:
                raise MemscanError(
                    f"waited {settings.wait_minutes:g} minutes for {need.name}: check the cluster's quota and spot "
                    "capacity, or raise wait_minutes"
                )
            if now >= reminder:
                progress.console.print(f"Waiting for the cluster to add {need.name}, for up to {left:.1f} minutes.")
                reminder += _REMINDER_SECONDS
            time.sleep(_POLL_SECONDS)
    return True


@contextmanager
def _demand(need: Need) -> Iterator[PlacementGroup]:
    """An autoscaler adds nodes for a pending placement group. Ray Data would overwrite a `request_resources`."""
    group = ray.util.placement_group(
        [need.resources] * need.count, bundle_label_selector=[need.label_selector] * need.count
    )
    try:
        yield group
    finally:
        ray.util.remove_placement_group(group)

"""Join the Ray cluster that this process runs on, or start a private Ray that listens on loopback only."""

import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from memscan.core.errors import InputError, MemscanError
from memscan.core.progress import Progress
from memscan.stages import watchdog
from memscan.stages.failure import keeping_failure
from memscan.stages.ray_internals import last_started_address, machine_cpus, ray_constant
from memscan.stages.resources import living_nodes
from memscan.storage.location import Location

PRIVATE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback, on Linux too
    "RAY_AUTH_MODE": "token",  # other users of the machine can reach loopback
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_idle_worker_killing_time_threshold_ms": "60000",  # or Ray ends an idle worker, slow to start, in 1 s
    # glibc then keeps a batch's arrays for the next batch, in place of having the kernel clear new pages for each.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
}
_TOKEN = secrets.token_hex(32)  # one for the life of the process, since Ray caches it
_OBJECT_STORE_BYTES_PER_CPU = 256 * 2**20  # only batches pass through it
_JOIN_ATTEMPTS = 1  # each lasts up to half a minute, and Ray would make 20
_PRIVATE_ADVICE = "Set RAY_ADDRESS=local for a private Ray on this machine."


@contextmanager
def ray_session(out: Location, progress: Progress) -> Iterator[None]:
    """If the block fails, the cause is kept in `out`."""
    with _chosen_ray(progress), _quiet(), keeping_failure(out):
        yield


def _chosen_ray(progress: Progress) -> AbstractContextManager[None]:
    if ray.is_initialized():
        return nullcontext()
    named = os.environ.get("RAY_ADDRESS")
    address = named or _started_by_hand()
    if not address or address == "local":
        return private_ray()
    cluster = f"the Ray cluster at {address} ({'from RAY_ADDRESS' if named else 'left here by `ray start`'})"
    progress.console.print(f"Joining {cluster}. {_PRIVATE_ADVICE}")
    return _join(address, cluster)


@contextmanager
def private_ray() -> Iterator[None]:
    with private_environment() as home:
        others = set(psutil.Process().children(recursive=True))
        with _environment({"HOME": home}):
            store = min(machine_cpus(), 16) * _OBJECT_STORE_BYTES_PER_CPU
            _connect("local", include_dashboard=False, object_store_memory=store)
        started = [str(process.pid) for process in set(psutil.Process().children(recursive=True)) - others]
        # Its input closes when this process ends, in whatever way, or leaves the block.
        command = [sys.executable, "-P", watchdog.__file__, home, *started]
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
            try:
                yield
            finally:
                ray.shutdown()


@contextmanager
def private_environment() -> Iterator[str]:
    """Settings for a private Ray, and the home folder in which to start its processes.

    Ray asks three cloud metadata addresses at start, even with usage statistics off, unless it finds a cluster's
    configuration in the home folder. So it gets a home of its own, which links to the user's AWS settings and caches.
    """
    with (
        tempfile.TemporaryDirectory(prefix="memscan-ray-", ignore_cleanup_errors=True) as home,
        _environment(PRIVATE_ENVIRONMENT | {"RAY_AUTH_TOKEN": _TOKEN}),
        ray_constant("ENABLE_RAY_CLUSTER", False),
    ):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        for name in (".aws", ".cache", ".config", ".local"):
            if (Path.home() / name).exists():
                Path(home, name).symlink_to(Path.home() / name)
        yield home


def check_visible(locations: list[Location]) -> None:
    """Refuse a local path that some node of the cluster doesn't have."""
    nodes = [node["NodeID"] for node in living_nodes()]
    local = [location for location in locations if location.is_local]
    if len(nodes) > 1 and local:
        probe = ray.remote(num_cpus=0)(require_visible)
        pinned = (probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True)) for node in nodes)
        try:
            ray.get([task.remote(local) for task in pinned])
        except InputError as error:
            raise error.cause from None  # type: ignore[attr-defined]


def require_visible(locations: list[Location]) -> None:
    for location in locations:
        if location.is_local and not location.exists():
            raise InputError(f"a node of the cluster can't see {location}: use s3:// or a path that every node mounts")


def _connect(address: str, **options: Any) -> None:
    """`ray.init`, but SIGTERM stays this program's to handle: Ray would print a native stack and exit."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with ray_constant("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True), _quiet_core():
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def _quiet_core() -> Iterator[None]:
    """Ray's core prints a warning about Ray Data's own actor pools to the terminal, at the level of an error.

    Raising its level stops that, but prints a line of its own, so file descriptor 2 is closed off while Ray starts.
    """
    if "RAY_BACKEND_LOG_LEVEL" in os.environ:
        yield
        return
    with open(os.dup(2), "wb") as terminal, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            with _environment({"RAY_BACKEND_LOG_LEVEL": "fatal"}):
                yield
        finally:
            os.dup2(terminal.fileno(), 2)


@contextmanager
def _join(address: str, cluster: str) -> Iterator[None]:
    try:
        with ray_constant("NUM_REDIS_GET_RETRIES", _JOIN_ATTEMPTS):
            _connect(address)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        ray.shutdown()
        if isinstance(error, ray.exceptions.AuthenticationError):
            raise InputError(
                f"{cluster} needs its own token: set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN. {_PRIVATE_ADVICE}"
            ) from None
        cause = (str(error).strip().splitlines() or ["it doesn't answer"])[0].rstrip(".")
        raise MemscanError(f"can't join {cluster}: {cause}. {_PRIVATE_ADVICE}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _started_by_hand() -> str | None:
    """The address that `ray start` left on this machine, if that cluster still runs."""
    if not (address := last_started_address()):
        return None
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host, int(port)), timeout=2).close()
    except (OSError, ValueError):
        return None
    return address


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.__setitem__(name, value)


@contextmanager
def _quiet() -> Iterator[None]:
    """Ray Data keeps writing its own log file; only its console handlers are silenced."""
    import ray.data  # noqa: F401  # it installs its handlers on import

    loggers = [logging.getLogger(name) for name in ("ray", "ray.data")]
    consoles = {h: h.level for logger in loggers for h in logger.handlers if isinstance(h, logging.StreamHandler)}
    for handler in consoles:
        handler.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="ray")
            yield
    finally:
        for handler, level in consoles.items():
            handler.setLevel(level)

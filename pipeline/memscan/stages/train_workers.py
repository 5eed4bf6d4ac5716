"""Run a training job on Ray Train's workers, and show its progress."""

import os
import queue
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial
from ipaddress import ip_address
from typing import Any, NamedTuple

import ray
from ray.actor import ActorHandle

from memscan.core.errors import InputError, MemscanError
from memscan.core.progress import Progress
from memscan.stages.capacity import Need, await_workers, obtain
from memscan.stages.resources import count_gpus, cpu_nodes
from memscan.training.job import Job
from memscan.training.settings import TrainSettings

_MAX_THREADS = 16
_THREADS_PER_GPU = 4  # that prepare its batches
_RESTARTS = 3  # after a lost worker or node; each goes on from the checkpoint
_LAUNCHER_METHODS = 3  # `fit`, `post` and `take` must be able to run at once
_FIGURES = "validation MAE {mae:.4f}, RMSE {rmse:.4f}; perturbed {mae_perturbed:.4f}, {rmse_perturbed:.4f}"
_TIMEOUT = timedelta(minutes=30)  # for the slowest worker


class Workers(NamedTuple):
    number: int
    gpu: bool
    cpus: int  # that each reserves
    threads: int


def plan_workers(settings: TrainSettings, progress: Progress) -> Workers:
    """One for each GPU, or else `cpu_workers`. Asking for more CPUs than there are would wait forever."""
    await_workers(settings.scan, progress)
    if gpus := count_gpus(settings.scan):
        return Workers(gpus, True, 0, settings.threads or _THREADS_PER_GPU)
    need = Need(f"{settings.cpu_workers} CPUs", settings.cpu_workers, {"CPU": 1})
    if not obtain(need, settings.scan, progress):
        raise InputError(f"cpu_workers is {need.count}, but there are only {need.room()} CPU(s)")
    nodes = cpu_nodes()
    fitting = (cpus for cpus in range(_MAX_THREADS, 0, -1) if sum(node // cpus for node in nodes) >= need.count)
    cpus = next(fitting, 1)
    threads = settings.threads or cpus
    return Workers(need.count, False, min(threads, cpus), threads)


def run_workers(job: Job, workers: Workers, progress: Progress) -> None:
    launcher: Any = ray.remote(_Launcher).options(num_cpus=0, max_concurrency=_LAUNCHER_METHODS).remote()
    try:
        launcher.fit.remote(launcher, job, workers)
        with ExitStack() as stage:
            advance = stage.enter_context(progress.stage("starting"))
            while (message := ray.get(launcher.take.remote()))[0] != "finished":
                match message:
                    case ("start", done, total):
                        stage.close()
                        advance = stage.enter_context(progress.stage("training", total, done))
                    case ("step",):
                        advance()
                    case ("figures", name, figures):
                        progress.console.print(f"{name:<20} {_FIGURES.format_map(figures)}")
                    case ("failed", error):
                        raise error
    except ray.exceptions.RayError as error:
        raise _failure(error) from error
    finally:
        ray.kill(launcher)


class _Launcher:
    """Owns the run, so that ending this actor ends the workers, and passes their messages on.

    In the driver, Ray Train would take over Ctrl-C and then exit with status 0.
    """

    def __init__(self) -> None:
        self.messages: queue.SimpleQueue[tuple] = queue.SimpleQueue()

    def post(self, *message: Any) -> None:
        self.messages.put(message)

    def take(self) -> tuple:
        return self.messages.get()

    def fit(self, handle: ActorHandle, job: Job, workers: Workers) -> None:
        try:
            _fit(partial(_work, handle, job, workers), workers)
            self.post("finished")
        except Exception as error:  # the driver waits for a message
            self.post("failed", _failure(error))


def _fit(work: Callable[[], None], workers: Workers) -> None:
    from ray import train
    from ray.train.backend import Backend
    from ray.train.torch import TorchConfig, TorchTrainer

    # Ray Train's rendezvous listens on every interface, even for one worker. `_process_group` takes its place.
    class NoRendezvous(Backend):
        share_cuda_visible_devices = True

    class Config(TorchConfig):
        backend_cls = NoRendezvous  # type: ignore[assignment]

    resources = {"CPU": float(workers.cpus), "GPU": float(workers.gpu)}
    with tempfile.TemporaryDirectory() as scratch:  # only Ray's bookkeeping: checkpoints are among the work files
        TorchTrainer(
            lambda: work(),
            torch_config=Config(),
            scaling_config=train.ScalingConfig(
                num_workers=workers.number, use_gpu=workers.gpu, resources_per_worker=resources
            ),
            run_config=train.RunConfig(
                storage_path=scratch, failure_config=train.FailureConfig(max_failures=_RESTARTS)
            ),
        ).fit()


def _work(launcher: Any, job: Job, workers: Workers) -> None:
    import cv2
    import torch
    from ray import train
    from ray.train.torch import get_device

    torch.set_num_threads(workers.threads)
    cv2.setNumThreads(1)  # batches are made on several threads already
    rank = train.get_context().get_world_rank()

    def notify(*message: Any) -> None:
        if rank == 0:
            ray.get(launcher.post.remote(*message))

    try:
        if workers.gpu and not torch.cuda.is_available():
            raise InputError("a GPU was asked for, but torch can't use one: check the driver, or set device = 'cpu'")
        with _process_group(rank, workers):
            job.run(str(get_device()) if workers.gpu else "cpu", notify)
    except MemscanError as error:  # a restart wouldn't help
        ray.get(launcher.post.remote("failed", error))
    except torch.OutOfMemoryError:
        ray.get(launcher.post.remote("failed", MemscanError("out of GPU memory: lower batch_size or input_size")))


@contextmanager
def _process_group(rank: int, workers: Workers) -> Iterator[None]:
    """Join the workers at the address that Ray uses, which for a private Ray is loopback."""
    if workers.number == 1:
        yield
        return
    from ray.train.collective import broadcast_from_rank_zero
    from torch import distributed

    host = ray.util.get_node_ip_address()
    if ip_address(host).is_loopback:
        loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    address, listener = None, None
    if rank == 0:
        server = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        address, listener = server.getsockname()[:2], server.detach()
    host, port = broadcast_from_rank_zero(address)  # type: ignore[misc]
    store = distributed.TCPStore(host, port, workers.number, rank == 0, _TIMEOUT, master_listen_fd=listener)
    backend = "nccl" if workers.gpu else "gloo"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=workers.number, timeout=_TIMEOUT)
    yield
    distributed.destroy_process_group()


def _failure(error: Exception) -> MemscanError:
    cause = (str(error).strip().splitlines() or [type(error).__name__])[-1]
    return MemscanError(f"training failed: {cause}; the same command resumes it")

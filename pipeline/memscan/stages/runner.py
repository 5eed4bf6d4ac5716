"""Run a stage's jobs as Ray Data tasks. Each job leaves one result file, which is also its mark of completion."""

import pickle
import uuid
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
import ray
import ray.data

from memscan.core.errors import MemscanError
from memscan.core.progress import Progress
from memscan.reference.parts import from_bytes
from memscan.stages.cluster import log_folder, require_visible
from memscan.storage.location import Location

Task = Callable[..., bytes]  # takes a job; a task that decodes takes `isolated` too
_ATTEMPTS = 5
_CPUS_PER_JOB = 0.66  # a job also waits, for its store, for the actors and for Ray to hand out the next one


@dataclass(frozen=True)
class Runner:
    folder: Location  # of results. Its name holds the fingerprint of all that they depend on
    progress: Progress

    def run(self, stage: str, task: Task, jobs: Iterable[Any], decodes: bool = False) -> list[Location]:
        """The result files, in the order of the jobs. Those that an earlier run finished are not made again."""
        results = self.folder / stage
        results.mkdir()
        done, waiting, total = set(results.names()), [], 0
        for total, job in enumerate(jobs, start=1):
            if _name(total - 1) not in done:
                waiting.append({"name": _name(total - 1), "job": zlib.compress(pickle.dumps(job), 1)})
        with self.progress.stage(stage, total, total - len(waiting)) as advance:
            if waiting:
                self._execute(stage, _Worker(ray.put(task), results, decodes), waiting, advance)
        return [results / _name(number) for number in range(total)]

    def _execute(self, stage: str, worker: "_Worker", waiting: list[dict], advance: Callable[[], None]) -> None:
        context = ray.data.DataContext.get_current().copy()
        context.enable_progress_bars = context.print_on_execution_start = False
        context.enable_operator_progress_bars = False
        context.execution_options.preserve_order = False
        with ray.data.DataContext.current(context):
            jobs = ray.data.from_items(waiting, override_num_blocks=len(waiting))
            dataset = jobs.map_batches(worker.work, batch_size=None, num_cpus=_CPUS_PER_JOB)
            try:
                for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0):
                    for failure in batch["failure"]:
                        if failure:
                            raise pickle.loads(bytes.fromhex(failure))
                        advance()
            except ray.exceptions.RayError as error:
                cause = str(getattr(error, "cause", None) or error).strip().splitlines()[-1]
                raise MemscanError(f"the stage '{stage}' failed: {cause} (see {log_folder()})") from error


@dataclass(frozen=True)
class _Worker:
    task: "ray.ObjectRef[Task]"
    results: Location
    decodes: bool
    run: bytes = field(default_factory=lambda: uuid.uuid4().hex.encode())

    def work(self, batch: dict[str, Any]) -> dict[str, list[str]]:
        """memscan's own errors come back as values, so that the user reads their one line and not Ray's wrapping."""
        cv2.setNumThreads(1)
        failures = []
        for name, job in zip(batch["name"], batch["job"], strict=True):
            try:
                self._run(name, pickle.loads(zlib.decompress(job)))
                failures.append("")
            except MemscanError as error:
                cause = getattr(error, "cause", error)  # an actor's error arrives inside one of Ray's
                failures.append(pickle.dumps(cause).hex())
        return {"failure": failures}

    def _run(self, name: str, job: Any) -> None:
        require_visible([self.results])  # a node may have joined since the start
        task, attempts = ray.get(self.task), self.results / f"{name}.started"
        # Ray Data retries a dead worker's task without end, so the attempts are counted here.
        earlier = attempts.read_bytes().split() if attempts.exists() else []
        if earlier.count(self.run) >= _ATTEMPTS:
            raise MemscanError(f"workers died {_ATTEMPTS} times on one job, perhaps for want of memory")
        attempts.write_bytes(b" ".join([*earlier, self.run]))
        # If an earlier attempt died, a file may have crashed its decoder: this time, decode in a child process.
        (self.results / name).write_bytes(task(job, bool(earlier)) if self.decodes else task(job))


def in_jobs(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def join_arrays(results: list[Location]) -> np.ndarray:
    """For tasks that each return one array, named `values`."""
    return np.concatenate([from_bytes(result.read_bytes())["values"] for result in results])


def _name(number: int) -> str:
    return f"{number:07d}"

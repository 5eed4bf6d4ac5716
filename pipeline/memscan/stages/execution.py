"""What all Ray Data executions of memscan share: their settings, their errors, and jobs that are done only once."""

import gc
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import pyarrow as pa
import ray
import ray.data
from ray.data import Dataset

from memscan.core.errors import MemscanError
from memscan.core.progress import Progress
from memscan.stages.cluster import require_visible
from memscan.stages.resources import cpu_nodes
from memscan.storage.location import Location

Job = dict[str, Any]  # a row of named columns

_ATTEMPTS = 5
_OBJECTS_BEFORE_COLLECTING = 50_000
_BLOCK_BYTES = 16 * 2**20  # some hundreds of planes: Ray Data takes about 0.1 s to follow one task with the next
_log = logging.getLogger(__name__)


class Needs(NamedTuple):
    """What each task of a stage asks of Ray. Neighbouring stages that ask for the same run in one task."""

    cpus: float
    megabytes: int


# A task that feeds another stage keeps its share of a CPU while it waits for that stage, so its share is small.
FEEDING = Needs(0.15, 500)
COMPUTING = Needs(0.7, 600)


def in_tasks(rows: Dataset, function: Callable[..., Any], *arguments: Any, needs: Needs) -> Dataset:
    """A stage of CPU tasks, each of which calls `function(block, *arguments)`."""
    options: dict[str, Any] = {"num_cpus": needs.cpus, "memory": needs.megabytes * 2**20, "max_retries": _ATTEMPTS - 1}
    if needs == FEEDING:
        options["compute"] = ray.data.TaskPoolStrategy(size=max(int(sum(cpu_nodes())), 1))
    return map_blocks(rows, function, fn_args=arguments, **options)


def map_blocks(rows: Dataset, function: Any, **options: Any) -> Dataset:
    # Ray deprecates the options that limit retries and has no others, yet would retry a dying worker without end.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return rows.map_batches(function, batch_format="pyarrow", **options)


def from_jobs(jobs: list[Job]) -> Dataset:
    """One block for each job, so that each is a task of its own."""
    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = context.enable_operator_progress_bars = context.print_on_execution_start = False
    context.target_max_block_size, context.raise_original_map_exception = _BLOCK_BYTES, True
    context.execution_no_progress_timeout_s = -1  # one job can be a very large archive
    context.op_resource_reservation_ratio = 0  # CPUs kept back for a light stage would stay idle
    context.per_stage_map_timing = context.verbose_stats_logs = True  # a line for each stage, also within one task
    with ray.data.DataContext.current(context):
        return ray.data.from_items(jobs, override_num_blocks=len(jobs))


def execute(stage: str, dataset: Dataset) -> Iterator[Job]:
    """The rows that come out. memscan's own errors are raised as they are, without Ray's wrapping."""
    try:
        for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
            yield from pa.table(batch).to_pylist()
    except ray.exceptions.WorkerCrashedError as error:
        raise MemscanError(f"workers died {_ATTEMPTS} times in '{stage}', perhaps for want of memory") from error
    except ray.exceptions.RayError as error:
        cause: BaseException = error
        while isinstance(cause, ray.exceptions.RayTaskError):
            cause = cause.cause
        if isinstance(cause, MemscanError):
            raise type(cause)(str(cause)) from None  # without the advice that Ray Data adds as a note
        reason = (str(cause).strip().splitlines() or [type(cause).__name__])[-1]
        raise MemscanError(f"the stage '{stage}' failed: {reason}") from error
    if _log.isEnabledFor(logging.INFO):
        with ray.data.DataContext.current(dataset.context):
            _log.info("Ray Data's statistics for '%s':\n%s", stage, dataset.stats())


def tune_worker() -> None:
    """Ray gives a task one core. Python's collector, at its usual pace, takes a tenth of the time of a worker."""
    cv2.setNumThreads(1)
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)


def start_job(folder: Location, name: str) -> bool:
    """Whether an earlier attempt died. If so a file may have crashed its decoder, which must now run in a child."""
    tune_worker()
    require_visible([folder])  # a node may have joined since the start
    mark = folder / f"{name}.started"
    retried = mark.exists()
    mark.write_bytes(b"")
    return retried


@dataclass(frozen=True)
class Runner:
    """Runs stages in which each job leaves one result file, which is also its mark of completion."""

    folder: Location  # its name holds the fingerprint of all that the results depend on
    progress: Progress

    def map(self, stage: str, task: Callable[..., bytes], jobs: Iterable[Job], decodes: bool = False) -> list[Location]:
        """`task` takes a job's columns as keywords and, if it `decodes`, `isolated` too."""
        results, stored = self.folder / stage, ray.put(task)

        def work(batch: pa.Table) -> pa.Table:
            for job in batch.to_pylist():
                name = job.pop("job")
                retried = start_job(results, name)
                (results / name).write_bytes(ray.get(stored)(**job, **{"isolated": retried} if decodes else {}))
            return batch.select(["job"])

        work.__name__ = stage  # for Ray Data's statistics
        return self.run(stage, lambda waiting: in_tasks(waiting, work, needs=COMPUTING), jobs)

    def run(self, stage: str, stages: Callable[[Dataset], Dataset], jobs: Iterable[Job]) -> list[Location]:
        """The result files, in the order of the jobs. `stages` must write each waiting one, named by its `job`."""
        results = self.folder / stage
        results.mkdir()
        done, names, waiting = set(results.names()), [], []
        for number, job in enumerate(jobs):
            names.append(f"{number:07d}")
            if names[-1] not in done:
                waiting.append(job | {"job": names[-1]})
        with self.progress.stage(stage, len(names), len(names) - len(waiting)) as advance:
            for _ in execute(stage, stages(from_jobs(waiting))) if waiting else ():
                advance()
        return [results / name for name in names]

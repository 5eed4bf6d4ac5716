"""Show each stage as it runs, and keep its time: bars on a terminal, plain lines in a job's log."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.progress import Progress as Bars

_SECONDS_BETWEEN_LINES = 15


class Progress:
    def __init__(self, shown: bool = False) -> None:
        self.console = Console(stderr=True, quiet=not shown, highlight=False, markup=False, soft_wrap=True)
        self.started = time.perf_counter()
        self._seconds: defaultdict[str, float] = defaultdict(float)

    @property
    def timings(self) -> dict[str, float]:
        seconds = self._seconds | {"total": time.perf_counter() - self.started}
        return {stage: round(value, 2) for stage, value in seconds.items()}

    @contextmanager
    def stage(self, name: str, total: int = 1, done: int = 0) -> Iterator[Callable[[], None]]:
        """Yields a function to call for each finished job. `done` were finished by an earlier run."""
        started = printed = time.perf_counter()
        label, resumed, terminal = name.replace("_", " "), done, self.console.is_terminal
        columns = (
            "{task.description:<20}",
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
        )
        with Bars(*columns, console=self.console, transient=True, disable=not terminal) as bars:
            bar = bars.add_task(label, total=total, completed=done)

            def advance() -> None:
                nonlocal done, printed
                done += 1
                bars.advance(bar)
                if not terminal and time.perf_counter() - printed > _SECONDS_BETWEEN_LINES:
                    printed = time.perf_counter()
                    self.console.print(f"{label:<20} {done:,} of {total:,} jobs")

            yield advance
        self._seconds[name] += (seconds := time.perf_counter() - started)
        note = f" ({resumed:,} of {total:,} jobs were already finished)" if resumed else ""
        self.console.print(f"{label:<20} done in {seconds:.1f} s{note}")

"""The files of measurements. Their names say which rows of which job they hold, so a rerun makes only the others."""

import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from memscan.core.errors import MemscanError
from memscan.reference.items import in_chunks
from memscan.reference.queries import MEASUREMENTS
from memscan.stages.execution import Job
from memscan.storage.location import Location
from memscan.stores.ahead import map_ahead

CONTROLS, RELEASE = "controls", "release"  # the start of a job's name


@dataclass(frozen=True)
class MeasuredFiles:
    """`JOB.FIRST.END.rows` holds the rows from FIRST to END, and `JOB.0.END.total` says that the job has END in all."""

    folder: Location

    def write(self, block: pa.Table) -> None:
        """A file for each run of one job's rows, since Ray Data may join blocks. What the rows lack is null."""
        names = ("job", "position", *MEASUREMENTS)
        rows = pl.DataFrame(block.select([name for name in names if name in block.column_names]))
        rows = rows.with_columns(pl.lit(None).alias(name) for name in names if name not in rows.columns)
        for (job, _), run in rows.group_by("job", run=pl.col("position") - pl.int_range(pl.len())):
            buffer, first = io.BytesIO(), run["position"][0]
            run.select("position", *MEASUREMENTS).cast(MEASUREMENTS).write_parquet(buffer)
            (self.folder / f"{job}.{first}.{first + len(run)}.rows").write_bytes(buffer.getvalue())

    def mark_decoded(self, job: str, rows: int) -> None:
        (self.folder / f"{job}.0.{rows}.total").write_bytes(b"")

    def unfinished(self, jobs: list[Job]) -> list[Job]:
        """Each with the number of its first rows that are `written`."""
        self.folder.mkdir()
        spans, totals = self._spans("rows"), self._spans("total")
        waiting = []
        for job in jobs:
            written = 0
            for first, end in spans[job["job"]]:
                written = max(written, end) if first <= written else written
            if (0, written) not in totals[job["job"]]:
                waiting.append(job | {"written": written})
        return waiting

    def require_finished(self, jobs: list[Job]) -> None:
        if waiting := self.unfinished(jobs):
            raise MemscanError(f"{len(waiting)} job(s) lost rows on the way, so no report was written: run it again")

    def release(self) -> Iterator[pl.DataFrame]:
        return in_chunks(self._tables(RELEASE))

    def controls(self) -> pl.DataFrame:
        return pl.concat([MEASUREMENTS.to_frame(), *self._tables(CONTROLS)])

    def _tables(self, kind: str) -> Iterator[pl.DataFrame]:
        """One for each job. A retry may have written a row twice."""

        def read(job: str) -> pl.DataFrame:
            files = (self.folder / f"{job}.{first}.{end}.rows" for first, end in spans[job])
            rows = pl.concat(pl.read_parquet(file.read_bytes()) for file in files)
            return rows.unique("position", keep="first").sort("position").drop("position")

        spans = self._spans("rows")
        return map_ahead(read, sorted(job for job in spans if job.startswith(kind)))

    def _spans(self, suffix: str) -> defaultdict[str, list[tuple[int, int]]]:
        spans = defaultdict(list)
        named = (name.split(".") for name in self.folder.names() if name.endswith(f".{suffix}"))
        for job, first, end in sorted((job, int(first), int(end)) for job, first, end, _ in named):
            spans[job].append((first, end))
        return spans

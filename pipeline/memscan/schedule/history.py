"""history.parquet: a row for each report, and one for each release whose latest audit didn't finish."""

import io
from datetime import UTC, datetime
from enum import StrEnum
from typing import Self

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from memscan.core.errors import InputError
from memscan.core.schemas import FLAGGED, schema_of
from memscan.core.summary import Summary, Verdict
from memscan.storage.location import Location

HISTORY_FILE = "history.parquet"
FORMAT_VERSION = 1

SCHEMA = schema_of(
    {
        "release": pl.String,
        "status": pl.String,
        "verdict": pl.String,
        "current": pl.Boolean,
        "time": pl.Datetime("us", "UTC"),
        "gaps": pl.List(pl.String),
        "images_scored": pl.Int64,
        **dict.fromkeys((category.value for category in FLAGGED), pl.Int64),
        "subjects_exposed": pl.Int64,
        "fingerprint": pl.String,
        "report": pl.String,
        "evidence": pl.String,
        "error": pl.String,
        "webhook_pending": pl.Boolean,
        "format_version": pl.Int32,
    }
)


class Status(StrEnum):
    RUNNING = "running"  # or killed, if no job is running
    FAILED = "failed"
    AUDITED = "audited"


class Row(BaseModel):
    model_config = ConfigDict(frozen=True)

    release: str
    status: Status
    verdict: Verdict | None = None
    current: bool = True  # whether this is the release as the job last saw it
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    gaps: list[str] | None = None
    images_scored: int | None = None
    exact_duplicate: int | None = None
    near_duplicate: int | None = None
    partial_copy: int | None = None
    subjects_exposed: int | None = None
    fingerprint: str | None = None
    report: str | None = None
    evidence: str | None = None
    error: str | None = None  # of the scan, or, beside a verdict, of the evidence site
    webhook_pending: bool = False
    format_version: int = FORMAT_VERSION

    @classmethod
    def audited(cls, release: str, report: Location, summary: Summary) -> Self:
        counts = summary.counts
        return cls(
            release=release,
            status=Status.AUDITED,
            verdict=summary.verdict,
            time=summary.provenance.finished,
            gaps=[gap.code for gap in summary.gaps],
            images_scored=sum(counts.by_category.values()),
            subjects_exposed=counts.subjects_exposed,
            fingerprint=summary.provenance.fingerprint,
            report=str(report),
        ).model_copy(update={category.value: counts.by_category.get(category, 0) for category in FLAGGED})

    @property
    def outcome(self) -> tuple[Status, str | None]:
        """What the webhook is told once."""
        return self.status, self.fingerprint


class History:
    """Each change is saved at once. The caller holds the lock of `reports`."""

    def __init__(self, reports: Location) -> None:
        self.file = reports / HISTORY_FILE
        self.releases: dict[str, list[Row]] = {}
        for row in _read(self.file):
            self.releases.setdefault(row.release, []).append(row)

    def rows(self) -> list[Row]:
        return [row for release in sorted(self.releases) for row in self.releases[release]]

    def current(self, release: str) -> Row | None:
        return next((row for row in self.releases.get(release, ()) if row.current), None)

    def audit(self, release: str, fingerprint: str) -> Row | None:
        return next(
            (row for row in self.releases.get(release, ()) if row.outcome == (Status.AUDITED, fingerprint)), None
        )

    def record(self, row: Row) -> None:
        """Make `row` its release's current one."""
        earlier = [
            old.model_copy(update={"current": False})
            for old in self.releases.get(row.release, ())
            if old.status == Status.AUDITED and old.outcome != row.outcome
        ]
        self._save(row.release, [*earlier, row])

    def posted(self, row: Row) -> Row:
        sent = row.model_copy(update={"webhook_pending": False})
        self._save(row.release, [sent if old == row else old for old in self.releases[row.release]])
        return sent

    def _save(self, release: str, rows: list[Row]) -> None:
        if rows != self.releases.get(release):
            self.releases[release] = rows
            content = io.BytesIO()
            pl.DataFrame([row.model_dump() for row in self.rows()], schema=SCHEMA).write_parquet(content)
            self.file.write_bytes(content.getvalue())


def _read(file: Location) -> list[Row]:
    try:
        table = pl.read_parquet(io.BytesIO(file.read_bytes()))
        if (table["format_version"] > FORMAT_VERSION).any():
            raise InputError(f"{file} was written by a newer memscan: upgrade to continue it")
        return [Row.model_validate(values) for values in table.iter_rows(named=True)]
    except FileNotFoundError:
        return []
    except (pl.exceptions.PolarsError, ValidationError) as error:
        raise InputError(f"{file} is damaged: move it away, and the next run rebuilds it from the reports") from error

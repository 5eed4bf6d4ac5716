"""One run of the scheduled job. Every step can be repeated, so a run that was killed is simply run again."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from memscan.api import scan, scan_fingerprint
from memscan.core.errors import InputError, MemscanError
from memscan.core.schemas import SUMMARY_FILE
from memscan.core.settings import load_settings
from memscan.core.summary import Verdict
from memscan.release.folder import UNFINISHED_FILE
from memscan.report.load import open_report
from memscan.report.wording import count_of, verdict_sentence
from memscan.schedule.history import History, Row, Status
from memscan.schedule.releases import Release, find_releases
from memscan.schedule.settings import ScheduleSettings
from memscan.schedule.webhook import URL_VARIABLE, Webhook
from memscan.storage.location import Location
from memscan.storage.lock import exclusive
from memscan.storage.outputs import WORK

log = logging.getLogger(__name__)


def run_schedule(config: str | Path, progress: bool = False) -> list[Row]:
    """Bring every release's report, evidence and history up to date, and return each release's row.

    If anything failed, MemscanError is raised after every release has been tried.
    """
    settings = load_settings(ScheduleSettings, config)
    webhook = Webhook(url) if (url := os.environ.get(URL_VARIABLE)) else None
    releases, reports = find_releases(settings.releases), Location.of(settings.reports)
    with exclusive(reports):
        run = _Run(settings, History(reports), webhook, progress)
        for row in run.history.rows():
            run.post(row)
        # A release that kills the whole job would otherwise keep those after it waiting for ever.
        rows = [run.audit(release) for release in sorted(releases, key=run.unfinished)]
    problems = []
    if failed := [row for row in rows if row.error]:
        first = failed[0]
        problems.append(
            f"{len(failed)} of {count_of(len(rows), 'release')} failed, first {first.release!r}: {first.error}"
        )
    if run.webhook_error:
        problems.append(f"{run.webhook_error}, so the next run will post again")
    if problems:
        raise MemscanError("; ".join(problems))
    return rows


def plan(config: str | Path) -> Iterator[tuple[str, Location, bool]]:
    """Each release's name, its report's folder, and whether the report exists. Nothing is written."""
    settings = load_settings(ScheduleSettings, config)
    for release in find_releases(settings.releases):
        report = release.folder(settings.reports, _fingerprint(release, settings))
        yield release.name, report, _finished(report)


def _fingerprint(release: Release, settings: ScheduleSettings) -> str:
    return scan_fingerprint(synthetic=str(release.location), **settings.scan_arguments())


def _finished(report: Location) -> bool:
    """A scan that was killed after its last file still has its work files to remove."""
    return (report / SUMMARY_FILE).stat() is not None and not (report / WORK).exists()


def _failure(release: Release, error: Exception) -> str:
    """Log the error, and give it as one line."""
    expected = isinstance(error, MemscanError)
    cause = str(error) if expected else f"{type(error).__name__}: {error}"
    cause = " ".join(cause.split()).encode(errors="backslashreplace").decode()
    log.error("%r: failed: %s", release.name, cause, exc_info=None if expected else error)
    return cause


def _write_evidence(release: Release, row: Row, settings: ScheduleSettings) -> Location:
    from memscan.review.site import PAGE_FILE, review  # loads torch, which a run with nothing to do doesn't need

    assert row.report and row.fingerprint
    site = release.folder(settings.evidence, row.fingerprint)
    if (site / UNFINISHED_FILE).stat() is not None:  # left by a run that was killed
        site.remove()
    if (site / PAGE_FILE).stat() is None:
        log.info("%r: writing the evidence site to %s", release.name, site)
        review(row.report, site)
    return site


class _Run:
    def __init__(self, settings: ScheduleSettings, history: History, webhook: Webhook | None, progress: bool) -> None:
        self.settings, self.history, self.webhook, self.progress = settings, history, webhook, progress
        self.webhook_error: MemscanError | None = None

    def unfinished(self, release: Release) -> bool:
        row = self.history.current(release.name)
        return row is not None and row.status != Status.AUDITED

    def audit(self, release: Release) -> Row:
        before, fingerprint = self.history.current(release.name), None
        try:
            fingerprint = _fingerprint(release, self.settings)
            row = self._report(release, fingerprint)
        except Exception as error:
            cause = _failure(release, error)
            row = Row(release=release.name, status=Status.FAILED, fingerprint=fingerprint, error=cause)
        known = before if before and before.outcome == row.outcome else None
        # The verdict goes out first: drawing the evidence is slow, and may fail.
        row = self._record(known.model_copy(update={"error": row.error}) if known else row, announce=not known)
        if row.verdict == Verdict.FINDINGS and row.evidence is None:
            try:
                site = _write_evidence(release, row, self.settings)
            except Exception as error:
                failed = row.model_copy(update={"error": _failure(release, error)})
                return self._record(failed, announce=not (known and known.error))
            row = self._record(row.model_copy(update={"evidence": str(site)}), announce=False)
        return row

    def _report(self, release: Release, fingerprint: str) -> Row:
        out = release.folder(self.settings.reports, fingerprint)
        if _finished(out):
            summary, when = open_report(out).summary, "already audited"
        else:
            log.info("%r: auditing into %s", release.name, out)
            before = self.history.current(release.name)
            if not before or before.outcome != (Status.FAILED, fingerprint):
                # From here on, the verdict on an earlier state of the release must not pass for the current one.
                self.history.record(Row(release=release.name, status=Status.RUNNING, fingerprint=fingerprint))
            arguments = self.settings.scan_arguments()
            summary = scan(synthetic=str(release.location), out=str(out), progress=self.progress, **arguments)
            when = "audited"
        if summary.provenance.fingerprint != fingerprint:
            raise InputError(f"{out} is the report of another listing, as the release was changing: remove it")
        log.info("%r: %s, %s. %s", release.name, when, summary.verdict, verdict_sentence(summary))
        # A site that was deleted after sign-off stays deleted.
        earlier = self.history.audit(release.name, fingerprint)
        return Row.audited(release.name, out, summary).model_copy(update={"evidence": earlier and earlier.evidence})

    def _record(self, row: Row, announce: bool) -> Row:
        if announce and self.webhook:
            row = row.model_copy(update={"webhook_pending": True})
        self.history.record(row)
        return self.post(row) if announce else row

    def post(self, row: Row) -> Row:
        if self.webhook is None or not row.webhook_pending:
            return row
        try:
            self.webhook.post(row)
        except MemscanError as error:
            log.error("%r: %s", row.release, error)
            self.webhook_error = error
            return row
        return self.history.posted(row)

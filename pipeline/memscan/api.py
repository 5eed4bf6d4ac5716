"""The Python interface. The command line calls these same functions."""

from typing import Any

from memscan.core import schemas
from memscan.core.errors import InputError
from memscan.core.progress import Progress
from memscan.core.settings import Settings, load_settings
from memscan.core.summary import Summary
from memscan.reference.stored import INDEX_FILE, INDEX_NAMES, open_index
from memscan.report.load import open_report
from memscan.stages.plan import make_plan
from memscan.storage.location import Location, Where
from memscan.storage.outputs import claim


def scan(
    reference: Where | None = None,
    synthetic: Where | None = None,
    out: Where | None = None,
    *,
    holdout: Where | None = None,
    index: Where | None = None,
    config: Where | None = None,
    progress: bool = False,
    **settings: Any,
) -> Summary:
    """Audit `synthetic` against `reference`, or against a stored `index`, and write the report to `out`.

    Keywords are settings, laid over those in the TOML file `config`. If `out` holds the finished report of these same
    inputs and settings, that report's summary is returned; an unfinished one is resumed.
    """
    if synthetic is None or out is None:
        raise InputError("a scan needs a synthetic store and an output folder")
    stores, clock = {"reference": reference, "synthetic": synthetic, "holdout": holdout}, Progress(progress)
    with (
        make_plan(stores, index, out, load_settings(Settings, config, **settings)) as plan,
        claim(Location.of(out), schemas.FILES, schemas.SUMMARY_FILE, plan.fingerprint, plan.settings.work) as output,
    ):
        if output.finished:
            summary = open_report(out).summary
            _same_run(summary.provenance.fingerprint, plan.fingerprint, f"{out} holds the report")
            return summary
        from memscan.stages.scan import run_scan

        return run_scan(plan, output, clock)


def index(
    reference: Where,
    out: Where,
    *,
    holdout: Where | None = None,
    config: Where | None = None,
    progress: bool = False,
    **settings: Any,
) -> None:
    """Store what a scan needs of `reference` in `out`, so that each release costs only its own images."""
    stores, folder = {"reference": reference, "holdout": holdout}, Location.of(out)
    with (
        make_plan(stores, None, out, load_settings(Settings, config, **settings)) as plan,
        claim(folder, INDEX_NAMES, INDEX_FILE, plan.index_fingerprint, plan.settings.work) as output,
    ):
        if output.finished:
            return _same_run(open_index(folder).record.fingerprint, plan.index_fingerprint, f"{out} holds the index")
        from memscan.stages.scan import run_index

        folder.mkdir(private=True)
        return run_index(plan, output, Progress(progress))


def scan_fingerprint(
    reference: Where | None = None,
    synthetic: Where | None = None,
    *,
    holdout: Where | None = None,
    index: Where | None = None,
    config: Where | None = None,
    **settings: Any,
) -> str:
    """What `provenance.fingerprint` would be. It lists the stores, and reads no image."""
    stores = {"reference": reference, "synthetic": synthetic, "holdout": holdout}
    with make_plan(stores, index, None, load_settings(Settings, config, **settings)) as plan:
        return plan.fingerprint


def _same_run(found: str, wanted: str, what: str) -> None:
    if found != wanted:
        raise InputError(f"{what} of other images or settings: choose a new output folder, or remove that one")

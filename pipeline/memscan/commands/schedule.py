"""memscan schedule"""

import logging
from typing import Annotated

import typer


def schedule(
    config: Annotated[
        str, typer.Option(metavar="FILE.toml", help="Names the releases, the index, and where reports and evidence go.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be audited, and write nothing.")] = False,
) -> None:
    """Audit each release that has a _SUCCESS marker and no report yet. Posts to MEMSCAN_WEBHOOK_URL if it is set."""
    from memscan.report.wording import count_of
    from memscan.schedule import plan, run_schedule

    log = logging.getLogger("memscan.schedule")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    if dry_run:
        for name, report, finished in plan(config):
            typer.echo(f"{name!r}: {'already audited in' if finished else 'would be audited into'} {report}")
    else:
        rows = run_schedule(config, progress=True)
        typer.echo(f"The reports are up to date for {count_of(len(rows), 'release')}.")

"""memscan demo"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from memscan.core.errors import InputError


def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for it all. By default, a temporary one.")
    ] = None,
) -> None:
    """Draw phantoms, plant leaks among them, scan them, and print the result beside the truth."""
    from memscan import api
    from memscan.demo.audit import beside_the_truth, draw_audit
    from memscan.report.terminal import result_lines
    from memscan.storage.location import Location

    folder = out or Path(tempfile.mkdtemp(prefix="memscan-demo-"))
    if folder.is_file() or Location.of(folder).names():
        raise InputError(f"{folder} holds something already: choose a new or empty folder")
    with Location.of(folder).failing("write to"):
        draw_audit(folder)
    summary = api.scan(folder / "reference", folder / "synthetic", folder / "report", progress=True)
    typer.echo("\n".join([*result_lines(summary, str(folder / "report")), *beside_the_truth(folder)]))
    typer.echo(f"See the evidence: memscan review {folder / 'report'} --out {folder / 'review'}")

"""memscan review"""

from typing import Annotated

import typer


def review(
    report: Annotated[str, typer.Argument(metavar="REPORT", help="The folder or S3 prefix that a scan wrote.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="A new or empty folder. It will hold patient data.")],
    decisions: Annotated[
        str | None, typer.Option(metavar="FILE", help="Start from these decisions, such as an earlier audit's.")
    ] = None,
    layercam: Annotated[bool, typer.Option(help="Draw LayerCAM maps, which needs the model and takes longer.")] = True,
) -> None:
    """Write an offline site that shows each finding and takes a reviewer's decisions."""
    from memscan.core.progress import Progress
    from memscan.report.wording import count_of, unused_decisions_sentence
    from memscan.review import review as write_site

    site = write_site(report, out, decisions, layercam=layercam, progress=Progress(shown=True))
    findings = f"{count_of(site.findings, 'finding')} in {count_of(site.files, 'file')}"
    typer.echo(f"{findings} and {count_of(site.gaps, 'gap')} to review. Open {site.page}")
    typer.echo("That folder holds patient data: keep it private, and delete it after sign-off.")
    for warning in site.warnings:
        typer.echo(warning, err=True)
    if site.unused_decisions:
        typer.echo(unused_decisions_sentence(site.unused_decisions), err=True)

"""memscan check"""

from typing import Annotated

import typer


def check(
    report: Annotated[str, typer.Argument(metavar="REPORT", help="The folder or S3 prefix that a scan wrote.")],
    release: Annotated[
        str | None, typer.Option(metavar="STORE", help="Pass only if every file here is one that the audit cleared.")
    ] = None,
    decisions: Annotated[str | None, typer.Option(metavar="FILE", help="The CSV from the evidence site.")] = None,
) -> None:
    """Gate a release. Exits 3 for a finding, 4 for a gap or a file that wasn't cleared, and 0 otherwise."""
    from memscan.release import check as judge
    from memscan.report.wording import unused_decisions_sentence

    judgement = judge(report, release, decisions)
    if not judgement.passed:
        typer.echo("\n".join(["Failed.", *judgement.problems()]))
    elif release is None:
        typer.echo("Passed: no finding or gap is open.")
    else:
        typer.echo("Passed: the audit cleared every file in this release.")
        typer.echo(f"Release hash: {judgement.release_hash or 'none, since this is not an export as it was written'}")
    if judgement.unused_decisions:
        typer.echo(unused_decisions_sentence(judgement.unused_decisions), err=True)
    raise typer.Exit(int(judgement.outcome))

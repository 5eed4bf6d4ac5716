"""memscan export"""

from typing import Annotated

import typer


def export(
    report: Annotated[str, typer.Argument(metavar="REPORT", help="The folder or S3 prefix that a scan wrote.")],
    to: Annotated[str, typer.Option(metavar="URI", help="A new or empty folder or S3 prefix.")],
    decisions: Annotated[str | None, typer.Option(metavar="FILE", help="The CSV from the evidence site.")] = None,
) -> None:
    """Write the release without its flagged, unscored and foreign files, and a sign-off record beside the report."""
    from memscan import release
    from memscan.report.load import open_report
    from memscan.report.wording import count_of, unused_decisions_sentence

    exported, audited = release.export(report, to, decisions), open_report(report)
    # Someone who swapped the two stores sees it here.
    for title, side in (("Taken from", "synthetic"), ("Compared with the real images in", "reference")):
        counts = getattr(audited.summary.counts, side)
        size = f"{count_of(counts.by_status.get('scored', 0), 'image')} in {count_of(counts.files, 'file')}"
        typer.echo(f"{title} {getattr(audited.sources, side)} ({size})")
    typer.echo(f"Exported {count_of(exported.shipped, 'file')} to {exported.location}")
    if exported.unexamined:
        typer.echo(f"  text and numbers that are not images: {exported.unexamined:,}")
    for cause, count in exported.left_out.items():
        typer.echo(f"  left out: {count:,} {cause}")
    typer.echo(f"Release hash: {exported.release_hash}")
    typer.echo(f"Sign-off record: {exported.sign_off}")
    if exported.unused_decisions:
        typer.echo(unused_decisions_sentence(exported.unused_decisions), err=True)

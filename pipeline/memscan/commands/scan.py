"""memscan scan and memscan index"""

from typing import Annotated

import typer

_REFERENCE = typer.Option(metavar="STORE", help="The real images that the generator was trained on.")
Holdout = Annotated[
    str | None, typer.Option(metavar="STORE", help="Real images of other people, to calibrate the flags on.")
]
SubjectPattern = Annotated[
    str | None, typer.Option(metavar="REGEX", help="Its first group, searched in a real image's id, is the subject.")
]
NoPartial = Annotated[bool, typer.Option("--no-partial", help="Don't look for copied regions. Faster, and a gap.")]
Model = Annotated[str | None, typer.Option(metavar="URI", help="A model from `memscan train`.")]
Config = Annotated[str | None, typer.Option(metavar="FILE.toml", help="Further settings.")]


def scan(
    *,
    reference: Annotated[str | None, _REFERENCE] = None,
    synthetic: Annotated[str, typer.Option(metavar="STORE", help="The release under audit.")],
    out: Annotated[str, typer.Option(metavar="URI", help="A new folder or S3 prefix for the report.")],
    holdout: Holdout = None,
    subject_pattern: SubjectPattern = None,
    no_partial: NoPartial = False,
    model: Model = None,
    index: Annotated[str | None, typer.Option(metavar="URI", help="A stored index, in place of --reference.")] = None,
    config: Config = None,
    release_name: Annotated[str | None, typer.Option(metavar="TEXT", help="For the report and the sign-off.")] = None,
    generator_name: Annotated[str | None, typer.Option(metavar="TEXT", help="For the report and the sign-off.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the stores and estimate the work.")] = False,
) -> None:
    """Audit a release. Exits 0 whenever it wrote a report; `check` is the gate."""
    from memscan import api
    from memscan.report.terminal import result_lines

    settings = {"subject_pattern": subject_pattern, "model": model, "partial": False if no_partial else None}
    settings |= {"release_name": release_name, "generator_name": generator_name}
    if dry_run:
        from memscan.commands.estimate import dry_run_lines

        stores = {"reference": reference, "synthetic": synthetic, "holdout": holdout}
        typer.echo("\n".join(dry_run_lines(stores, index, out, config, settings)))
        return
    summary = api.scan(
        reference, synthetic, out, holdout=holdout, index=index, config=config, progress=True, **settings
    )
    typer.echo("\n".join(result_lines(summary, out)))


def index(
    reference: Annotated[str, _REFERENCE],
    out: Annotated[str, typer.Option(metavar="URI", help="A new folder or S3 prefix for the index.")],
    holdout: Holdout = None,
    subject_pattern: SubjectPattern = None,
    no_partial: NoPartial = False,
    model: Model = None,
    config: Config = None,
) -> None:
    """Store a reference's index, so that each release costs only its own images."""
    from memscan import api

    settings = {"subject_pattern": subject_pattern, "model": model, "partial": False if no_partial else None}
    api.index(reference, out, holdout=holdout, config=config, progress=True, **settings)
    typer.echo(f"Index: {out}\nIt holds patient data: protect it like the reference itself.")

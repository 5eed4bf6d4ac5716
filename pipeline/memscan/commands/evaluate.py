"""memscan evaluate"""

from typing import Annotated

import typer


def evaluate(
    report: Annotated[str, typer.Argument(metavar="REPORT", help="The folder or S3 prefix that a scan wrote.")],
    labels: Annotated[
        str, typer.Option(metavar="FILE", help="CSV or Parquet with synthetic_id, reference_id and category.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as one JSON object.")] = False,
    against: Annotated[
        str | None, typer.Option(metavar="REPORT", help="A second report of the same images, for McNemar's test.")
    ] = None,
    plots: Annotated[str | None, typer.Option(metavar="DIR", help="A folder for plots of the scores by class.")] = None,
) -> None:
    """Measure a report against labelled pairs."""
    from memscan import evaluation
    from memscan.evaluation.text import describe

    figures = evaluation.evaluate(report, labels, against=against, plots=plots)
    typer.echo(figures.model_dump_json(indent=2) if as_json else describe(figures))

"""memscan train"""

from typing import Annotated

import typer

from memscan.commands.scan import Config, SubjectPattern


def train(
    reference: Annotated[str, typer.Option(metavar="STORE", help="The real images to train on.")],
    out: Annotated[str, typer.Option(metavar="URI", help="A new folder or S3 prefix for the model.")],
    synthetic: Annotated[
        str | None, typer.Option(metavar="STORE", help="Synthetic images to pair with the real ones.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(metavar="NAME", help="A timm model or its folder. ConvNeXt-Atto by default.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", help="2 by default.")] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="Labelled pairs on which to choose the two thresholds.")
    ] = None,
    subject_pattern: SubjectPattern = None,
    config: Config = None,
) -> None:
    """Train DeepSSIM++ for `scan --model`. The same command resumes an interrupted run."""
    from memscan.stages import train as stage

    card = stage.train(
        reference,
        out,
        synthetic=synthetic,
        labels=labels,
        config=config,
        progress=True,
        backbone=backbone,
        epochs=epochs,
        subject_pattern=subject_pattern,
    )
    last, untrained, thresholds = card.training["epochs"][-1], card.training["untrained"], card.training["thresholds"]
    typer.echo(f"Validation MAE {last['mae']:.4f} (untrained {untrained['mae']:.4f}), RMSE {last['rmse']:.4f}.")
    typer.echo(
        f"Thresholds {card.alpha:.2f} and {card.beta:.2f}, with a macro F1 of {thresholds['macro_f1']:.2f} "
        f"on {thresholds['pairs']:,} {thresholds['source']} pairs."
    )
    typer.echo(f"The model is in {out}. Scan with it by adding --model.")

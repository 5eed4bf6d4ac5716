"""memscan compare"""

import json
from typing import Annotated

import typer

from memscan.commands.scan import Config, Model

_MEANINGS = {
    "agreement": "median window correlation on the anatomy; strangers are near 0.1 and copies above 0.5",
    "deviation": "difference in the worst windows; low for an exact duplicate",
    "region_evidence": "of the best-matching region; strangers stay under about 20",
    "region_share": "of the anatomy that lies in that region",
    "ssim": "mean, after alignment",
    "windowed_ssim": "of the four most similar windows, background included",
    "local_correlation": "mean over windows, whatever their brightness and contrast",
    "embedding_similarity": "cosine",
    "rotation_degrees": "",
    "zoom": "",
}


def compare(
    synthetic: Annotated[str, typer.Argument(metavar="IMAGE", help="The synthetic image. FILE#n picks a slice.")],
    reference: Annotated[str, typer.Argument(metavar="IMAGE", help="The real image.")],
    picture: Annotated[
        str | None, typer.Option(metavar="FILE.png", help="Draw the pair, aligned, with its maps.")
    ] = None,
    model: Model = None,
    config: Config = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as one object.")] = False,
) -> None:
    """Explain one pair of images."""
    from memscan.review import comparison

    figures = comparison.compare(synthetic, reference, picture=picture, config=config, model=model)
    if as_json:
        typer.echo(json.dumps(figures))
        return
    for name in ("category", "embedding_category", "mirrored", "inverted"):
        if name in figures:
            typer.echo(f"{name:<21} {figures[name]}")
    for name, meaning in _MEANINGS.items():
        typer.echo(f"{name:<21} {figures[name]:<8.3f} {meaning}".rstrip())
    typer.echo("One pair can't be calibrated, so the category uses cautious, fixed thresholds. A scan may differ.")

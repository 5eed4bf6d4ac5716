"""`memscan compare`: explain one pair, in figures and in a picture."""

import io
from typing import Any

import numpy as np
import polars as pl

from memscan.core.errors import InputError
from memscan.core.settings import Settings, load_settings
from memscan.storage.location import Location, Where
from memscan.stores import read_image
from memscan.verdict.decide import cosine_category
from memscan.verdict.explain import Explanation, explain_pair


def compare(
    synthetic: Where, reference: Where, *, picture: Where | None = None, config: Where | None = None, **settings: Any
) -> dict[str, Any]:
    """The figures of pairs.parquet for two images. `picture` is a new PNG file to draw them in."""
    from memscan.embedding.layercam import LayerCam
    from memscan.embedding.weights import find_weights

    chosen = load_settings(Settings, config, **settings)
    if picture and Location.of(picture).exists():
        raise InputError(f"{picture} exists already")
    items = [
        read_image(str(spec), slice_axis=chosen.slice_axis, max_pixels=chosen.max_pixels)
        for spec in (synthetic, reference)
    ]
    explanation = explain_pair(np.asarray(items[0].pixels), np.asarray(items[1].pixels), search_tiles=True)
    cam, pair = LayerCam(chosen), (explanation.synthetic, explanation.reference)
    figures = explanation.figures() | {"embedding_similarity": cam.cosine(*pair)}
    if card := find_weights(chosen.backbone, chosen.model).card:
        figures["embedding_category"] = pl.select(cosine_category(pl.lit(figures["embedding_similarity"]), card)).item()
    if picture:
        Location.of(picture).write_bytes(_draw(explanation, cam.maps([pair])[0]))
    return figures


def _draw(explanation: Explanation, cams: tuple[np.ndarray, np.ndarray]) -> bytes:
    from matplotlib.figure import Figure

    panels = [
        ("Synthetic", explanation.synthetic, None),
        ("Reference", explanation.reference, None),
        ("Synthetic, aligned", explanation.aligned, None),
        ("LayerCAM: synthetic", explanation.synthetic, cams[0]),
        ("LayerCAM: reference", explanation.reference, cams[1]),
        ("Where the two agree", explanation.reference, explanation.window_map),
    ]
    figure = Figure(figsize=(9, 7.4), layout="constrained")
    for axes, (title, image, overlay) in zip(np.ravel(figure.subplots(2, 3)), panels, strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=255)
        if overlay is not None:
            axes.imshow(overlay, cmap="inferno", vmin=0, vmax=1, alpha=0.55)
        axes.set_title(title)
        axes.set_axis_off()
    if explanation.category != "unrelated" and 0 < explanation.region.mean() < 1:
        axes.contour(explanation.region, [0.5], colors="cyan")
    figure.suptitle(f"{explanation.category} (patient data)")
    figure.supxlabel("LayerCAM shows what drives the embedding's score, not where the images agree.", size="medium")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()

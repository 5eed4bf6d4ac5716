"""Draw a reference and a release that leaks some of it, and set a report beside the truth."""

from pathlib import Path

import cv2
import numpy as np
import polars as pl

from memscan.core.schemas import FLAGGED, Category
from memscan.demo.phantoms import draw_phantom
from memscan.report.load import open_report
from memscan.similarity import perturb

_PEOPLE, _STRANGERS, _LEAKS = 120, 90, 10


def save_image(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", cv2.convertScaleAbs(image.clip(0, 1), alpha=255))[1].tobytes())


def draw_audit(folder: Path) -> None:
    """Writes reference/, synthetic/ and truth.csv."""
    rng = np.random.default_rng(0)
    people = [draw_phantom(rng) for _ in range(_PEOPLE)]
    for number, image in enumerate(people):
        save_image(folder / "reference" / f"subject-{number:03d}.png", image)
    truth = []
    for number, kind in enumerate(rng.permutation([*FLAGGED * _LEAKS, *[Category.UNRELATED] * _STRANGERS]).tolist()):
        image, source = draw_phantom(rng), int(rng.integers(_PEOPLE))
        if kind == Category.EXACT:
            image = people[source]
        elif kind == Category.NEAR:
            image = perturb.misremember(rng, people[source], image)
        elif kind == Category.PARTIAL:
            image = perturb.graft(rng, image, people[source], 0.3)
        save_image(folder / "synthetic" / f"{number:04d}.png", perturb.regenerate(rng, image))
        truth.append((f"{number:04d}.png", None if kind == Category.UNRELATED else f"subject-{source:03d}.png", kind))
    pl.DataFrame(truth, ["synthetic_id", "reference_id", "category"], orient="row").write_csv(folder / "truth.csv")


def beside_the_truth(folder: Path) -> list[str]:
    said = open_report(folder / "report").images().select("synthetic_id", said="category", named="reference_id")
    rows = pl.read_csv(folder / "truth.csv").join(said.collect(), on="synthetic_id")
    lines = ["", f"{'The truth':<18}{'reported as:':>17}" + "".join(f"{kind.split('_')[0]:>11}" for kind in Category)]
    for planted in Category:
        own = rows.filter(category=planted.value)
        counts = "".join(f"{(own['said'] == kind.value).sum():>11}" for kind in Category)
        lines.append(f"{planted:<18}{len(own):<17}{counts}")
    leaks = rows.drop_nulls("reference_id")
    traced = (leaks["named"] == leaks["reference_id"]).sum()
    return [*lines, f"{traced} of {len(leaks)} planted leaks were traced to the right subject."]

"""How often a scan traces a disguised copy or a moved region: python benchmarks/disguises.py FOLDER [FOLDER ...]

Each folder holds real images named <subject>_<anything>. Half of its subjects become the reference.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import polars as pl

import memscan
from memscan.demo.audit import save_image
from memscan.similarity import perturb

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.disguises import DISGUISES, average, paste

SIDES = (0.15, 0.2, 0.25, 0.3, 0.4)


def one_of_each_subject(folder: Path) -> list[np.ndarray]:
    firsts = {path.name.split("_")[0]: path for path in sorted(folder.iterdir(), reverse=True)}
    return [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE).astype(np.float32) / 255 for path in firsts.values()]


def plant(folder: Path, images: list[np.ndarray], each: int, seed: int) -> pl.DataFrame:
    """Writes reference/ and synthetic/, and returns the truth."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(images))
    people, strangers = ([images[n] for n in half] for half in np.array_split(order, 2))
    for number, image in enumerate(people):
        save_image(folder / "reference" / f"{number}.png", image)
    kinds = {name: lambda source, _, change=change: change(rng, source) for name, change in DISGUISES.items()}
    for side in SIDES:
        kinds[f"moved region, side {side}"] = lambda source, host, side=side: paste(rng, host, source, side)
    harmless = {
        "harmless: a stranger in disguise": lambda _, host: rng.choice(list(DISGUISES.values()))(rng, host),
        "harmless: the average of 20 people": lambda *_: average(rng, people, 20),
    }
    truth = []
    for kind, make in (kinds | harmless).items():
        for source, host in zip(rng.choice(len(people), each), rng.choice(len(strangers), each), strict=True):
            name = f"{len(truth)}.png"
            save_image(folder / "synthetic" / name, perturb.degrade(rng, make(people[source], strangers[host])))
            truth.append((name, kind, None if kind in harmless else f"{source}.png"))
    return pl.DataFrame(truth, {"synthetic_id": str, "kind": str, "source": str}, orient="row")


def traced(folder: Path, each: int, seed: int) -> dict[str, float]:
    """For a harmless kind, the share that was flagged."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        truth = plant(root, one_of_each_subject(folder), each, seed)
        memscan.scan(root / "reference", root / "synthetic", root / "report")
        pairs = pl.read_parquet(root / "report/pairs.parquet").group_by("synthetic_id").agg("reference_id")
    hit = pl.col("reference_id").list.contains(pl.col("source")) | pl.col("source").is_null()
    rows = truth.join(pairs, on="synthetic_id", how="left", maintain_order="left")
    flagged = (pl.col("reference_id").is_not_null() & hit).fill_null(False)
    return dict(rows.group_by("kind", maintain_order=True).agg(flagged.mean()).rows())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--each", type=int, default=100, help="images of each kind")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    columns = {folder.name: traced(folder, arguments.each, arguments.seed) for folder in arguments.folders}
    print(f"| Change | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    for kind in next(iter(columns.values())):
        print(f"| {kind} |", " | ".join(f"{column[kind]:.2f}" for column in columns.values()), "|")


if __name__ == "__main__":
    main()

"""Save an audit's images as clinical files are, for benchmarks/scan.py to time: python benchmarks/clinical.py AUDIT OUT

Enlarged images get fine texture of their own, so that they cost what real ones do. With `--tiles`, the release is that
many 256 px tiles, of which every other is cut from the reference and the rest from the holdout.
"""

import argparse
import sys
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import polars as pl

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import files

TILE = 256


def enlarged(path: Path, side: int, rng: np.random.Generator) -> np.ndarray:
    image = cv2.resize(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), (side, side), interpolation=cv2.INTER_CUBIC)
    texture = cv2.resize(rng.standard_normal((side // 8, side // 8), np.float32), (side, side))
    return cv2.addWeighted(image, 0.85, texture, 4, 16, dtype=cv2.CV_8U)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audit", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--side", type=int, default=1024)
    parser.add_argument("--format", choices=["png", "jpg", "dcm"], default="png")
    parser.add_argument("--references", type=int, help="the audit's are reused with new texture to make up the number")
    parser.add_argument("--tiles", type=int, default=0)
    options, rng, truth = parser.parse_args(), np.random.default_rng(0), []

    def save(name: str, image: np.ndarray) -> None:
        is_dicom = name.endswith(".dcm")
        data = files.dicom(image.astype(np.uint16) << 4) if is_dicom else cv2.imencode(name[-4:], image)[1].tobytes()
        files.write(options.out, {name: data})

    def save_tile(image: np.ndarray, source: str | None) -> None:
        top, left = rng.integers(0, options.side - TILE, 2)
        save(f"synthetic/{len(truth)}.png", image[top : top + TILE, left : left + TILE])
        truth.append((f"{len(truth)}.png", source, "exact_duplicate" if source else "unrelated"))

    real, release, others = (sorted((options.audit / side).iterdir()) for side in ("reference", "synthetic", "holdout"))
    for number, path in enumerate(islice(cycle(real), options.references or len(real))):
        save(f"reference/{number}.{options.format}", image := enlarged(path, options.side, rng))
        if len(truth) < options.tiles:
            save_tile(image, f"{number}.{options.format}")
            save_tile(enlarged(others[number % len(others)], options.side, rng), None)
    if options.tiles:
        names = ["synthetic_id", "reference_id", "category"]
        pl.DataFrame(truth, names, orient="row").write_csv(options.out / "truth.csv")
    for number, path in enumerate([] if options.tiles else release):
        save(f"synthetic/{number}.{options.format}", enlarged(path, options.side, rng))


if __name__ == "__main__":
    main()

"""How much out-of-plane tilt a scan sees through: python benchmarks/tilt.py

The volumes are made up: ellipsoids of 96×96×64 voxels with folds about 7 voxels wide.
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy.ndimage import gaussian_filter, rotate

import memscan

SHAPE, PEOPLE, TILTS = (64, 96, 96), 24, (0, 5, 10, 15, 20, 30, 45)
COPIES = 3  # at each tilt


def head(seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    folds, grain = (gaussian_filter(rng.standard_normal(SHAPE), sigma) for sigma in (1.8, 0.8))
    radius = np.linalg.norm(np.meshgrid(*(np.linspace(-1, 1, side) for side in SHAPE), indexing="ij"), axis=0)
    return ((0.55 + 0.2 * np.tanh(folds / folds.std()) + 0.02 * grain / grain.std()) * (radius < 0.92)).astype("f4")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        reference, release, out = (Path(scratch, name) for name in ("reference", "release", "report"))
        reference.mkdir()
        release.mkdir()
        for person in range(PEOPLE):
            np.save(reference / f"{person}.npy", head(person))
        for tilt in TILTS:
            for person in range(COPIES):
                np.save(release / f"{tilt}_{person}.npy", rotate(head(person), tilt, (0, 1), reshape=False, order=1))
        for person in range(COPIES):
            np.save(release / f"stranger_{person}.npy", head(100 + person))
        summary = memscan.scan(reference, release, out)
        pairs = pl.read_parquet(out / "pairs.parquet")
    print("Gaps:", [gap.code.value for gap in summary.gaps], "Seconds:", summary.timings["total"])
    print(f"| Tilt | Volumes flagged, of {COPIES} | Slices flagged in each |\n|---|--:|--:|")
    for tilt in (*TILTS, "stranger"):
        slices = pairs.filter(pl.col("synthetic_id").str.starts_with(f"{tilt}_"))["synthetic_id"].unique()
        print(f"| {tilt} | {slices.str.split('#').list.first().n_unique()} | {len(slices) / COPIES:.0f} |")


if __name__ == "__main__":
    main()

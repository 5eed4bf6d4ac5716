"""Whether a scan traces tilted copies of volumes, and how well it finds their pose: python benchmarks/tilt.py

The volumes are made up: ellipsoids of 96×96×64 voxels with folds about 7 voxels wide. A copy is turned inside its own
box, so it loses what sticks out. At each tilt the copies turn about an axis of the array, a diagonal and a skew line.
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy.ndimage import affine_transform, gaussian_filter
from scipy.spatial.transform import Rotation

import memscan

SHAPE, PEOPLE, STRANGERS, TILTS = (64, 96, 96), 21, 4, (30, 45, 90)
AXES = np.array([(0, 0, 1), (0, 1, 1), (1, -2, 3)])


def head(seed: int, shape: tuple[int, ...] = SHAPE) -> np.ndarray:
    rng = np.random.default_rng(seed)
    folds, grain = (gaussian_filter(rng.standard_normal(shape), sigma) for sigma in (1.8, 0.8))
    radius = np.linalg.norm(np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij"), axis=0)
    return ((0.55 + 0.2 * np.tanh(folds / folds.std()) + 0.02 * grain / grain.std()) * (radius < 0.92)).astype("f4")


def turn(degrees: float, axis: np.ndarray) -> Rotation:
    return Rotation.from_rotvec(degrees * axis / np.linalg.norm(axis), degrees=True)


def tilted(volume: np.ndarray, rotation: Rotation) -> np.ndarray:
    """`rotation` takes a voxel of the result to its source, about the centre."""
    centre = (np.array(volume.shape) - 1) / 2
    return affine_transform(volume, rotation.as_matrix(), centre - rotation.apply(centre), order=1)


def pose_error(row: dict, rotation: Rotation) -> float:
    """Degrees."""
    matrix = np.array([[row[f"pose_{to}{of}"] for of in "xyz"] for to in "xyz"], float)
    found = np.linalg.det(np.nan_to_num(matrix)) > 0
    return np.degrees((Rotation.from_matrix(matrix) * rotation.inv()).magnitude()) if found else np.nan


def main() -> None:
    copies = {f"{tilt}_{n}.npy": (tilt, turn(tilt, axis)) for tilt in TILTS for n, axis in enumerate(AXES)}
    with tempfile.TemporaryDirectory() as scratch:
        reference, release, out = (Path(scratch, name) for name in ("reference", "release", "report"))
        reference.mkdir()
        release.mkdir()
        for person in range(PEOPLE):
            np.save(reference / f"{person}.npy", head(person))
        for person, (name, (_, rotation)) in enumerate(copies.items()):
            np.save(release / name, tilted(head(person), rotation))
        for person in range(STRANGERS):
            np.save(release / f"stranger_{person}.npy", tilted(head(100 + person), turn(20 * person, AXES[-1])))
        summary = memscan.scan(reference, release, out)
        findings = pl.read_parquet(out / "volumes.parquet").to_dicts()
    sources = {(name, f"{person}.npy") for person, name in enumerate(copies)}
    traced = [row for row in findings if (row["synthetic_volume"], row["reference_volume"]) in sources]
    print("Gaps:", [gap.code.value for gap in summary.gaps], "Seconds:", summary.timings["total"])
    print(
        "Canaries found:", {str(kind): f"{each.found} of {each.planted}" for kind, each in summary.sensitivity.items()}
    )
    print(f"Findings that name a wrong volume, or one of {STRANGERS} strangers:", len(findings) - len(traced))
    print(f"| Tilt | Traced, of {len(AXES)} | Pictures flagged in each | Worst error of pose |\n|---|--:|--:|--:|")
    for tilt in TILTS:
        own = [row for row in traced if copies[row["synthetic_volume"]][0] == tilt]
        errors = [pose_error(row, copies[row["synthetic_volume"]][1]) for row in own]
        slices = ", ".join(str(row["slices"]) for row in own)
        print(f"| {tilt}° | {len(own)} | {slices} | {np.max(errors, initial=0):.1f}° |")


if __name__ == "__main__":
    main()

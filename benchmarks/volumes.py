"""Build an audit of made-up volumes of 256³, for benchmarks/scan.py to time: python benchmarks/volumes.py OUT

The reference is `--volumes` NIfTI files. The release has `--released` volumes, of which every other is a tilted copy,
and `--pictures` cuts along each axis in turn, of which every other is cut from the reference.
"""

import argparse
from pathlib import Path

import nibabel
import numpy as np
import polars as pl
from PIL import Image
from tilt import AXES, head, tilted, turn

SIDE, FULL_SCALE = 256, 4000
HEAD = (76, 96, 84)  # half the voxels that a head spans at 1 mm
STRANGER_SEEDS = 10**6


def scan_of(seed: int) -> np.ndarray:
    """A head with folds about 14 voxels wide, in a blank field."""
    volume = head(seed, HEAD)
    for axis in range(3):  # twice the size, by linear interpolation
        doubled = volume.repeat(2, axis)
        volume = (doubled + np.roll(doubled, 1, axis)) / 2
    volume += np.random.default_rng(seed).standard_normal(volume.shape, np.float32) * 0.01 * (volume > 0)
    return np.pad((volume * FULL_SCALE).astype(np.int16), [((SIDE - side) // 2,) * 2 for side in volume.shape])


def save(volume: np.ndarray, file: Path) -> None:
    nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    for name, default in (("--volumes", 100), ("--released", 4), ("--pictures", 60)):
        parser.add_argument(name, type=int, default=default)
    options, rng, truth = parser.parse_args(), np.random.default_rng(0), []
    reference, release = options.out / "reference", options.out / "synthetic"
    reference.mkdir(parents=True)
    release.mkdir()
    for person in range(options.volumes):
        save(scan_of(person), reference / f"{person}.nii.gz")
    for number in range(options.released + options.pictures):
        source = None if number % 2 else int(rng.integers(options.volumes))
        volume = scan_of(STRANGER_SEEDS + number if source is None else source)
        if number < options.released:
            save(tilted(volume, turn(rng.uniform(20, 90), AXES[-1])), release / (name := f"volume_{number}.nii.gz"))
        else:
            cut = np.rot90(volume.take(SIDE // 2 + rng.integers(-50, 50), number % 3)) * (255 / FULL_SCALE)
            Image.fromarray(cut.clip(0, 255).astype(np.uint8)).save(release / (name := f"cut_{number}.png"))
        truth.append({"file": name, "source": None if source is None else f"{source}.nii.gz"})
    pl.DataFrame(truth).write_csv(options.out / "sources.csv")


if __name__ == "__main__":
    main()

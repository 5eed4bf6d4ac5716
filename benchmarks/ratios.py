"""Time one scan six ways: python benchmarks/ratios.py AUDIT [--images 10000]

From a folder, from one tar, from one .npy, from tar shards on a local S3 server (`weed` on PATH), resumed after a kill
at two thirds, and with a release that is all copies. AUDIT holds reference/ and a synthetic/ that is nearly all clean,
in images of one size. --containers stops after the .npy.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from memscan.demo.audit import save_image
from memscan.similarity import perturb
from scan import timed_scan

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import files, s3

IMAGES_PER_SHARD = 500


def write_copies(reference: Path, folder: Path, count: int) -> None:
    """Half exact and half near."""
    rng = np.random.default_rng(0)
    people = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) / np.float32(255) for path in sorted(reference.iterdir())]
    for number in range(count):
        image = people[number % len(people)]
        copy = perturb.deform(rng, image, 0.006) if number % 2 else image
        save_image(folder / f"{number}.png", perturb.regenerate(rng, copy))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("audit", type=Path)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--containers", action="store_true")
    audit, count, containers_only = vars(parser.parse_args()).values()
    release = [(path.name, path.read_bytes()) for path in sorted((audit / "synthetic").iterdir())[:count]]
    os.environ.update(s3.s3_environment())
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)

        def options(store: object, out: str) -> list[str]:
            return [f"--reference={audit / 'reference'}", f"--synthetic={store}", f"--out={root / out}"]

        folder = files.write(root / "folder", dict(release))
        plain = timed_scan(*options(folder, "plain"))[0]
        print(f"{len(release):,} images from a folder: {plain:.0f} s", flush=True)

        batch = np.stack([cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED) for _, data in release])
        for name, data in {"one.tar": files.tar(release), "one.npy": files.npy(batch)}.items():
            seconds = timed_scan(*options(files.write(root, {name: data}) / name, f"from-{name}"))[0]
            print(f"speed from {name}: {plain / seconds:.0%}", flush=True)
        if containers_only:
            return

        (root / "server").mkdir()
        with s3.running_server(root / "server"):
            starts = range(0, len(release), IMAGES_PER_SHARD)
            bucket = files.write(
                s3.make_bucket(), {f"{n}.tar": files.tar(release[n:][:IMAGES_PER_SHARD]) for n in starts}
            )
            print(f"speed from tar shards on S3: {plain / timed_scan(*options(bucket, 's3'))[0]:.0%}", flush=True)

        with suppress(subprocess.TimeoutExpired):  # which kills it
            command = [sys.executable, "-m", "memscan", "scan", *options(folder, "resumed")]
            subprocess.run(command, timeout=2 / 3 * plain, check=True)
        print(f"time of a rerun after a kill: {timed_scan(*options(folder, 'resumed'))[0] / plain:.0%}", flush=True)

        write_copies(audit / "reference", root / "copies", len(release))
        print(f"time for a release of copies: {timed_scan(*options(root / 'copies', 'leaky'))[0] / plain:.1f}×")


if __name__ == "__main__":
    main()

"""Images a second for listing and reading each kind of store and each format, in one process.

    python benchmarks/formats.py [--scale 0.1] [--s3]

--s3 starts SeaweedFS (`weed` on PATH) on loopback, and adds rows for it.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from pydicom import uid
from scipy.ndimage import gaussian_filter

from memscan.stores import list_store, open_store, read_unit

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import files, s3

Files = dict[str, bytes]
COUNTS = {128: 2000, 1024: 40}  # images of each size in pixels

FORMATS: dict[str, Callable[[np.ndarray], bytes]] = {
    "PNG": lambda image: files.png(to_bytes(image)),
    "PNG, 16-bit": files.png,
    "JPEG": lambda image: files.encode(to_bytes(image), "JPEG", quality=90),
    "WebP": lambda image: files.encode(to_bytes(image), "WEBP"),
    "BMP": lambda image: files.encode(to_bytes(image), "BMP"),
    "TIFF, 16-bit": files.tiff,
    "npy": files.npy,
    "DICOM": files.dicom,
    "DICOM, RLE": lambda image: files.dicom(image, syntax=uid.RLELossless),
    "DICOM, JPEG-LS": lambda image: files.dicom(image, syntax=uid.JPEGLSLossless),
    "DICOM, JPEG 2000": lambda image: files.dicom(image, syntax=uid.JPEG2000Lossless),
}
VOLUMES: dict[str, Callable[[np.ndarray], bytes]] = {
    "NIfTI": files.nifti,
    "NIfTI, gzip": lambda volume: files.nifti(volume, compress=True),
    "npy": files.npy,
    "TIFF, 16-bit": files.tiff,
    "DICOM": files.dicom,
}
# Each gives the files to write, and what to add to the folder's name to open the store.
STORES: dict[str, Callable[[Files], tuple[Files, str]]] = {
    "folder": lambda images: (images, ""),
    "glob": lambda images: (images, "/*"),
    "manifest": lambda images: (images | {"list.csv": "\n".join(["path", *images]).encode()}, "/list.csv"),
    "tar": lambda images: ({"a.tar": files.tar(images)}, ""),
    "tar.gz": lambda images: ({"a.tar.gz": files.tar(images, "gz")}, ""),
    "zip": lambda images: ({"a.zip": files.zip_archive(images)}, ""),
    "Parquet": lambda images: ({"a.parquet": files.hugging_face(images.values(), use_dictionary=False)}, ""),
}


def texture(side: int) -> np.ndarray:
    """12-bit, smooth with a little noise, so that it compresses about as a scan does."""
    rng = np.random.default_rng(0)
    smooth = gaussian_filter(rng.normal(size=(side, side)), side / 64)
    return np.clip(2000 + 600 * smooth / smooth.std() + rng.normal(0, 30, smooth.shape), 0, 4095).astype(np.uint16)


def to_bytes(image: np.ndarray) -> np.ndarray:
    return (image >> 4).astype(np.uint8)


def rate(spec: str) -> float:
    """The better of two passes, so that imports and a cold file cache don't count."""
    rates = []
    for _ in range(2):
        started, store = time.perf_counter(), open_store(spec)
        with list_store(store) as listing:
            scored = [item.pixels is not None for unit in listing.units() for item in read_unit(store, unit)]
        rates.append(len(scored) / (time.perf_counter() - started))
        assert all(scored), spec
    return max(rates)


def measure(kind: str, data: bytes, count: int, remote: bool) -> str:
    contents, suffix = STORES[kind]({f"{number:06}": data for number in range(max(count, 1))})
    with tempfile.TemporaryDirectory() as folder:
        return f"{rate(files.write(s3.make_bucket() if remote else folder, contents) + suffix):,.0f}"


def rows(scale: float, with_s3: bool) -> Iterator[list[str]]:
    cases = [("folder", name, False) for name in FORMATS | VOLUMES] + [
        (kind, "PNG", False) for kind in list(STORES)[1:]
    ]
    cases += [(kind, "PNG", True) for kind in STORES if with_s3]
    pictures = {side: texture(side) for side in COUNTS}
    volume = np.stack([np.roll(picture, shift, 0) for picture in [texture(256)] for shift in range(256)])
    for kind, name, remote in cases:
        cells = [
            measure(kind, FORMATS[name](pictures[side]), round(count * scale), remote) if name in FORMATS else ""
            for side, count in COUNTS.items()
        ]
        slices = measure(kind, VOLUMES[name](volume), 1, remote) if name in VOLUMES else ""
        yield [f"{kind} on S3" if remote else kind, name, *cells, slices]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of images")
    parser.add_argument("--s3", action="store_true")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        if arguments.s3:
            os.environ.update(s3.s3_environment())
            stack.enter_context(s3.running_server(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        print("| Store | Format | 128 px | 1,024 px | Slices of a 256³ volume |\n|---|---|--:|--:|--:|")
        for row in rows(arguments.scale, arguments.s3):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()

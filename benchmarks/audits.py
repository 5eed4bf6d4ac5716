"""What the benchmarks with a known answer share: reading people, writing images, scanning and printing tables."""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import polars as pl

import memscan

Image = np.ndarray  # float32, H×W, in [0, 1]

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
MIN_PEOPLE = 10


def new_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", type=Path, nargs="?", help="a folder of real images, from which to build an audit")
    parser.add_argument("--audit", type=Path, help="a new folder to build it in; without IMAGES, one already built")
    parser.add_argument("--report", type=Path, help="a folder to scan into, or a finished report, which is only scored")
    parser.add_argument(
        "--subject-pattern", default="^([^_]*)", help="its group names the person in an image's path: %(default)s"
    )
    parser.add_argument("--seed", type=int, default=0)
    return parser


@contextmanager
def audit_folder(options: argparse.Namespace) -> Iterator[Path]:
    """The folder that holds the audit, or in which the caller is to build it from `options.images`."""
    if not options.images and not (options.audit and (options.audit / "reference").is_dir()):
        sys.exit("give a folder of images, or --audit with one that was built before")
    if options.images and (used := [path for path in (options.audit, options.report) if path and path.exists()]):
        sys.exit(f"{used[0]} exists already: choose a new folder, or leave out IMAGES to score what is there")
    with tempfile.TemporaryDirectory() as scratch:
        yield options.audit or Path(scratch)


def image_ids(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)


def load(path: Path) -> Image:
    pixels = cv2.imread(str(path), cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        sys.exit(f"can't read {path} as an image")
    if pixels.dtype == np.uint8:
        return pixels / np.float32(255)
    return cv2.normalize(pixels.astype(np.float32), None, 0, 1, cv2.NORM_MINMAX)


def load_folder(folder: Path) -> dict[str, Image]:
    return {name: load(folder / name) for name in image_ids(folder)}


def save(path: Path, image: Image) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.uint8(np.rint(255 * image.clip(0, 1))))


def resized(images: Sequence[Image], height: int, width: int) -> np.ndarray:
    return np.stack([cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA) for image in images])


def read_people(rng: np.random.Generator, folder: Path, subject_pattern: str) -> np.ndarray:
    """N×H×W: one image of each person, in random order, at the folder's median size."""
    people: dict[str, str] = {}
    for name in image_ids(folder):
        if not (subject := re.search(subject_pattern, name)):
            sys.exit(f"--subject-pattern doesn't match {name}")
        people.setdefault(subject[1], name)
    if len(people) < MIN_PEOPLE:
        sys.exit(
            f"{folder} has images of {len(people)} people, and an audit needs {MIN_PEOPLE}. "
            "If each image is another person, pass --subject-pattern '(.*)'"
        )
    images = [load(folder / name) for name in rng.permutation(list(people.values()))]
    return resized(images, *np.median([image.shape for image in images], axis=0).astype(int))


def person_file(number: int) -> str:
    return f"p{number:06d}_0.png"


@contextmanager
def scanned(report: Path | None, *stores: Path, **settings: object) -> Iterator[Path]:
    """The report of a reference and a release. A finished one in `report` is taken as it is."""
    with tempfile.TemporaryDirectory() as scratch:
        report = report or Path(scratch)
        if not (report / "summary.json").exists():
            memscan.scan(*stores, report, **settings)
        yield report


def read_findings(report: Path, ids: Sequence[str]) -> pl.DataFrame:
    """For each id in order: `said`, the report's category, and `named`, the reference image of its flag or null."""
    images = pl.read_parquet(report / "images.parquet")
    if missing := set(ids) - set(images["synthetic_id"]):
        sys.exit(f"{report} is the report of another release: it doesn't list {min(missing)}")
    findings = images.select(
        "synthetic_id",
        said=pl.col("category").cast(pl.String),
        named=pl.when(pl.col("category") != "unrelated").then("reference_id"),
    )
    return pl.DataFrame({"synthetic_id": ids}).join(findings, on="synthetic_id", maintain_order="left")


def print_table(rows: Sequence[dict[str, object]]) -> None:
    """As Markdown."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    print(f"| {' | '.join(columns)} |\n|---{'|--:' * (len(columns) - 1)}|")
    for row in rows:
        cells = (row.get(name, "") for name in columns)
        print(f"| {' | '.join(f'{cell:.3f}' if isinstance(cell, float) else str(cell) for cell in cells)} |")
    print(flush=True)


def print_verdict(report: Path) -> None:
    summary = json.loads((report / "summary.json").read_bytes())
    print(f"Verdict: {summary['verdict']}. Gaps: {', '.join(gap['code'] for gap in summary['gaps']) or 'none'}.")
    print(f"Thresholds: {json.dumps(summary['thresholds'])}")
    if membership := summary.get("membership"):
        print(f"Membership: AUC {membership['auc']}, p = {membership['p_value']}")

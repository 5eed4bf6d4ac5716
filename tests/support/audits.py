"""Phantoms, and the tables of a scan in a form that is easy to assert on."""

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from memscan.demo.phantoms import draw_phantom
from memscan.report.load import open_report
from memscan.storage.location import Location
from support.files import png

QUICK = {"canaries": 20}


def phantoms(seed, count):
    rng = np.random.default_rng(seed)
    return [draw_phantom(rng) for _ in range(count)]


def grey(image):
    return (image.clip(0, 1) * 255).round().astype(np.uint8)


def pngs(prefix, images):
    return {f"{prefix}{number:02}.png": png(grey(image)) for number, image in enumerate(images)}


def images(report):
    return {row["synthetic_id"]: row for row in open_report(report).images().collect().to_dicts()}


def sources(report):
    """The reference ids that each flagged image was paired with."""
    pairs = open_report(report).pairs().group_by("synthetic_id").agg("reference_id").collect()
    return {image: set(paired) for image, paired in pairs.rows()}


def gaps(summary):
    return {gap.code: gap.count for gap in summary.gaps}


def tables(folder):
    files = (Location.of(folder) / f"{name}.parquet" for name in ("images", "pairs", "references"))
    return [pl.read_parquet(file.read_bytes()) for file in files]


def assert_same_tables(folder, expected):
    for table, other in zip(tables(folder), tables(expected), strict=True):
        assert_frame_equal(table, other)

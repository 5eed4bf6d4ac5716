"""The benchmarks build what they say, and count a report's flags rightly. No scan is run."""

import argparse
import importlib
from pathlib import Path

import cv2
import numpy as np
import polars as pl
import pytest
import torch

from memscan.demo.phantoms import draw_phantom


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on a busy machine, threads that wait for one another are many times slower
    yield importlib.import_module
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    for number in range(30):
        cv2.imwrite(str(folder / f"{number}_a.png"), np.uint8(255 * draw_phantom(rng).clip(0, 1)))
    return {"images": folder, "seed": 0, "subject_pattern": "^([^_]*)"}


def test_planted_leaks_are_scored_against_the_truth(script, source, tmp_path):
    planted = script("planted")
    planted.build(tmp_path, argparse.Namespace(**source, copies=2, strangers=8, repeats=1, slices=2))
    assert len(list((tmp_path / "reference").iterdir())) == 15 + 15 + 8 * 2
    truth = planted.read_truth(tmp_path)
    truth.write_parquet(tmp_path / "images.parquet")
    perfect = planted.score(tmp_path, tmp_path)[2]
    assert list(perfect.values()) == ["Scan", "both", 1, 1, "0 of 8", 1, 1]

    truth.with_columns(reference_id=pl.lit("other.png")).write_parquet(tmp_path / "images.parquet")
    assert list(planted.score(tmp_path, tmp_path)[2].values())[2:6] == [0, 0, "0 of 8", 1 / 4]
    copies = planted.baseline_findings(tmp_path, truth).filter(kind="copy", condition="aligned")
    assert copies["named"].to_list() == copies["reference_id"].to_list()


@pytest.mark.parametrize("kind", ["decoder", "diffusion"])
def test_a_generators_flags_are_counted_by_step(script, source, tmp_path, kind):
    generators = script("generators")
    generators.build(tmp_path, argparse.Namespace(**source, kind=kind, members=3, samples=3, steps=[1, 2]))
    people = [path.name for folder in ("reference", "holdout") for path in (tmp_path / folder).rglob("*.png")]
    assert len(people) == len(set(people)) == 30
    report = {
        "synthetic_id": [f"step-0000{step}/000{n}.png" for step in (1, 2) for n in range(3)],
        "category": ["unrelated", None, "near_duplicate", *["near_duplicate"] * 3],
        "reference_id": [None, None, "bystanders/a.png", *["members/b.png"] * 3],
    }
    pl.DataFrame(report).write_parquet(tmp_path / "images.parquet")
    table = generators.score(tmp_path / "perturbed", {}, {"Scan": tmp_path})
    assert [list(row.values()) for row in table] == [["step-00001", 3, 0, 1], ["step-00002", 3, 3, 0], ["all", 6, 3, 1]]

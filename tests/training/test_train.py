import shutil
import threading
from contextlib import suppress

import cv2
import numpy as np
import polars as pl
import psutil
import pytest
import ray
import typer
from typer.testing import CliRunner

import memscan
from memscan.commands.train import train as train_command
from memscan.core.errors import InputError
from memscan.demo.phantoms import draw_phantom
from memscan.similarity import perturb
from memscan.storage.location import Location
from support.s3 import make_bucket

PATTERN = "^([^_]+)_"


@pytest.fixture(scope="module")
def release(people, tmp_path_factory):
    """Two copies, two near duplicates and two strangers, with their labels beside the folder."""
    folder, rng = tmp_path_factory.mktemp("release") / "images", np.random.default_rng(1)
    folder.mkdir()
    rows = ["synthetic_id,reference_id,category"]
    for n in range(2):
        images = {
            "exact": (people[n].id, people[n].plane.at_source_size()),
            "near": (people[n + 2].id, perturb.deform(rng, people[n + 2].plane.at_source_size(), 0.012)),
            "unrelated": ("", draw_phantom(rng)),
        }
        for category, (source, image) in images.items():
            cv2.imwrite(str(folder / f"{category}{n}.png"), (image.clip(0, 1) * 255).round().astype(np.uint8))
            rows.append(f"{category}{n}.png,{source},{category}")
    (folder.parent / "labels.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="module")
def listeners():
    """The addresses on which this process's Ray Train workers were seen to listen."""
    seen, stop = set(), threading.Event()

    def watch():
        while not stop.wait(0.3):
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if "RayTrainWorker" in " ".join(child.cmdline()):
                        seen.update(each.laddr for each in child.net_connections() if each.status == psutil.CONN_LISTEN)

    threading.Thread(target=watch, daemon=True).start()
    yield seen, stop
    stop.set()


@pytest.fixture(scope="module")
def trained(private_ray, s3_server, listeners, reference_folder, release, tiny_backbone):
    """The arguments and the card of a run on two workers, with its work files and its model in S3."""
    arguments = {
        "reference": reference_folder,
        "out": f"{make_bucket()}/model",
        "synthetic": release,
        "labels": release.parent / "labels.csv",
        "subject_pattern": PATTERN,
        "backbone": str(tiny_backbone.folder),
        "cpu_workers": min(2, int(ray.cluster_resources()["CPU"])),
        "device": "cpu",
    } | {"input_size": 32, "dimensions": 32, "pairs": 96, "batch_size": 32, "epochs": 2, "learning_rate": 1e-3}
    card = memscan.train(**arguments)
    listeners[1].set()
    return arguments, card


def test_workers_listen_on_loopback_only(trained, listeners):
    assert {address.ip.removeprefix("::ffff:") for address in listeners[0]} == {"127.0.0.1"}


def test_a_run_leaves_only_the_model_and_records_its_figures(trained):
    arguments, card = trained
    record = card.training
    assert Location.of(arguments["out"]).names() == ["model.json", "model.safetensors"]
    assert record["epochs"][1]["mae"] < record["untrained"]["mae"]
    assert record["workers"] == arguments["cpu_workers"]
    assert record["training_pairs"]["pairs"] == 96
    assert record["training_pairs"]["with_synthetic"] > 0
    assert (record["training_images"]["subjects"], record["validation_images"]["subjects"]) == (10, 2)
    assert record["thresholds"]["source"] == "labelled"
    assert 0 <= card.alpha < card.beta <= 1
    assert arguments["backbone"] not in card.model_dump_json()


def test_a_finished_model_is_returned_and_never_overwritten(trained):
    arguments, card = trained
    assert memscan.train(**arguments) == card
    with pytest.raises(InputError, match="holds a model of other images or settings"):
        memscan.train(**arguments | {"epochs": 3})
    assert memscan.train(**arguments) == card


@pytest.mark.parametrize("verify", [True, False])
def test_a_scan_uses_the_model(trained, reference_folder, release, tmp_path, verify):
    settings = {"model": trained[0]["out"], "verify": verify, "partial": verify, "canaries": 20}
    summary = memscan.scan(reference_folder, release, tmp_path, subject_pattern=PATTERN, **settings)
    images = pl.read_parquet(tmp_path / "images.parquet").sort("synthetic_id")
    assert images["embedding_category"].null_count() == 0
    assert images["reference_id"][:2].to_list() == ["p0_0.png", "p0_1.png"]
    assert images["category"][:2].to_list() == ["exact_duplicate"] * 2
    assert ("reduced_scan" in [gap.code for gap in summary.gaps]) == (not verify)
    if not verify:
        assert images["category"].to_list() == images["embedding_category"].to_list()


@pytest.mark.parametrize(
    ("out", "settings", "message"),
    [
        ("taken", {}, "holds something else"),
        ("reference/model", {}, "inside one another"),
        ("new", {"epochs": 0}, "setting 'epochs'"),
        ("new", {"rate": 1}, "unknown setting 'rate'"),
        ("new", {"subject_pattern": "p"}, "needs a group"),
        ("new", {"pretrained": False}, "needs frozen_stages = 0"),
        ("new", {"labels": "labels.csv"}, "need a synthetic store"),
    ],
)
def test_wrong_input_is_refused_and_nothing_is_written(
    reference_folder, tiny_backbone, tmp_path, out, settings, message
):
    shutil.copytree(reference_folder, tmp_path / "reference")
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "notes.txt").write_text("mine")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=message):
        memscan.train(tmp_path / "reference", tmp_path / out, backbone=str(tiny_backbone.folder), **settings)
    assert set(tmp_path.rglob("*")) == before


def test_the_command_prints_the_result(trained, tmp_path):
    arguments, card = trained
    options = ("reference", "out", "synthetic", "labels", "subject_pattern", "backbone", "epochs")
    (tmp_path / "train.toml").write_text("\n".join(f"{k} = {v!r}" for k, v in arguments.items() if k not in options))
    app = typer.Typer()
    app.command()(train_command)
    words = [f"--{name.replace('_', '-')}={arguments[name]}" for name in options]
    result = CliRunner().invoke(app, [*words, f"--config={tmp_path / 'train.toml'}"])
    assert result.exit_code == 0
    assert f"Validation MAE {card.training['epochs'][-1]['mae']:.4f}" in result.output

"""What tests/jobs has no time for: each job from no workers, and the waits that end in a refusal."""

import os
import socket
import subprocess
import sys
import time
from functools import partial

import pytest

import memscan
from support.audits import QUICK, assert_same_tables, phantoms, pngs
from support.cluster import running_head
from support.files import write


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    people, folder = phantoms(0, 48), tmp_path_factory.mktemp("stores")
    write(folder / "reference", pngs("p", people))
    write(folder / "release", pngs("copy", people[:6]) | pngs("fresh", phantoms(1, 400)))
    return folder


@pytest.fixture(scope="module")
def cluster():
    with running_head(cpu_workers=2) as head:
        yield head


@pytest.fixture
def submit(cluster, stores, tmp_path):
    """Runs a command of memscan on the reference, from no workers."""

    def run(command, settings, *arguments, **more):
        cluster.remove_workers()
        (tmp_path / "settings.toml").write_text(settings)
        places = (
            "--config",
            tmp_path / "settings.toml",
            "--reference",
            stores / "reference",
            "--out",
            tmp_path / "out",
        )
        return cluster.submit("--", "memscan", command, *places, *arguments, **more)

    return run


def test_a_scan_that_loses_a_node_with_rows_written(cluster, submit, stores, private_ray, tmp_path):
    losing = partial(cluster.lose_a_node, when=lambda: any(tmp_path.glob("out/.work/*/measure/*.rows")))
    job = submit("scan", "canaries = 20\ndevice = 'cpu'", "--synthetic", stores / "release", meanwhile=losing)
    assert job.returncode == 0
    memscan.scan(stores / "reference", stores / "release", tmp_path / "one", **QUICK)
    assert_same_tables(tmp_path / "out", tmp_path / "one")


def test_training(submit, tmp_path):
    job = submit("train", "input_size = 32\npairs = 64\nepochs = 1\ndevice = 'cpu'")
    assert job.returncode == 0 and (tmp_path / "out/model.json").exists()


@pytest.mark.parametrize(
    ("gpus", "cause"), [(1, "a GPU was asked for, but torch can't use one"), (2, "can't add the rest")]
)
def test_gpus_that_are_of_no_use_or_past_the_autoscalers_limit(submit, gpus, cause):
    job = submit("index", f"gpus = {gpus}")
    assert job.returncode != 0 and cause in job.stdout


def index(stores, folder, environment):
    """The error of an index build that asks for a GPU, and its seconds."""
    (folder / "settings.toml").write_text("gpus = 1")
    places = ("--reference", stores / "reference", "--out", folder / "out", "--config", folder / "settings.toml")
    started = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", "memscan", "index", *places], env=environment, capture_output=True, text=True
    )
    print(done.stderr)
    return done.stderr.splitlines()[-1], time.monotonic() - started


def test_a_cluster_with_no_autoscaler_refuses_a_missing_gpu(stores, tmp_path):
    with running_head() as head:
        assert "the cluster has 0 and can't add the rest" in index(stores, tmp_path, head.environment)[0]


def test_a_head_that_never_answers_is_given_up(stores, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cluster = {"RAY_ADDRESS": f"127.0.0.1:{silent.getsockname()[1]}", "RAY_AUTH_TOKEN": "any"}
        cluster["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # or Ray would try the outward address in its place
        line, seconds = index(stores, tmp_path, os.environ | cluster)
    assert "can't join the Ray cluster" in line and "RAY_ADDRESS=local" in line and seconds < 300

"""Each documented way to install, from nothing to the demo."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time

import pytest
import ray
from polars import selectors
from polars.testing import assert_frame_equal

from support.audits import phantoms, pngs, tables
from support.cluster import ROOT, running_head
from support.files import write

PYTHON = os.environ.get("PYTHON", sys.executable)


def run(*command, **options):
    """Without the checkout's code on the path, and never on another's Ray."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"RAY_ADDRESS": "local"}
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=environment, **options).stdout


def environment_with(folder, python, package):
    run(python, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--quiet", "--no-cache-dir", package, cwd=folder)
    return folder / "bin"


def demo(folder, *memscan):
    """The leaks that it traced."""
    print(text := run(*memscan, "demo", "--out", "demo", cwd=folder))
    return int(re.search(r"(\d+) of 30 planted leaks were traced", text)[1])


@pytest.fixture
def scratch(tmp_path):
    """A folder that is removed at once, since pytest keeps its own."""
    yield tmp_path
    shutil.rmtree(tmp_path, ignore_errors=True)


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """The demo's count and report, from an install by a git URL."""
    folder = tmp_path_factory.mktemp("git")
    try:
        traced = demo(folder, environment_with(folder / "venv", PYTHON, f"git+{ROOT.as_uri()}") / "memscan")
    finally:
        shutil.rmtree(folder / "venv")
    return traced, folder / "demo/report"


def test_from_a_git_url(from_git):
    assert from_git[0] >= 28


def test_without_cuda_the_results_are_the_same(from_git, scratch):
    run(ROOT / "infra/install-cpu", scratch / "cpu")
    print(run("du", "-sm", scratch / "cpu"))
    assert not list((scratch / "cpu").rglob("libcublas*"))
    assert demo(scratch, scratch / "cpu/bin/memscan") == from_git[0]
    decided = selectors.string()  # ids, statuses and categories. Scores follow the versions of the libraries
    for table, other in zip(tables(scratch / "demo/report"), tables(from_git[1]), strict=True):
        assert_frame_equal(table.select(decided), other.select(decided))


def test_by_the_runtime_environment_on_a_cluster_that_has_only_ray(scratch, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    reference = write(scratch / "reference", pngs("p", phantoms(0, 12)))
    command = f"date +STARTED%s && python -m memscan index --reference {reference} --out {scratch / 'index'}"
    programs = environment_with(scratch / "venv", sys.executable, f"ray[default]=={ray.__version__}")
    with running_head(programs=programs) as head:
        started = time.time()
        job = head.submit("--runtime-env", "jobs/runtime-env.yaml", "--", "sh", "-c", command)
    assert job.returncode == 0 and (scratch / "index/index.json").exists()
    print("seconds until the job started:", round(int(re.search(r"STARTED(\d+)", job.stdout)[1]) - started))


def test_the_image_on_a_base_of_debians_packages(scratch):
    """It needs root, buildah and mmdebstrap, but no registry. BUILD_OPTIONS can mount a proxy's certificates."""
    packages = "--include=python3,python3-venv,ca-certificates"
    as_in_pythons_image = '--customize-hook=chroot "$1" python3 -m venv /usr/local'
    run("mmdebstrap", "--variant=minbase", packages, as_in_pythons_image, "bookworm", scratch / "base.tar")
    buildah = ("buildah", "--root", scratch / "images", "--runroot", scratch / "state")
    try:
        base = run(*buildah, "from", "scratch").strip()
        run(*buildah, "add", base, scratch / "base.tar")
        run(*buildah, "commit", "--rm", base, "localhost/base")
        options = ("--isolation=chroot", "--from=localhost/base", *shlex.split(os.environ.get("BUILD_OPTIONS", "")))
        print(
            run(*buildah, "build", *options, "-f", "infra/Dockerfile", "-t", "localhost/memscan", ".", cwd=ROOT)[-1500:]
        )
        inside = (*buildah, "run", "--isolation=chroot", run(*buildah, "from", "localhost/memscan").strip(), "--")
        assert run(*inside, "id", "-u").strip() == "10001"
        assert demo(scratch, *inside, "memscan") >= 28
    finally:
        run(*buildah, "rm", "--all")
        run(*buildah, "rmi", "--all")

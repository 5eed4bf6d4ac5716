import ipaddress
import json
import os
import re
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil
from PIL import Image
from typer.testing import CliRunner

from memscan.commands.cli import app

ROOT = Path(__file__).parents[2]


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_help_imports_neither_torch_nor_ray():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "memscan", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "scan" in result.stdout and "typer" in imported and not imported & {"torch", "ray"}


def addresses(process):
    """Those that a process and its descendants listen on or are connected to."""
    found = set()
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                found |= {
                    (link.raddr or link.laddr).ip for link in each.net_connections("tcp") if link.status != "CLOSE"
                }
    return {ipaddress.ip_address(address.removeprefix("::ffff:")) for address in found}


def test_the_demo_runs_from_a_wheel_on_one_cpu_and_stays_on_loopback(index, tmp_path):
    """The index is asked for so that the backbone has been downloaded."""
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    environment |= {"PYTHONPATH": str(tmp_path / "site"), "RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}
    command, seen = [sys.executable, "-m", "memscan", "demo", "--out", "demo"], set()
    with psutil.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as demo:
        while demo.poll() is None:
            seen |= addresses(demo)
            time.sleep(0.5)
        assert int(re.search(r"(\d+) of 30 planted leaks were traced", demo.stdout.read())[1]) >= 28
    assert seen and all(address.is_loopback for address in seen)


def test_a_dry_run_counts_and_writes_nothing(reference, release, tmp_path):
    stores = ("--reference", reference, "--synthetic", release, "--out", tmp_path / "out")
    text = run("scan", *stores, "--subject-pattern", "(p.)", "--dry-run")
    assert all(part in text for part in ("48 images, 5 subjects", "png 42", "Estimated time", "Estimated disk"))
    assert "GPU memory: 1.6 GB on each of 1 GPU" in text and not (tmp_path / "out").exists()


def test_a_dry_run_tells_what_tiles_would_cost(tmp_path):
    for name, side in (("large", 2048), ("small", 256)):
        Image.effect_noise((side, side), 40).save(tmp_path / f"{name}.png")
    stores = ("--reference", tmp_path / "large.png", "--synthetic", tmp_path / "small.png", "--out", tmp_path / "out")
    assert "Tiles of large reference images: up to 16\n" in run("scan", *stores, "--dry-run")


def test_compare_explains_a_pair(reference, release, tmp_path):
    for kind in ("exact", "near", "partial", "unrelated"):
        figures = json.loads(run("compare", release / f"{kind}00.png", reference / "p00.png", "--json"))
        assert figures["category"].startswith(kind)
    text = run("compare", release / "exact00.png", reference / "p00.png", "--picture", tmp_path / "pair.png")
    assert "exact_duplicate" in text and Image.open(tmp_path / "pair.png").width > 500

import os
import shutil
import signal
import subprocess
import sys
import time

import polars as pl
import psutil
import pytest
import ray

import memscan
from memscan.core.errors import MemscanError
from memscan.report.tables import Side
from memscan.stages import scan as scan_stages
from support.audits import QUICK, assert_same_tables, images
from support.files import encode, picture, write

STAGES = "read_reference embed_reference fit describe_reference group_repeats measure"


def wait_for(scan, out, stage):
    while not any(out.glob(f".work/*/{stage}/*.started")):
        assert scan.poll() is None
        time.sleep(0.02)


def test_a_kill_in_each_stage_then_a_rerun_gives_the_same_tables(report, reference, release, tmp_path):
    out = tmp_path / "out"
    code = f"import memscan; memscan.scan({str(reference)!r}, {str(release)!r}, {str(out)!r}, **{QUICK})"
    environment = os.environ | {"RAY_ADDRESS": ray.get_runtime_context().gcs_address}
    for stage in STAGES.split():
        with subprocess.Popen([sys.executable, "-c", code], env=environment) as scan:
            wait_for(scan, out, stage)
            while stage == "measure" and not any(out.glob(".work/*/measure/*.rows")):
                time.sleep(0.02)
            scan.kill()
        assert (out / ".work").stat().st_mode & 0o777 == 0o700
    # The report takes too short a time to hit from outside. This kill comes after two of its tables are written.
    killing = (
        "import os, memscan.report.tables as tables; tables._with_planes_joined = lambda *_: os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", f"{killing}; {code}"], env=environment).returncode == -signal.SIGKILL
    assert (out / "images.parquet").exists() and not (out / "summary.json").exists()
    assert "read_reference" not in memscan.scan(reference, release, out, **QUICK).timings
    assert_same_tables(out, report)
    assert {path.name for path in out.iterdir()} == {path.name for path in report.iterdir()}


def test_a_lost_store_ends_the_scan_and_its_work_is_not_reused_for_other_files(index, release, tmp_path, monkeypatch):
    def lose_the_store(*arguments, real=scan_stages.Findings):
        shutil.rmtree(copy)
        return real(*arguments)

    copy, out = shutil.copytree(release, tmp_path / "release"), tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(MemscanError, match=str(copy)):
        patch.setattr(scan_stages, "Findings", lose_the_store)
        memscan.scan(None, copy, out, index=index, **QUICK)
    assert not (out / "summary.json").exists()

    shutil.copytree(release, copy)
    shutil.copy(copy / "exact00.png", copy / "unrelated00.png")
    assert memscan.scan(None, copy, out, index=index, **QUICK).counts.by_category["exact_duplicate"] == 7


def test_a_full_disk_ends_the_scan_with_its_cause(private_ray, reference, release, tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=15m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        with pytest.raises(MemscanError, match="the disk is full"):
            memscan.scan(reference, release, tmp_path / "out", **QUICK)
        assert not (tmp_path / "out/summary.json").exists()
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_scan_survives_sigterm_sigkill_and_a_file_that_crashes_its_decoder(report, index, release_files, tmp_path):
    """Each run has a Ray of its own, all of whose processes end with it."""
    crashing = "import os, PIL.BmpImagePlugin as bmp; bmp.BmpImageFile.load = lambda _: os.abort()"
    site = write(tmp_path / "site", {"sitecustomize.py": crashing.encode()})
    release, out = (
        write(tmp_path / "release", release_files | {"crash.bmp": encode(picture(), "BMP")}),
        tmp_path / "out",
    )
    settings = write(tmp_path, {"settings.toml": b"canaries = 20"}) / "settings.toml"
    command = [sys.executable, "-m", "memscan", "scan", "--index", index, "--synthetic", release, "--out", out]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *sys.path]), "RAY_ADDRESS": "local"}

    def start():
        return psutil.Popen([*command, "--config", settings], env=environment, stderr=subprocess.PIPE, text=True)

    for stop, stage in ((signal.SIGTERM, "sample_release"), (signal.SIGKILL, "measure")):
        with start() as scan:
            wait_for(scan, out, stage)
            processes = scan.children(recursive=True)
            scan.send_signal(stop)
            lines = [line for line in scan.stderr.read().splitlines() if not line.startswith("sample release")]
        alive = psutil.wait_procs(processes, timeout=10)[1]
        assert len(processes) > 3 and [each.cmdline() for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
        if stop == signal.SIGTERM:
            assert (scan.returncode, len(lines)) == (1, 1) and "stopped by SIGTERM" in lines[0]
    with start() as scan:
        assert scan.wait() == 0, scan.stderr.read()
    rows = images(out)
    assert "crashes or hangs the decoder" in rows.pop("crash.bmp")["reason"]
    assert {name: row["category"] for name, row in rows.items()} == {
        n: r["category"] for n, r in images(report).items()
    }


@pytest.mark.parametrize(("ids", "cause"), [(["a", "a", "b"], "twice"), (["a"], "1 of 2 files")])
def test_rows_that_do_not_reconcile_stop_the_report(ids, cause):
    side = Side("synthetic", 2, [])
    table = pl.DataFrame({"id": ids, "file": ids, "entry": ids, "status": "scored", "changed": False})
    side.add(table.with_columns(part=pl.lit(None, pl.String)), pl.lit(False))
    with pytest.raises(MemscanError, match=cause):
        side.reconcile()

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest
import ray
from polars.testing import assert_frame_equal

import memscan
from memscan.core.errors import InputError, MemscanError
from memscan.core.progress import Progress
from memscan.core.settings import Settings
from memscan.reference.layout import Layout
from memscan.report.tables import Side
from memscan.stages import release as release_stage
from memscan.stages.actors import EmbedderPool, sharded_index
from memscan.stages.runner import Runner
from memscan.storage.location import Location
from support.audits import QUICK, tables

STAGES = "read_reference embed_reference fit describe_reference group_reference scan_release controls"


def assert_same_tables(folder, expected):
    for table, other in zip(tables(folder), tables(expected), strict=True):
        assert_frame_equal(table, other)


def test_a_kill_in_each_stage_then_a_rerun_gives_the_same_tables(report, reference, release, tmp_path):
    out = tmp_path / "out"
    code = f"import memscan; memscan.scan({str(reference)!r}, {str(release)!r}, {str(out)!r}, **{QUICK})"
    environment = os.environ | {"RAY_ADDRESS": ray.get_runtime_context().gcs_address}
    for stage in STAGES.split():
        with subprocess.Popen([sys.executable, "-c", code], env=environment) as scan:
            while not any(out.glob(f".work/*/{stage}/*.started")):
                assert scan.poll() is None
                time.sleep(0.02)
            scan.kill()
        assert not (out / "summary.json").exists()
        assert (out / ".work").stat().st_mode & 0o777 == 0o700
    (out / "images.parquet").write_bytes(b"as a kill in the report stage leaves it")
    timings = memscan.scan(reference, release, out, **QUICK).timings
    assert "read_reference" not in timings
    assert_same_tables(out, report)


def test_a_lost_store_ends_the_scan_and_its_work_is_not_reused_for_other_files(index, release, tmp_path, monkeypatch):
    def lose_the_store(*arguments, real=release_stage.measure_controls):
        shutil.rmtree(copy)
        return real(*arguments)

    copy, out = shutil.copytree(release, tmp_path / "release"), tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(MemscanError, match=str(copy)):
        patch.setattr(release_stage, "measure_controls", lose_the_store)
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


def test_a_job_that_kills_its_worker_is_retried_in_isolation_and_finished_jobs_are_kept(private_ray, tmp_path):
    def fragile(job, isolated):
        if job == 1 and not isolated:
            os._exit(1)
        return f"{job} {isolated}".encode()

    runner = Runner(Location.of(tmp_path), Progress())
    for task in (fragile, lambda *_: b"done again"):
        results = runner.run("stage", task, range(3), decodes=True)
        assert [result.read_bytes() for result in results] == [b"0 False", b"1 True", b"2 False"]


def test_a_job_that_always_kills_its_worker_fails_and_does_not_hang(private_ray, tmp_path):
    with pytest.raises(MemscanError, match="workers died"):
        Runner(Location.of(tmp_path), Progress()).run("stage", lambda _: os._exit(1), [0])


@pytest.mark.parametrize(("ids", "cause"), [(["a", "a", "b"], "twice"), (["a"], "1 of 2 files")])
def test_rows_that_do_not_reconcile_stop_the_report(ids, cause):
    side = Side("synthetic", 2, [])
    side.add(pl.DataFrame({"id": ids, "file": ids, "entry": ids, "status": "scored", "changed": False}), pl.lit(False))
    with pytest.raises(MemscanError, match=cause):
        side.reconcile()


def test_a_reference_too_large_for_the_clusters_memory_is_refused_and_does_not_wait(private_ray):
    layout = Layout(Location.of("/unread"), 1, {"part": 10**8})
    with pytest.raises(InputError, match="11,500"), sharded_index(layout, EmbedderPool([], "cpu"), Settings()):
        pass


def test_a_cluster_that_loses_a_node_gives_the_tables_of_one_node(report, reference, release, tmp_path):
    script = Path(__file__).with_name("several_nodes.py")
    run = subprocess.run([sys.executable, script, reference, release, tmp_path], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    assert_same_tables(tmp_path / "report", report)
    assert "lost a node with a shard" in run.stdout
    assert "can't see" in run.stdout and "a GPU was asked for, but torch can't use one" in run.stdout

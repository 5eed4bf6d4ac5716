"""Jobs submitted to a Ray cluster that scales from no workers, with their data on a real S3 server.

Scans are slow, so the schedule's first run is a fixture, and later runs start from copies of what it wrote.
"""

import io
import json
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
import polars as pl
import pytest
import yaml
from ray.dashboard.consts import DEFAULT_JOB_START_TIMEOUT_SECONDS

import memscan
from memscan.core.errors import InputError, MemscanError
from memscan.demo.phantoms import draw_phantom
from memscan.release.folder import UNFINISHED_FILE
from memscan.report.load import open_report
from memscan.schedule import plan, run_schedule
from memscan.storage.location import Location
from memscan.storage.lock import exclusive
from memscan.stores import open_store
from support.audits import QUICK, assert_same_tables
from support.cluster import PRETENDING
from support.s3 import make_bucket

ROOT = Path(__file__).parents[2]
REFERENCES, FRESH = 40, 6
COPIES = {"copy0.png": "patient03.png", "copy1.png": "patient17.png"}


@dataclass
class Deployment:
    inputs: Location
    outputs: Location
    folder: Path  # a job's working directory

    @property
    def config(self):
        """The settings file, written anew."""
        places = {name: self.inputs / name for name in ("releases", "index")}
        places |= {name: self.outputs / name for name in ("reports", "evidence")}
        lines = [f'{name} = "{place}"' for name, place in places.items()]
        lines += ["[scan]", "canaries = 20", 'device = "cpu"', "shards = 1", f'work = "{self.outputs / "work"}"']
        (self.folder / "settings.toml").write_text("\n".join(lines))
        return self.folder / "settings.toml"

    def submit(self, head, webhook, **more):
        environment = json.dumps({"env_vars": {"MEMSCAN_WEBHOOK_URL": webhook.url}})
        options = ("--working-dir", self.config.parent, "--runtime-env-json", environment)
        return head.submit(*options, "--", "memscan", "schedule", "--config", "settings.toml", **more)

    def report(self, release):
        return next(report for name, report, _ in plan(self.config) if name == release)

    def history(self):
        return pl.read_parquet(io.BytesIO((self.outputs / "reports/history.parquet").read_bytes()))

    def current(self):
        return {row["release"]: row for row in self.history().filter("current").to_dicts()}


def files(place):
    """Each file's size and ETag."""
    return {listed.file: listed[1:3] for listed in open_store(place).files()} if place.exists() else {}


def measuring(work):
    """Whether a scan has reached its main stage."""
    return any("/measure/" in name for name in files(work))


def copy(source, target):
    for name in files(source):
        (target / name).write_bytes((source / name).read_bytes())


@pytest.fixture(scope="module")
def inputs(s3_server):
    inputs = Location.of(make_bucket())
    rng = np.random.default_rng(0)
    phantoms = ((255 * draw_phantom(rng)).astype(np.uint8) for _ in range(REFERENCES + FRESH))
    images = [cv2.imencode(".png", phantom)[1].tobytes() for phantom in phantoms]
    reference = {f"patient{number:02}.png": image for number, image in enumerate(images[:REFERENCES])}
    fresh = {f"fresh{number}.png": image for number, image in enumerate(images[REFERENCES:])}
    leaky = fresh | {name: reference[source] for name, source in COPIES.items()}
    folders = {
        "reference": reference,
        "releases/broken": fresh | {"_SUCCESS": b""},
        "releases/clean": fresh | {"_SUCCESS": b""},
        "releases/leaky": leaky | {"_SUCCESS": b""},
        "releases/uploading": leaky,
    }
    for folder, contents in folders.items():
        for name, content in contents.items():
            (inputs / folder / name).write_bytes(content)
    return inputs


@pytest.fixture(scope="module")
def index(private_ray, inputs):
    memscan.index(str(inputs / "reference"), str(inputs / "index"), **QUICK)
    return inputs / "index"


@pytest.fixture(scope="module")
def on_one_machine(inputs, index, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    memscan.scan(None, str(inputs / "releases/leaky"), folder, index=str(index), **QUICK)
    return folder


@pytest.fixture(scope="module")
def first_run(head, inputs, index, receiver, tmp_path_factory):
    """The release that comes first fails, since its report is damaged. A node is lost during the last."""
    deployment = Deployment(inputs, Location.of(make_bucket()), tmp_path_factory.mktemp("schedule"))
    (deployment.report("broken") / "summary.json").write_bytes(b"{")
    receiver.status, receiver.posts = 200, []
    head.remove_workers()
    last, work = deployment.report("leaky"), deployment.outputs / "work"
    losing = partial(head.lose_a_node, when=lambda: last.exists() and measuring(work))
    job = deployment.submit(head, receiver, meanwhile=losing)
    assert deployment.current().keys() == {"broken", "clean", "leaky"}, job.stdout
    return deployment, job, list(receiver.posts)


@pytest.fixture
def audited(first_run, tmp_path):
    """A deployment whose releases all have reports, with no history or evidence yet."""
    first = first_run[0]
    deployment = Deployment(Location.of(make_bucket()), Location.of(make_bucket()), tmp_path)
    for folder in ("index", "releases/clean", "releases/leaky"):
        copy(first.inputs / folder, deployment.inputs / folder)
    for release in ("clean", "leaky"):
        copy(first.report(release), deployment.report(release))
    return deployment


def audit(head, inputs, folder, out, settings, **more):
    """With memscan shipped by the runtime environment."""
    environment = yaml.safe_load((ROOT / "jobs/runtime-env.yaml").read_text())
    assert (ROOT / environment.pop("pip")).is_file()  # the nodes have these already
    (folder / "settings.toml").write_text(f"canaries = 20\n{settings}")
    return head.submit(
        *("--runtime-env-json", json.dumps(environment), "--working-dir", folder),
        *("--", *PRETENDING, "scan", "--config", "settings.toml", "--out", str(out)),
        *("--index", str(inputs / "index"), "--synthetic", str(inputs / "releases/leaky")),
        **more,
    )


def test_audit_waits_for_a_gpu_and_outlasts_a_lost_node(head, inputs, on_one_machine, tmp_path, s3_bucket):
    out = Location.of(s3_bucket) / "report"
    head.remove_workers()
    job = audit(head, inputs, tmp_path, out, "gpus = 2\nwait_minutes = 0.01")
    assert job.returncode != 0 and f"or raise wait_minutes (see {out}/failure.txt)" in job.stdout
    assert b"minutes for {need.name}" in (out / "failure.txt").read_bytes()

    losing = partial(head.lose_a_node, when=lambda: measuring(out) and len(head.shard_actors()) == 3)
    job = audit(head, inputs, tmp_path, out, "gpus = 1\nshards = 2", meanwhile=losing)
    assert job.returncode == 0, job.stdout
    assert job.seen == ["cpu", "cpu", "gpu"]  # the two shards, and the one actor that searches both on the GPU
    assert f"Joining the Ray cluster at {head.gcs}" in job.stdout and "to add 1 GPU(s)" in job.stdout
    assert_same_tables(out, on_one_machine)
    report = open_report(out)
    assert report.summary.verdict == "findings"
    assert dict(report.pairs().select("synthetic_id", "reference_id").collect().rows()) == COPIES
    assert not any(name.startswith((".", "failure")) for name in files(report.location))
    progress = [line for line in job.stdout.split("\n") if " done in " in line]
    assert progress and all(line.isprintable() for line in progress)


def test_schedule_waits_for_a_worker_and_outlasts_its_loss(first_run, on_one_machine):
    deployment, job, _ = first_run
    assert "to add a worker with a CPU" in job.stdout and job.seen == ["cpu"]
    assert_same_tables(deployment.report("leaky"), on_one_machine)


def test_schedule_audits_each_marked_release(first_run):
    deployment, job, _ = first_run
    clean, leaky = (deployment.current()[name] for name in ("clean", "leaky"))
    assert (leaky["verdict"], leaky["exact_duplicate"], leaky["images_scored"]) == ("findings", 2, FRESH + 2)
    report = open_report(leaky["report"])
    assert dict(report.pairs().select("synthetic_id", "reference_id").collect().rows()) == COPIES
    assert report.images().filter(synthetic_id="_SUCCESS").collect()["status"].to_list() == ["skipped"]
    assert clean["verdict"] == open_report(clean["report"]).summary.verdict != "findings"
    assert "unscored_synthetic" not in clean["gaps"]
    assert "'uploading': not audited" in job.stdout and "'leaky': auditing" in job.stdout


def test_pixels_are_left_only_in_the_evidence_of_findings(first_run):
    deployment = first_run[0]
    site = Location.of(deployment.current()["leaky"]["evidence"])
    assert (deployment.outputs / "evidence").names() == [site.name] and "index.html" in files(site)
    assert {Path(name).suffix for name in files(deployment.outputs / "reports")} == {".parquet", ".json", ".html"}
    assert files(deployment.outputs / "work") == {}


def test_failing_release_fails_the_job_after_the_others(first_run):
    deployment, job, _ = first_run
    broken = deployment.current()["broken"]
    assert (broken["status"], broken["verdict"]) == ("failed", None) and "damaged" in broken["error"]
    assert job.returncode != 0 and "1 of 3 releases failed" in job.stdout


def test_webhook_gets_each_outcome_and_no_id(first_run):
    _, job, posts = first_run
    assert [(post["release"], post["failed"]) for post in posts] == [
        ("broken", True),
        ("clean", False),
        ("leaky", False),
    ]
    assert (posts[2]["verdict"], posts[2]["exact_duplicate"], posts[2]["subjects_exposed"]) == ("findings", 2, 2)
    assert ".png" not in json.dumps(posts) and "secret-path" not in job.stdout


def test_second_run_does_nothing_twice(first_run, head, webhook):
    deployment = first_run[0]
    before = files(deployment.outputs)
    job = deployment.submit(head, webhook)
    assert "1 of 3 releases failed" in job.stdout and "auditing" not in job.stdout
    assert files(deployment.outputs) == before and webhook.posts == []


def test_runtime_environment_carries_the_package_and_a_path_of_one_node_is_refused(head, first_run):
    modules = yaml.safe_load((ROOT / "jobs/runtime-env.yaml").read_text())["py_modules"]
    script = (
        "import importlib.metadata, memscan; found = importlib.metadata.distribution('memscan');"
        "print('SEEN', found.version, memscan.__file__, found.locate_file(''));"
        "from memscan.stages.cluster import Location, check_visible, ray;"
        "ray.init(); check_visible([Location.of('/only on another machine')])"
    )
    job = head.submit("--runtime-env-json", json.dumps({"py_modules": modules}), "--", "python", "-c", script)
    _, seen, *paths = next(line for line in job.stdout.splitlines() if line.startswith("SEEN")).split()
    assert seen == version("memscan") and "a node of the cluster can't see" in job.stdout
    assert [path.startswith(head.environment["RAY_TMPDIR"]) for path in paths] == [True, True]


def test_a_cluster_left_by_ray_start_is_named_when_its_token_differs(head, inputs, tmp_path):
    command = [sys.executable, "-m", "memscan", "index", "--reference", str(inputs / "reference"), "--out", tmp_path]
    done = subprocess.run(command, env=head.environment | {"RAY_AUTH_TOKEN": "other"}, capture_output=True, text=True)
    joining, refusal = done.stderr.splitlines()
    assert done.returncode == 2 and "needs its own token" in refusal
    assert all(part in joining and part in refusal for part in (head.gcs, "`ray start`", "RAY_ADDRESS=local"))


def test_pip_gives_up_before_ray_gives_up_on_the_job():
    limit = yaml.safe_load((ROOT / "jobs/runtime-env.yaml").read_text())["config"]["setup_timeout_seconds"]
    assert 0.9 * DEFAULT_JOB_START_TIMEOUT_SECONDS < limit < DEFAULT_JOB_START_TIMEOUT_SECONDS


def test_findings_alone_do_not_fail_a_run_and_a_lost_history_is_rebuilt(audited, webhook):
    assert [finished for _, _, finished in plan(audited.config)] == [True, True]
    assert files(audited.outputs / "evidence") == {}
    rows = run_schedule(audited.config)
    assert [(row.release, row.verdict == "findings") for row in rows] == [("clean", False), ("leaky", True)]
    assert audited.history().height == len(webhook.posts) == 2

    Location.of(rows[1].evidence).remove()  # after sign-off
    run_schedule(audited.config)
    assert files(audited.outputs / "evidence") == {}


def test_changed_release_or_settings_lose_the_old_verdict(audited, webhook):
    (audited.inputs / "releases/leaky").remove()
    run_schedule(audited.config)
    stricter = audited.folder / "stricter.toml"
    stricter.write_text(audited.config.read_text() + "\nfalse_flag_rate = 0.01")
    assert [finished for _, _, finished in plan(stricter)] == [False]

    added = audited.inputs / "releases/clean/late.png"
    added.write_bytes((audited.inputs / "releases/clean/fresh0.png").read_bytes())
    occupied = audited.report("clean") / "mine.txt"
    occupied.write_bytes(b"stops the scan before it starts")
    with pytest.raises(MemscanError, match="1 of 1 release failed"):
        run_schedule(audited.config)
    assert audited.history().select("status", "current").rows() == [("audited", False), ("failed", True)]
    assert occupied.exists()

    added.remove()
    run_schedule(audited.config)
    assert audited.history().select("status", "current").rows() == [("audited", True)]
    assert [post["status"] for post in webhook.posts] == ["audited", "failed", "audited"]


def test_missed_post_fails_the_run_and_is_sent_by_the_next(audited, webhook):
    (audited.inputs / "releases/leaky").remove()
    webhook.status = 503
    with pytest.raises(MemscanError, match="status 503"):
        run_schedule(audited.config)
    webhook.status = 200
    for _ in range(2):
        run_schedule(audited.config)
    assert [post["release"] for post in webhook.posts] == ["clean"]


def test_evidence_that_fails_keeps_the_verdict_and_is_tried_again(audited, webhook):
    (audited.inputs / "releases/clean").remove()
    site = audited.outputs / "evidence" / audited.report("leaky").name
    (site / "other.txt").write_bytes(b"not memscan's")
    for _ in range(2):
        with pytest.raises(MemscanError, match="not empty"):
            run_schedule(audited.config)
    assert [(post["verdict"], post["failed"]) for post in webhook.posts] == [("findings", False), ("findings", True)]

    (site / UNFINISHED_FILE).write_bytes(b"")  # as a killed run leaves it
    (row,) = run_schedule(audited.config)
    assert (row.evidence, row.error, len(webhook.posts)) == (str(site), None, 2) and "index.html" in files(site)


def test_two_runs_do_not_overlap(audited):
    with exclusive(audited.outputs / "reports", 4), pytest.raises(InputError, match="another memscan run"):
        run_schedule(audited.config)

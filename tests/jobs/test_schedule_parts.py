"""The parts of the scheduled job that need no scan."""

import tomllib
from pathlib import Path

import duckdb
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memscan.core.errors import InputError, MemscanError
from memscan.core.settings import Settings, load_settings
from memscan.schedule import ScheduleSettings
from memscan.schedule.history import HISTORY_FILE, SCHEMA, History, Row, Status
from memscan.schedule.releases import find_releases
from memscan.schedule.webhook import Webhook
from memscan.storage.location import Location
from memscan.training.settings import TrainSettings
from support.s3 import free_ports

JOBS = Path(__file__).parents[2] / "jobs"
PLACES = {name: f"s3://bucket/{name}" for name in ("releases", "index", "reports", "evidence")}
FAILED = Row(release="v1", status=Status.FAILED, error="the pattern misses patient-0042.png")


@pytest.mark.parametrize(
    ("job", "kind"),
    [("audit", Settings), ("index", Settings), ("train", TrainSettings), ("schedule", ScheduleSettings)],
)
def test_example_settings_load(job, kind):
    file = JOBS / job / "settings.toml"
    assert load_settings(kind, file).model_dump(exclude_unset=True) == tomllib.loads(file.read_text())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"evidence": "s3://bucket/reports/sites"}, "'reports' and 'evidence' overlap"),
        ({"reports": "s3://bucket/releases/reports"}, "'releases' and 'reports' overlap"),
        ({"scan": {"work": "s3://bucket/reports/work"}}, "'reports' and 'scan.work' overlap"),
        ({"scan": {"canarys": 20}}, "unknown setting 'scan.canarys'"),
        ({"index": None}, "setting 'index'"),
    ],
)
def test_wrong_settings_are_named(change, cause):
    with pytest.raises(InputError, match=cause):
        load_settings(ScheduleSettings, **PLACES | change)


def test_only_folders_with_a_marker_are_releases(tmp_path):
    for file in ("v2/_SUCCESS", "v1/_SUCCESS", "uploading/a.png", "nested/v3/_SUCCESS", "notes.txt"):
        (Location.of(tmp_path) / file).write_bytes(b"")
    assert [release.name for release in find_releases(str(tmp_path))] == ["v1", "v2"]
    with pytest.raises(InputError, match="not a folder of releases"):
        find_releases(str(tmp_path / "typo"))


def test_history_has_a_column_for_each_field():
    assert list(SCHEMA) == list(Row.model_fields)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(Status), st.sampled_from("xy")), min_size=1, max_size=8)
)
def test_history_keeps_each_report_and_marks_the_latest_row(tmp_path_factory, events):
    reports = Location.of(tmp_path_factory.mktemp("reports"))
    for release, status, fingerprint in events:
        History(reports).record(Row(release=release, status=status, fingerprint=fingerprint))
    table = duckdb.read_parquet(str(reports / HISTORY_FILE)).select("release, status, fingerprint, current").fetchall()
    latest = {event[0]: event for event in events}.values()
    audits = {event for event in events if event[1] == Status.AUDITED}
    assert sorted(table) == sorted((*event, event in latest) for event in audits | set(latest))


def test_damaged_or_newer_history_is_refused(tmp_path):
    History(Location.of(tmp_path)).record(FAILED)
    file = tmp_path / HISTORY_FILE
    pl.read_parquet(file.read_bytes()).with_columns(format_version=2).write_parquet(file)
    with pytest.raises(InputError, match="newer memscan"):
        History(Location.of(tmp_path))
    file.write_bytes(b"something else")
    with pytest.raises(InputError, match="damaged"):
        History(Location.of(tmp_path))


def test_post_leaves_out_the_error_and_keeps_a_name_as_text(webhook):
    Webhook(webhook.url + "\n").post(FAILED.model_copy(update={"release": "<!channel>"}))
    (post,) = webhook.posts
    assert (post["release"], post["status"], post["verdict"], post["failed"]) == ("<!channel>", "failed", None, True)
    assert "<" not in post["text"] and "patient" not in str(post)


@pytest.mark.parametrize("status", [302, 403, 500])
def test_only_a_2xx_answer_is_a_delivery(webhook, status):
    webhook.status = status
    with pytest.raises(MemscanError, match=f"^the webhook answered with status {status}$"):
        Webhook(webhook.url).post(FAILED)


def test_webhook_that_is_down_is_not_quoted(webhook):
    with pytest.raises(MemscanError, match=r"^can't reach the webhook \(ConnectionRefusedError\)$"):
        Webhook(f"http://127.0.0.1:{free_ports(1)[0]}/secret").post(FAILED)


@pytest.mark.parametrize(
    "url", ["127.0.0.1/secret", "file:///secret", "http://me:secret@127.0.0.1/", "http://a/secret b"]
)
def test_wrong_url_is_refused_and_not_quoted(url):
    with pytest.raises(InputError) as caught:
        Webhook(url)
    assert "secret" not in str(caught.value)

"""format_1.zip holds an index and a report that memscan 0.1.0 wrote, and their release of four phantoms.

The release is a copy of p00, a blurred copy of p01, an image of the holdout and a stranger. The index is without its
backbone, which the test puts back, and without its fitted heads and descriptors, which format 2 makes anew.
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import memscan
from memscan.embedding.weights import find_weights
from memscan.release import check, export
from memscan.report.load import open_report
from memscan.settings import Settings
from memscan.storage.location import Location
from support.audits import QUICK, gaps, sources
from support.reports import write_decisions


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"), tmp_path)
    file = tmp_path / "report/sources.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"synthetic": str(tmp_path / "release")}))
    return tmp_path


def test_a_report_opens_whole_and_goes_through_export_and_the_gate(stored):
    report = open_report(stored / "report")
    assert (report.summary.format_version, report.summary.membership) == (1, None)
    for name in ("pairs", "images", "references"):
        written, opened = pl.read_parquet(stored / f"report/{name}.parquet"), getattr(report, name)().collect()
        assert opened.select(written.columns).equals(written)
    assert report.images().collect()["nearest_id"].is_null().all()
    decisions = write_decisions(stored / "decisions.csv", stored / "report", gaps=["holdout_overlap"])
    export(stored / "report", stored / "exported", decisions=decisions)
    shipped = {path.name for path in (stored / "exported").glob("*.png")}
    assert shipped == {f"s{n:02}.png" for n in range(4)} - set(sources(stored / "report")) and "s00.png" not in shipped
    assert not check(stored / "report").passed


def test_an_index_is_described_anew_from_its_pixels_and_left_as_it_is(private_ray, stored):
    find_weights(Settings().backbone).copy_to(Location.of(stored / "index/model"))
    before = {path: path.read_bytes() for path in (stored / "index").rglob("*") if path.is_file()}
    summary = memscan.scan(None, stored / "release", stored / "new", index=stored / "index", **QUICK)
    assert sources(stored / "new") == {"s00.png": {"p00.png"}, "s01.png": {"p01.png"}}
    assert gaps(summary)["holdout_overlap"] == 1 and summary.counts.reference.images == 21
    assert before == {path: path.read_bytes() for path in (stored / "index").rglob("*") if path.is_file()}

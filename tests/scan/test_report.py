import json
import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import memscan
from memscan.core import schemas
from memscan.core.errors import InputError
from memscan.core.settings import Settings
from memscan.core.summary import Summary
from memscan.evaluation import evaluate
from memscan.report.load import open_report
from support.audits import QUICK, images, sources, tables
from support.files import tar, write

DOCS = Path(__file__).parents[2] / "docs"


def test_each_leak_gets_its_category_and_its_source(report):
    for name, row in images(report).items():
        kind, number = re.fullmatch(r"(\D+)(\d+).png", name).groups()
        assert row["category"].startswith(kind), name
        assert row["reference_id"] == (None if kind == "unrelated" else f"p{number}.png")
    assert all(len(paired) == 1 for paired in sources(report).values())


def test_the_summary_counts_people_and_canaries_stay_out_of_the_findings(report):
    summary = open_report(report).summary
    assert (summary.verdict, summary.gaps) == ("findings", [])
    assert (summary.counts.subjects, summary.counts.subjects_exposed) == (48, 6)
    assert (summary.counts.pairs_flagged, summary.counts.copies_per_subject) == (18, {3: 6})
    assert summary.false_flags.expected == pytest.approx(0.042) and summary.false_flags.significant
    assert summary.false_flags.extrapolated and summary.false_flags.lowest_supported_rate == 3 / 48
    exact, near, partial = summary.sensitivity.values()
    assert (exact.found, exact.planted, near.planted, partial.planted) == (20, 20, 20, 40)
    assert partial.by_region_side["0.35"].found == 10 > partial.by_region_side["0.15"].found
    assert near.by_strength["0.8"].found == 4 and near.found_down_to <= 0.6 and summary.membership is None
    copies = pl.read_parquet(report / "references.parquet").select(*schemas.FLAGGED).to_numpy()
    assert (copies == (np.arange(48) < 6)[:, None]).all()


def test_every_image_has_a_nearest_id_and_the_score_alone_tells_the_flags(report):
    table, threshold = pl.read_parquet(report / "images.parquet"), open_report(report).summary.thresholds.score
    assert table["nearest_id"].null_count() == 0
    assert ((table["score"] >= threshold) == (table["category"] != "unrelated")).all()
    exposure = pl.read_parquet(report / "references.parquet")["exposure"]
    assert exposure[:6].min() > threshold > exposure[6:].max() > 0


def test_the_folder_holds_only_the_report_and_its_tables_open_everywhere(report):
    assert {path.name for path in report.iterdir()} == set(schemas.FILES)
    for name, rows in {"pairs": 18, "images": 42, "references": 48}.items():
        file = report / f"{name}.parquet"
        assert len(pl.read_parquet(file)) == len(pd.read_parquet(file)) == len(duckdb.read_parquet(str(file))) == rows


def test_what_may_be_passed_around_names_no_file(report, reference):
    for name in ("summary.json", "report.html"):
        assert not re.search(rf"\.png|{reference.name}\b/|{reference.parent}", (report / name).read_text())


def test_the_docs_name_every_column_field_and_setting():
    names = {
        "report.md": [*schemas.PAIRS, *schemas.IMAGES, *schemas.REFERENCES, *Summary.model_fields],
        "settings.md": [name for name in Settings.model_fields if name != "thresholds"],
    }
    for page, wanted in names.items():
        assert [name for name in wanted if f"`{name}`" not in (DOCS / page).read_text()] == []


def test_a_rerun_returns_the_finished_report_but_never_for_other_input(report, reference, release, tmp_path):
    written = (report / "summary.json").read_bytes()
    assert memscan.scan(reference, release, report, **QUICK) == open_report(report).summary
    with pytest.raises(InputError, match="other images or settings"):
        memscan.scan(reference, release, report, seed=1, **QUICK)
    assert (report / "summary.json").read_bytes() == written


def test_a_stored_index_stands_in_for_the_reference(report, index, release, tmp_path):
    memscan.scan(synthetic=release, out=tmp_path, index=index, **QUICK)
    for table, expected in zip(tables(tmp_path), tables(report), strict=True):
        assert_frame_equal(table, expected)
    assert index.stat().st_mode & 0o777 == 0o700
    assert json.loads((index / "index.json").read_text())["format_version"] == 2


def test_order_shards_batches_and_store_change_no_category(report, reference, release_files, s3_bucket):
    """Everything is on S3 this time, in tar shards, in another order and under other names."""
    rng = np.random.default_rng(0)
    stores = {"reference": {path.name: path.read_bytes() for path in reference.iterdir()}, "release": release_files}
    for store, files in stores.items():
        shards = enumerate(np.array_split(rng.permutation(sorted(files)), 3))
        write(f"{s3_bucket}/{store}", {f"{n}.tar": tar({name: files[name] for name in names}) for n, names in shards})
    places = (f"{s3_bucket}/{name}" for name in (*stores, "report"))
    assert memscan.scan(*places, shards=3, batch_size=5, **QUICK).search.shards == 3
    for name, row in images(f"{s3_bucket}/report").items():
        plain = images(report)[name.split("/")[1]]
        assert (row["category"], row["sha256"]) == (plain["category"], plain["sha256"])
        assert (row["reference_id"] or "").endswith(plain["reference_id"] or "")


def test_evaluate_reads_a_real_report(report, tmp_path):
    """The labels are what was planted, but for one exact copy that is called unrelated."""
    kinds = {"exact": "exact_duplicate", "near": "near_duplicate", "partial": "partial_copy"}
    labels = [(f"{kind}{n:02}.png", f"p{n:02}.png", category) for kind, category in kinds.items() for n in range(6)]
    labels = [("exact00.png", None, "unrelated"), *labels[1:]]
    labels += [(f"unrelated{n:02}.png", None, "unrelated") for n in range(24)]
    pl.DataFrame(labels, ["synthetic_id", "reference_id", "category"], orient="row").write_csv(tmp_path / "labels.csv")
    assert evaluate(report, tmp_path / "labels.csv").macro_f1 == pytest.approx((10 / 11 + 1 + 1 + 48 / 49) / 4)

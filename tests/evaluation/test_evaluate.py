import json

import polars as pl
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from memscan.commands.evaluate import evaluate as command
from memscan.core.errors import InputError
from memscan.evaluation import Evaluation, evaluate
from support.reports import write_report

HEADER = "synthetic_id,reference_id,category"
RIGHT = ["007,r1,exact_duplicate", "near,r2,near_duplicate", "part,r1,partial_copy", "new,,unrelated"]
PAIRS = [
    dict(zip(("synthetic_id", "reference_id", "category", "score", "embedding_similarity"), row, strict=True))
    for row in [
        ("007", "r1", "exact_duplicate", 40, 0.95),
        ("007", "r2", "near_duplicate", 8, 0.75),
        ("near", "r2", "near_duplicate", 10, 0.8),
        ("part", "r1", "partial_copy", 6, 0.3),
    ]
]


def make_report(out, pairs=PAIRS):
    images = [
        {"synthetic_id": "new", "score": 1.0, "embedding_similarity": 0.4},
        {"synthetic_id": "007", "matches_cut": True},
        {"synthetic_id": "part"},
        {"synthetic_id": "broken", "status": "unreadable"},
    ]
    references = [{"reference_id": "r1"}, {"reference_id": "r3"}, {"reference_id": "lost", "status": "unreadable"}]
    return write_report(out, pairs=pairs, images=images, references=references)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return make_report(tmp_path_factory.mktemp("report"))


@pytest.fixture
def labels(tmp_path):
    def write(*rows, header=HEADER):
        (tmp_path / "labels.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
        return tmp_path / "labels.csv"

    return write


def run(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_a_report_that_agrees_scores_one(report, labels):
    result = evaluate(report, labels(*RIGHT, "007,r2,near_duplicate"))
    assert (result.rows, result.macro_f1, result.accuracy, result.mcnemar) == (5, 1, 1, None)
    score, cosine = result.score.thresholds, result.embedding_similarity.thresholds
    assert (score.alpha, score.beta, score.macro_f1) == pytest.approx((4.5, 25, 1), abs=0.1)
    assert (cosine.alpha, cosine.beta, cosine.macro_f1) == pytest.approx((0.58, 0.875, 1), abs=0.011)
    assert cosine.noise[0].mean == 1 > cosine.noise[-1].mean
    assert (result.score.tpr_at_5_fpr, result.embedding_similarity.tpr_at_5_fpr) == (1, 0.75)


@pytest.mark.parametrize(
    ("row", "said", "measured", "cut"),
    [
        ("007,r2,exact_duplicate", "near_duplicate", 1, 0),  # the pair speaks, not the image
        ("near,r1,near_duplicate", "unrelated", 0, 0),  # flagged, but against another reference
        ("near,r1,unrelated", "unrelated", 0, 0),
        ("near,,unrelated", "near_duplicate", 1, 0),
        ("new,r1,exact_duplicate", "unrelated", 1, 0),
        ("007,r3,near_duplicate", "unrelated", 0, 1),
        ("broken,,unrelated", "unscored", 0, 0),
        ("broken,r1,exact_duplicate", "unscored", 0, 0),
        ("new,lost,unrelated", "unscored", 0, 0),
    ],
)
def test_what_a_row_is_judged_by(report, labels, row, said, measured, cut):
    result, label = evaluate(report, labels(row)), row.rpartition(",")[2]
    assert result.confusion[label][said] == 1
    assert (result.macro_f1, result.unscored) == (label == said, said == "unscored")
    assert (result.score.measured, result.possibly_cut) == (measured, cut)
    assert result.score.tpr_at_5_fpr is result.score.silhouette is result.score.thresholds is None


def test_no_threshold_gets_an_unscored_row_right(report, labels):
    result = evaluate(report, labels(*RIGHT, "broken,,unrelated"))
    assert result.score.thresholds.macro_f1 == pytest.approx((1 + 1 + 2 / 3) / 3)
    assert result.score.tpr_at_5_fpr == 0


def test_a_spreadsheets_file_and_parquet_read_alike(report, labels, tmp_path):
    expected = evaluate(report, labels(*RIGHT))
    pl.read_csv(labels(*RIGHT), infer_schema=False).write_parquet(tmp_path / "labels.parquet")
    assert evaluate(report, tmp_path / "labels.parquet") == expected
    rows = ["Exact Duplicate;007;r1;a, b", "near-duplicate; near ;r2;", ";;;", "PARTIAL;part;r1;", "Unrelated;new;;"]
    assert evaluate(report, labels(*rows, rows[0], header="\ufeffCategory;Synthetic ID;Reference ID;Note")) == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["7,r1,exact", "8,r1,exact"], r"row 3 \(and 1 more\): .* has no synthetic image '7'"),
        (["007,r9,exact"], "row 3: .* has no reference image 'r9'"),
        (["007,r1,{copy}"], "row 3: unknown category '{copy}'; use one of exact_duplicate"),
        (["007,r1,"], "row 3: category is empty"),
        ([",r1,exact"], "row 3: synthetic_id is empty"),
        (["007,,exact"], "row 3: .* needs a reference_id"),
        (["007,r1,exact", "007,r1,near"], "row 4: row 3 gives the same pair another category"),
        (["new,r1,exact"], "row 3: 'new' .* row 2 says that it copies nothing"),
    ],
)
def test_a_faulty_label_is_named_with_its_row(report, labels, rows, message):
    with pytest.raises(InputError, match=message):
        evaluate(report, labels("new,,unrelated", *rows))


def test_files_that_cannot_serve_are_refused(report, labels, tmp_path):
    with pytest.raises(InputError, match="no labelled rows"):
        evaluate(report, labels())
    with pytest.raises(InputError, match="reference_id"):
        evaluate(report, labels("new,unrelated", header="synthetic_id,category"))
    with pytest.raises(InputError, match=r"other has no synthetic image '007'"):
        evaluate(report, labels(*RIGHT), against=write_report(tmp_path / "other"))


def test_the_command_compares_two_reports_as_json_and_as_text(report, labels, tmp_path):
    file, other = labels(*RIGHT, "broken,,unrelated"), make_report(tmp_path / "other", PAIRS[1:3])
    printed = run(report, "--labels", file, "--against", other, "--json")
    assert Evaluation.model_validate_json(printed) == evaluate(report, file, against=other)
    test = json.loads(printed)["mcnemar"]
    assert (test["only_this_right"], test["only_other_right"], test["p_value"]) == (2, 0, 0.5)
    text = run(report, "--labels", file, "--against", other)
    assert "Macro F1 0.917" in text and "could not score an image: 1" in text and "p = 0.5" in text


@pytest.mark.parametrize("rows", [RIGHT, ["broken,,unrelated"]])
def test_plots_are_written_and_never_overwritten(report, labels, tmp_path, rows):
    run(report, "--labels", labels(*rows), "--plots", tmp_path / "plots")
    files = sorted((tmp_path / "plots").iterdir())
    assert [file.name for file in files] == ["confusion.png", "embedding_similarity.png", "score.png"]
    assert all(Image.open(file).convert("L").getextrema() == (0, 255) for file in files)
    with pytest.raises(InputError, match="exists already"):
        evaluate(report, labels(*rows), plots=tmp_path / "plots")

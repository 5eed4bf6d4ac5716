"""Each gap of the verdict, and what many people share."""

import cv2
import numpy as np
import polars as pl
import pytest

import memscan
from memscan.stages import scan as scan_stages
from support import disguises
from support.audits import QUICK, gaps, grey, images, phantoms, pngs, sources
from support.files import dicom, write


@pytest.fixture
def scan(private_ray, tmp_path):
    """Scans stores given as {name: bytes}, into tmp_path/report."""

    def run(synthetic, **options):
        stores = {
            name: write(tmp_path / name, options.pop(name)) for name in ("reference", "holdout") if name in options
        }
        return memscan.scan(
            synthetic=write(tmp_path / "release", synthetic), out=tmp_path / "report", **stores, **QUICK | options
        )

    return run


def test_strangers_are_no_findings_and_a_holdout_calibrates(scan, index):
    summary = scan(pngs("s", phantoms(4, 20)), index=index, holdout=pngs("h", phantoms(5, 24)))
    assert (summary.verdict, summary.gaps, summary.thresholds.source) == ("no_findings", [], "holdout")
    assert summary.false_flags.calibration_subjects == 24


def test_one_patients_series_is_no_holdout(scan, index):
    series = {f"{n}.dcm": dicom(grey(image), PatientID="P7") for n, image in enumerate(phantoms(5, 24))}
    assert scan(pngs("s", phantoms(4, 2)), index=index, holdout=series).thresholds.source == "reference"


def test_another_kind_of_image_is_a_mismatch_though_canaries_are_found(scan, index):
    rng = np.random.default_rng(0)
    summary = scan(pngs("s", [0.5 + 0.15 * disguises.waves(rng, (128, 128), 1.2) for _ in range(12)]), index=index)
    assert (summary.verdict, gaps(summary)) == ("inconclusive", {"mismatch": 12, "unscored_synthetic": 12})
    assert summary.sensitivity["exact_duplicate"].recall == 1


def test_a_shared_holdout_a_changed_file_and_no_partial_are_gaps(scan, index, people, tmp_path, monkeypatch):
    def change_then_scan(*arguments, real=scan_stages.measure):
        write(tmp_path / "release", pngs("s", phantoms(7, 1)))
        return real(*arguments)

    monkeypatch.setattr(scan_stages, "measure", change_then_scan)
    holdout = pngs("h", [*phantoms(5, 24), disguises.shift(np.random.default_rng(0), people[3])])
    summary = scan(pngs("s", phantoms(4, 6)), index=index, holdout=holdout, partial=False)
    assert (summary.verdict, summary.partial_tested) == ("inconclusive", False)
    assert gaps(summary) == {"holdout_overlap": 1, "changed_input": 1, "reduced_scan": 1}
    assert images(tmp_path / "report")["s00.png"]["changed"]
    assert pl.read_parquet(tmp_path / "report/references.parquet").filter("in_holdout")["reference_id"][0] == "p03.png"


def test_thresholds_that_miss_the_canaries_are_a_gap(scan, index):
    summary = scan(pngs("s", phantoms(4, 4)), index=index, thresholds={"agreement": 0.9999, "region_evidence": 1e5})
    assert (summary.verdict, list(gaps(summary))) == ("inconclusive", ["low_sensitivity"])
    assert summary.thresholds.fixed == ["agreement", "region_evidence"]


def test_three_references_still_find_a_copy_but_vouch_for_nothing(scan, people, tmp_path):
    copy = disguises.shift(np.random.default_rng(0), people[1])
    speck = np.dstack([np.pad(people[n][90:98, 70:78], 76) for n in range(3)])  # too empty to agree with anything
    reference = pngs("p", [*people[:2], speck]) | {"cut.png": b"\x89PNG"}
    summary = scan(pngs("s", [copy, speck, *phantoms(4, 8)]), reference=reference)
    assert sources(tmp_path / "report") == {"s00.png": {"p01.png"}, "s01.png": {"p02.png"}}
    assert gaps(summary).items() >= {("few_subjects", 3), ("unscored_reference", 1)}


def test_a_side_without_images_is_never_clean(scan):
    summary = scan(pngs("s", phantoms(4, 2)), reference={"notes.txt": b"No images were copied here."})
    assert summary.verdict == "inconclusive" and gaps(summary)["nothing_scored"] == 1


def as_scanned(rng, image):
    """With a scanner's field of view, a burned-in label and a side marker."""
    marked = cv2.circle(np.zeros(image.shape, np.uint8), (80, 96), 92, 40, -1)
    for text, place in (("PORTABLE AP", (8, 22)), ("L", (132, 176))):
        cv2.putText(marked, text, np.add(place, rng.integers(4, size=2)), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2)
    return np.maximum(image, marked / np.float32(255))


def test_shared_marks_flag_nothing_while_one_scan_under_fifty_names_is_paired_with_each(scan, people, tmp_path):
    rng = np.random.default_rng(0)
    marked = [as_scanned(rng, image) for image in people[:40]]
    reference = pngs("p", marked[1:]) | pngs("again", [disguises.smudge(rng, marked[0]) for _ in range(50)])
    strangers = [as_scanned(rng, image) for image in phantoms(6, 21)]
    leaks = [disguises.shift(rng, marked[0]), disguises.paste(rng, strangers.pop(), people[0], 0.35)]
    summary = scan(pngs("s", strangers) | pngs("leak", leaks), reference=reference)
    repeats = {name for name in reference if name.startswith("again")}
    assert sources(tmp_path / "report") == {"leak00.png": repeats, "leak01.png": repeats}
    assert summary.counts.matches_cut == 0

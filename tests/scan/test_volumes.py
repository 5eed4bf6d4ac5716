"""Volumes on both sides, from the scan to the gate. All cases share one scan."""

import json
import re

import nibabel
import numpy as np
import polars as pl
import pytest

import memscan
from memscan.core.schemas import POSE_COLUMNS
from memscan.release import check, export
from memscan.report.load import open_report
from memscan.review import review
from support import files
from support.audits import QUICK, sources
from support.reports import write_decisions
from support.volumes import head, series, tilted, turn

SHAPE = (36, 44, 26)
HEADS = [head(seed, SHAPE) for seed in range(5)]
TILT = turn(50)
COPIED = series([*HEADS[1].T[:20], *HEADS[4].T[20:]], "copied/", "1.2.3")  # its last slices are a stranger's


@pytest.fixture(scope="module")
def scanned(private_ray, tmp_path_factory):
    reference = {
        "0.nii": files.nifti(HEADS[0]),
        "1.nii": files.nifti(HEADS[1][::-1, ::-1], nibabel.affines.from_matvec(np.diag([-1.0, -1, 1]))),
        **series(HEADS[2].T, "2/", "1.2.4"),
    }
    release = {
        "tilted.nii": files.nifti(tilted(HEADS[0], TILT)),
        "sagittal.png": files.png((HEADS[0][17] // 4).astype(np.uint8)),
        "coronal.png": files.png((HEADS[2][:, 20].T // 4).astype(np.uint8)),
        "stranger.npy": files.npy(HEADS[3]),
        **COPIED,
    }
    root = tmp_path_factory.mktemp("volumes")
    memscan.scan(files.write(root / "real", reference), files.write(root / "release", release), root / "out", **QUICK)
    return root / "out"


def test_cuts_and_volumes_are_traced_and_a_stranger_is_not(scanned):
    def holder(image):
        return re.split("[#/]", image)[0]

    found = {(holder(name), holder(other)) for name, own in sources(scanned).items() for other in own}
    assert found == {("tilted.nii", "0.nii"), ("sagittal.png", "0.nii"), ("coronal.png", "2"), ("copied", "1.nii")}


def test_two_volumes_are_one_finding_with_a_pose(scanned):
    rows = {row["synthetic_volume"]: row for row in open_report(scanned).volumes().collect().to_dicts()}
    assert {name: row["reference_volume"] for name, row in rows.items()} == {
        "tilted.nii": "0.nii",
        "copied/00.dcm": "1.nii",
    }
    pose = np.reshape([rows["tilted.nii"][name] for name in POSE_COLUMNS], (3, 4))
    np.testing.assert_allclose(pose[:, :3], TILT, atol=0.06)
    assert (rows["tilted.nii"]["mirrored"], rows["tilted.nii"]["rotation_degrees"]) == (False, pytest.approx(50, abs=3))
    assert rows["copied/00.dcm"]["rotation_degrees"] > 175  # its pixels are in RAS, and its headers say LPS


def test_a_series_counts_as_one_person_and_one_budget(scanned):
    summary = open_report(scanned).summary
    counts = summary.counts
    assert (counts.subjects, counts.people, counts.people_exposed, counts.people_unnamed) == (3, 3, 3, 3)
    assert (counts.reference.files, counts.synthetic.files, summary.false_flags.seen) == (28, 30, 4)
    assert "exposing 3 people (counted by their images alone)" in (scanned / "report.html").read_text()


def test_a_series_stays_out_whole_until_its_one_finding_is_dismissed(scanned, tmp_path):
    images = pl.read_parquet(scanned / "images.parquet").filter(volume="copied/00.dcm")
    unflagged = images.filter(category="unrelated")["entry"][0]
    assert set(COPIED) <= set(check(scanned).flagged)
    alone = files.write(tmp_path / "alone", {"renamed.dcm": COPIED[unflagged]})
    assert check(scanned, alone).flagged == ["renamed.dcm"]

    gaps, one_slice = [gap.code for gap in open_report(scanned).summary.gaps], images.drop_nulls("reference_id")[:1]
    for name, findings, shipped in (("held", (), set()), ("dismissed", one_slice["synthetic_id"], set(COPIED))):
        export(scanned, tmp_path / name, write_decisions(tmp_path / "d.csv", scanned, findings, gaps))
        assert {f"copied/{file.name}" for file in (tmp_path / name).glob("copied/*")} == shipped


def test_a_reviewer_sees_one_finding_for_two_volumes_and_the_cuts_of_a_series(scanned, tmp_path):
    page = review(scanned, tmp_path / "site", layercam=False).page.read_bytes().decode()
    items = json.JSONDecoder().raw_decode(page, page.index('"items":') + len('"items": '))[0]
    copies = {item["name"]: item["findings"] for item in items if item["kind"] == "copy"}
    [tilt], [whole] = copies["tilted.nii"], copies["copied/00.dcm (a series of 26 files)"]
    assert re.search(r"line up once it is turned (4[789]|5[0-3])°", tilt["volume"]) and "1.nii" in whole["volume"]
    assert all(finding["pictures"]["aligned"] for own in copies.values() for finding in own)

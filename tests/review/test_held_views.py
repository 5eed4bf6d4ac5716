"""Identifiers, panels, rows of a batch and foreign files, from the page to the release and its record."""

import cv2
import numpy as np
from playwright.sync_api import expect

from memscan.release import export
from support.browser import browser, page  # noqa: F401
from support.files import dicom, npy, png, write
from support.pictures import batch, npz, sheet, texture
from support.reports import report_on
from support.review import answer, choose, download, open_site, press, shown_picture

# ruff: noqa: F811

REAL = texture(100)
REFERENCE = {"1.png": png(REAL), "2.dcm": dicom(texture(101), PatientID="MRN-7700123", PatientName="Keller^Maria")}


def open_audit(page, folder, files, **others):
    stores = write(folder / "real", REFERENCE), write(folder / "synthetic", files)
    report = report_on(folder / "report", *stores, **others)
    open_site(page, report, folder / "site")
    return report


def exported_from(page, report):
    """The names that ship. The page is then the sign-off record."""
    exported = export(report, report.parent / "release", download(page, report.parent / "decisions.csv"))
    page.goto(exported.sign_off.path.as_uri())
    return set(exported.location.names()) - {"memscan-manifest.json"}


def test_an_identifier_is_shown_in_its_place_and_decided_like_a_match(tmp_path, page):
    note = b"conditioned on mrn_7700123"
    files = {"a.txt": note, "b.txt": note, "c.dcm": dicom(REAL, StudyDescription="Keller, Maria")}
    report = open_audit(page, tmp_path, files, copies_of=REAL)
    expect(page.locator("#identifiers td")).to_have_text(["text", "mrn 7700123", "PatientID", "MRN-7700123", "2.dcm"])
    expect(page.locator("#notes")).to_contain_text("applies to both: b.txt")
    press(page, "d")
    answer(page, "QA", "A run's number")
    expect(page.locator("#identifiers")).to_contain_text("StudyDescription")
    press(page, "j")
    expect(page.locator("#notes")).to_contain_text("also holds an identifier")
    press(page, "d")
    answer(page, "A phantom")
    assert exported_from(page, report) == {"a.txt", "b.txt"}
    expect(page.locator(".decided")).to_contain_text("Identifier (PatientID) in text")
    assert "7700123" not in page.content()


def test_a_panel_is_outlined_in_its_sheet(tmp_path, page):
    panels = [*batch(6), REAL, *batch(5, 10)]
    open_audit(page, tmp_path, {"grid.png": png(sheet(panels, 4))}, copies_of=REAL)
    expect(page.locator("[role=option] .name")).to_have_text(["grid.png"])
    expect(page.locator("#notes")).to_contain_text("one panel of a sheet")
    expect(page.locator("#panel rect")).to_be_in_viewport()
    x, y, width, height = (int(page.get_attribute("#panel rect", name)) for name in ("x", "y", "width", "height"))
    whole = shown_picture(page, tmp_path / "site", "sheet")
    assert page.get_attribute("#panel", "viewBox") == f"0 0 {whole.shape[1]} {whole.shape[0]}"
    assert np.corrcoef(whole[y : y + height, x : x + width].ravel(), REAL.ravel())[0, 1] > 0.99


def test_each_row_of_a_batch_is_decided_alone(tmp_path, page):
    rows = np.stack([*batch(2), REAL, *batch(2, 10), REAL])
    report = open_audit(page, tmp_path, {"x.npz": npz(x=rows, y=np.arange(6))}, copies_of=REAL)
    choose(page, "x.npy, row 5")
    press(page, "d")
    answer(page, "QA", "A phantom")
    choose(page, "x.npy, row 3")
    press(page, "h")
    expect(page.locator("#progress")).to_have_text("2 flagged: 1 undecided, 0 confirmed, 1 dismissed. 1 withheld.")
    assert exported_from(page, report) == {"x.npz"}
    assert np.load(tmp_path / "release/x.npz")["y"].tolist() == [0, 1, 4, 5]
    expect(page.locator(".names li")).to_have_text([f"x.npz/{name}.npy, row {n}" for name in "xy" for n in (2, 3)])
    expect(page.locator(".box").first).to_contain_text("0 files were left out, and 4 rows of the others")
    expect(page.locator(".decided td:last-child")).to_have_text(["yes", "no"])


def test_a_group_of_foreign_files_is_sampled_and_accepted_in_one_step(tmp_path, page):
    masks = {f"mask-{n}.png": png(cv2.circle(np.zeros((64, 64), np.uint8), (n, 30), 12, 1, -1)) for n in range(10, 50)}
    files = masks | {"photo.npy": npy(np.dstack([texture(seed) for seed in range(3)]))}
    foreign = {name: {"foreign": True} for name in files}
    report = open_audit(page, tmp_path, files, images=foreign, gaps={"unscored_synthetic": len(files)})
    expect(page.locator("#sentence")).to_contain_text("40 images in 40 files")
    expect(page.locator("#samples img")).to_have_count(24)
    first = cv2.imread(str(tmp_path / "site" / page.locator("#samples img").first.get_attribute("src")))
    assert first.max() == 255  # a mask of zeros and ones would look black
    press(page, "a")
    answer(page, "QA", "Generated masks")
    expect(page.locator("#progress")).to_have_text("1 of 2 groups accepted.")
    assert exported_from(page, report) == masks.keys()
    expect(page.locator("tr", has_text="Foreign files: masks")).to_contain_text("Generated masks")
    expect(page.locator(".names li")).to_have_text(["photo.npy"])

"""From a report to a site, and through it to a release."""

import csv
import shutil
import stat

import numpy as np
import pytest
import typer
from playwright.sync_api import expect
from typer.testing import CliRunner

from memscan.commands.export import export as export_command
from memscan.commands.review import review as review_command
from memscan.core.errors import InputError
from memscan.release import check, export
from memscan.release.decisions import read_decisions
from memscan.review import review
from memscan.storage.location import Location
from support.browser import browser, page  # noqa: F401
from support.files import nifti, npy, png, write
from support.reports import report_on, write_report
from support.review import (
    FLAGGED,
    ODD_NAME,
    answer,
    audit,
    choose,
    download,
    held_back,
    open_site,
    press,
    sign_in,
    texture,
    written,  # noqa: F401
)

# ruff: noqa: F811

ODD_REASON = '=1+1, "so" </script><b>bold</b>; é'


def test_from_the_keyboard_to_a_checked_release(tmp_path, page, written):
    page.goto(written.url)
    expect(page.locator("#sentence")).to_contain_text("1 reference file could not be read")
    expect(page.locator("#files")).to_have_text("bad.png: a truncated, damaged or unusual png file")
    press(page, "d", "a")
    answer(page, "@QA", "A stray file")
    press(page, "c", "c", "d")
    expect(page.locator("#shipped-caption")).to_have_text(ODD_NAME)
    answer(page, " ")
    expect(page.locator("#ask")).to_be_visible()  # a dismissal needs a reason
    answer(page, ODD_REASON)
    page.reload()
    expect(page.locator("#progress")).to_have_text(
        "4 flagged: 1 undecided, 2 confirmed, 1 dismissed. 1 of 1 gap accepted."
    )
    press(page, "j", "j", "j")
    expect(page.locator("#decision")).to_contain_text(ODD_REASON)
    expect(page.locator("#title bdi")).to_have_text("<i>ann</i>")

    file = download(page, tmp_path / "decisions.csv")
    with file.open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.reader(stream))
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row)
    made = read_decisions(file).rows
    assert [one.decision for one in made] == ["accepted", "confirmed", "confirmed", "dismissed"]
    assert (made[-1].reason, made[-1].reviewer, made[-1].time[-1]) == (ODD_REASON, "@QA", "Z")

    with (tmp_path / "saved.csv").open("w", newline="") as stream:  # as a German spreadsheet saves it
        csv.writer(stream, delimiter=";").writerows(rows)
    exported = export(written.report, tmp_path / "release", tmp_path / "saved.csv")
    assert set(exported.location.names()) == {ODD_NAME, "fine.png", "s.tar", "memscan-manifest.json"}
    assert check(written.report, exported.location, file).passed
    assert held_back(written.report, file) == FLAGGED - {ODD_NAME}
    page.goto(exported.sign_off.path.as_uri())
    for text in (ODD_NAME, ODD_REASON, "@QA", exported.release_hash):
        expect(page.locator("body")).to_contain_text(text)


def test_a_group_decision_reaches_only_what_the_filters_show(page, written):
    page.goto(written.url)
    page.select_option("#category", "exact_duplicate")
    press(page, "Shift+D")
    expect(page.locator("#ask")).to_contain_text("This includes 2 exact duplicates")
    answer(page, "QA", "A phantom")
    expect(page.locator("#progress")).to_contain_text("2 undecided, 0 confirmed, 2 dismissed")
    expect(page.locator(".heading .soft")).to_have_text("1 to decide")  # the one that the filter hides
    page.select_option("#category", "")
    press(page, "x")
    page.reload()
    expect(page.locator("#progress")).to_contain_text("3 undecided, 0 confirmed, 1 dismissed")
    press(page, "j", "Shift+C")
    answer(page, "QA")
    expect(page.locator("#progress")).to_contain_text("1 undecided, 3 confirmed, 0 dismissed")
    press(page, "u")
    expect(page.locator("#progress")).to_contain_text("3 undecided, 0 confirmed, 1 dismissed")
    press(page, "Shift+X", "Enter")
    expect(page.locator("#progress")).to_contain_text("4 undecided")
    press(page, "/")
    page.keyboard.type("bob.png")  # letters typed into a field decide nothing
    expect(page.locator("#shown")).to_contain_text("1 of 7")
    page.select_option("#state", "confirmed")
    expect(page.locator("#empty")).to_be_visible()


def test_strength_is_told_in_words_and_sorts_and_filters(page, written):
    page.goto(written.url)
    page.select_option("#order", "weakest")
    names = page.locator("[role=option] .name")
    assert names.all_text_contents()[1:5] == [ODD_NAME, "bob.png", "s.tar/a.png", "mirror.png"]
    for strength, expected in (
        ("Weak", [ODD_NAME]),
        ("Moderate", ["bob.png"]),
        ("Strong", ["s.tar/a.png", "mirror.png"]),
    ):
        page.select_option("#strength", label=strength)
        expect(names).to_have_text(expected)
        expect(page.locator("#sentence b")).to_have_text(f"{strength}.")


def test_a_volume_is_one_unit_with_its_matches_by_person(tmp_path, page):
    volume = [texture(seed) for seed in range(4)]
    real = {"ann.npy": npy(volume[:3]), "bob.png": png(volume[3])}
    stores = write(tmp_path / "real", real), write(tmp_path / "synthetic", {"v.nii": nifti(np.dstack(volume))})
    pairs = [{"synthetic_id": f"v.nii#{n}", "reference_id": f"ann.npy#{n}", "subject": "ann"} for n in range(3)]
    pairs.insert(1, {"synthetic_id": "v.nii#3", "reference_id": "bob.png", "subject": "bob", "score": 3.5})
    report = report_on(tmp_path / "report", *stores, pairs)
    open_site(page, report, tmp_path / "site")
    sign_in(page, "QA")
    expect(page.locator("[role=option] .name")).to_have_text(["v.nii"])
    expect(page.locator("#people button")).to_have_text(["ann×3strong", "bob×1weak"])
    for key, reference in (("m", "ann.npy#1"), ("p", "bob.png"), ("Shift+M", "ann.npy#2")):
        press(page, key)
        expect(page.locator("#reference-caption")).to_have_text(reference)
    press(page, "c")
    expect(page.locator("#finished")).to_be_visible()

    press(page, "u", "d")
    answer(page, "A phantom")
    expect(page.locator("#reference-caption")).to_have_text("bob.png")
    expect(page.locator("#progress")).to_contain_text("1 undecided")
    assert held_back(report, download(page, tmp_path / "some.csv")) == {"v.nii"}
    press(page, "x", "d")
    page.check("#ask-everyone")
    page.fill("#ask-reason", "Phantoms")
    page.click("#ask-save")
    assert not held_back(report, download(page, tmp_path / "all.csv"))


def test_an_image_that_was_not_flagged_can_be_withheld(tmp_path, page, written):
    page.goto(written.url)
    press(page, "a")
    answer(page, "QA", "A stray file")
    page.select_option("#category", "spot")
    expect(page.locator("[role=option] .name")).to_have_text(["fine.png", "s.tar/b.png"])
    expect(page.locator("#shipped")).to_be_visible()
    press(page, "d", "h")
    expect(page.locator("#progress")).to_contain_text("1 withheld")
    file = download(page, tmp_path / "decisions.csv")
    assert set(export(written.report, tmp_path / "release", file).location.names()) == {
        "s.tar",
        "memscan-manifest.json",
    }
    export(
        written.report,
        tmp_path / "careless",
        write(tmp_path, {"x.csv": file.read_bytes().replace(b'"withheld"', b"")}) / "x.csv",
    )
    assert check(written.report, tmp_path / "careless", file).flagged == ["fine.png"]


def test_a_browser_that_cannot_store_says_so_and_still_downloads(tmp_path, page, written):
    page.goto(written.url)
    page.evaluate(
        """() => { for (let size = 2 ** 23, n = 0; size >= 1; n++)
            try { localStorage.setItem(n, "x".repeat(size)); } catch { size /= 2; } }"""
    )
    choose(page, "bob.png")
    press(page, "d")
    answer(page, "QA", "A phantom")
    expect(page.locator("#unsaved")).to_be_visible()
    assert len(read_decisions(download(page, tmp_path / "decisions.csv")).rows) == 1


def test_ten_thousand_copies_of_one_person_are_one_step_and_fit_the_browser_s_storage(tmp_path, page):
    """The files are missing, so that no time goes into pictures."""
    pairs = [{"synthetic_id": f"s.tar/{n}.png", "reference_id": "real.png"} for n in range(10_000)]
    images = [{"synthetic_id": pair["synthetic_id"], "file": "s.tar"} for pair in pairs]
    store = write(tmp_path / "store", {"other.txt": b""})
    report = write_report(tmp_path / "report", pairs=pairs, images=images, reference=store, synthetic=store)
    open_site(page, report, tmp_path / "site")
    page.evaluate("document.getElementById('list').scrollTop = 1e9")
    expect(page.locator(".row bdi").last).to_have_text("s.tar/9999.png")
    assert page.evaluate("document.querySelectorAll('*').length") < 600
    press(page, "Shift+D")
    answer(page, "A. Reviewer", "The same calibration phantom in every image, and not a patient")
    page.reload()
    expect(page.locator("#progress")).to_contain_text("10,000 dismissed")
    assert check(report, decisions=download(page, tmp_path / "decisions.csv")).passed


def test_the_commands_on_an_audit_with_nothing_to_show(tmp_path, page):
    stores = [write(tmp_path / name, {"a.png": png(texture(0) * 0)}) for name in ("real", "synthetic")]
    report, app = str(report_on(tmp_path / "report", *stores)), typer.Typer()
    app.command()(review_command), app.command()(export_command)
    assert "0 findings" in CliRunner().invoke(app, ["review", report, "--out", str(tmp_path / "site")]).output
    assert "Exported 1 file" in CliRunner().invoke(app, ["export", report, "--to", str(tmp_path / "release")]).output
    page.goto((tmp_path / "site/index.html").as_uri())
    press(page, *"jnmpcdahruxwb", "Shift+C", "Shift+X")
    expect(page.locator("#empty")).to_contain_text("nothing to decide")


def test_the_site_is_private_and_never_lands_on_other_files(tmp_path, written):
    assert stat.S_IMODE(written.folder.stat().st_mode) == 0o700
    assert "patient data" in (written.folder / "PATIENT-DATA.txt").read_text()
    with pytest.raises(InputError, match="not empty"):
        review(written.report, written.folder)
    with pytest.raises(InputError, match="overlaps the synthetic"):
        review(written.report, written.folder.parent / "synthetic/site")
    report = audit(tmp_path)
    shutil.rmtree(tmp_path / "reference")
    with pytest.raises(InputError, match="doesn't exist"):
        review(report, tmp_path / "site", layercam=False)
    assert not (tmp_path / "site").exists()


def test_the_site_may_go_to_s3(s3_bucket, written):
    review(written.report, f"{s3_bucket}/site", layercam=False)
    site = Location.of(f"{s3_bucket}/site")
    assert site.names() == Location.of(written.folder).names()
    assert len((site / "pictures").names()) == len(list((written.folder / "pictures").iterdir()))

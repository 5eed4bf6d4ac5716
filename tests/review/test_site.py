import csv
import shutil
import stat
from types import SimpleNamespace

import cv2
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
from support.files import npy, picture, png, tar, write
from support.reports import report_on, write_decisions, write_report

# ruff: noqa: F811

ODD_NAME = "=cmd|'<img src=x onerror=alert(1)>\"é.png"
ODD_REASON = '=1+1, "so" </script><b>bold</b>; é'


def texture(seed):
    return cv2.normalize(cv2.GaussianBlur(picture(seed, (96, 96)), (0, 0), 1.5), None, 0, 255, cv2.NORM_MINMAX)


def audit(folder, name="report"):
    """The site lists a gap, then ann's three findings, then bob's one."""
    ann, bob = texture(0), texture(1)
    patched = texture(5)
    patched[20:60, 20:60] = ann[20:60, 20:60]
    real = {
        "ann.png": png(ann),
        "bob.npy": npy(np.stack([texture(2), bob])),
        "eve.png": png(texture(3)),
        "bad": b"\0\1",
    }
    synthetic = {
        "mirror.png": png(ann[:, ::-1].copy()),
        "s.tar": tar({"a.png": png(ann // 2), "b.png": png(texture(4))}),
        ODD_NAME: png(patched),
        "bob.png": png(bob),
        "fine.png": png(texture(6)),
    }
    of_ann = {"reference_id": "ann.png", "subject": "<i>ann</i>", "nearest_unrelated_id": "eve.png"}
    pairs = [
        {"synthetic_id": "bob.png", "reference_id": "bob.npy#1", "subject": "bob", "category": "near_duplicate"},
        {"synthetic_id": ODD_NAME, "category": "partial_copy", "score": 3.5, **of_ann},
        {"synthetic_id": "s.tar/a.png", "score": 20, **of_ann},
        {"synthetic_id": "mirror.png", "score": 25, "mirrored": True, "align_xx": -1.0, "align_x0": 95.0, **of_ann},
    ]
    stores = write(folder / "reference", real), write(folder / "synthetic", synthetic)
    return report_on(folder / name, *stores, pairs, gaps={"unscored_reference": 1})


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    report = audit(folder)
    page = review(report, folder / "site").page.path
    return SimpleNamespace(report=report, folder=page.parent, url=page.as_uri())


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def answer(page, *texts):
    """Fill the dialog's fields, from the one that has the focus."""
    for number, text in enumerate(texts):
        press(page, *["Tab"] * bool(number))
        page.keyboard.insert_text(text)
    press(page, "Enter")


def download(page, file):
    with page.expect_download() as started:
        press(page, "s")
    started.value.save_as(file)
    return file


def shown_picture(page, folder, role):
    return cv2.imread(str(folder / page.get_attribute(f"#{role}", "src")), cv2.IMREAD_GRAYSCALE)


def test_from_the_keyboard_to_a_checked_release(tmp_path, page, written):
    page.goto(written.url)
    expect(page.locator("#gap")).to_contain_text("1 reference file could not be read")
    press(page, "d", "a")
    answer(page, "@QA", "A stray file")
    press(page, "c", "c", "d")
    expect(page.locator("#synthetic-id")).to_have_text(ODD_NAME)
    answer(page, " ")
    expect(page.locator("#ask")).to_be_visible()  # a dismissal needs a reason
    answer(page, ODD_REASON)
    page.reload()
    expect(page.locator("#progress")).to_have_text(
        "4 findings: 1 undecided, 2 confirmed, 1 dismissed. 1 of 1 gap accepted."
    )
    press(page, "j", "j", "j")
    expect(page.locator("#decision")).to_contain_text(ODD_REASON)
    expect(page.locator("#finding-subject")).to_have_text("<i>ann</i>")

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
    assert check(written.report, decisions=file).flagged == ["bob.png", "mirror.png", "s.tar/a.png"]
    page.goto(exported.sign_off.path.as_uri())
    for text in (ODD_NAME, ODD_REASON, "@QA", exported.release_hash):
        expect(page.locator("body")).to_contain_text(text)


def test_each_finding_shows_its_own_evidence(page, written):
    page.goto(written.url)
    expect(page.locator(".row bdi")).to_have_text(
        ["Gaps", "Real files not scored", "<i>ann</i>", "mirror.png", "s.tar/a.png", ODD_NAME, "bob", "bob.png"]
    )
    press(page, "j")
    expect(page.locator("#pose")).to_contain_text("mirrored")
    expect(page.locator("#pictures img:visible")).to_have_count(8)
    for image in page.locator("#pictures img").all():
        assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 90

    def likeness(role):
        pictures = (shown_picture(page, written.folder, name).ravel() for name in (role, "reference"))
        return np.corrcoef(*pictures)[0, 1]

    assert likeness("aligned") > 0.9 > 0.3 > likeness("shipped")
    press(page, "ArrowRight")
    expect(page.locator("#over")).to_have_css("clip-path", "inset(0px 0px 0px 60%)")
    press(page, "b")
    expect(page.locator("#over")).to_have_css("animation-name", "blink")
    press(page, "j", "j")  # a partial copy opens on its region
    assert likeness("aligned") > 0.7
    press(page, "w")
    assert likeness("aligned") < 0.4
    page.get_by_role("option", name="bob.png").click()
    assert likeness("aligned") > 0.9
    expect(page.locator("#unrelated")).to_be_hidden()


def test_a_group_decision_reaches_only_what_the_filters_show(page, written):
    page.goto(written.url)
    page.select_option("#category", "exact_duplicate")
    press(page, "Shift+D")
    expect(page.locator("#ask")).to_contain_text("This includes 2 exact duplicates")
    answer(page, "QA", "A phantom")
    expect(page.locator("#progress")).to_contain_text("2 undecided, 0 confirmed, 2 dismissed")
    page.select_option("#category", "")
    press(page, "x")
    page.reload()
    expect(page.locator("#progress")).to_contain_text("3 undecided, 0 confirmed, 1 dismissed")
    press(page, "j", "Shift+C")
    expect(page.locator("#ask")).to_contain_text("This reverses the decision on 1 finding")
    press(page, "Enter")
    expect(page.locator("#progress")).to_contain_text("1 undecided, 3 confirmed, 0 dismissed")
    press(page, "u")
    expect(page.locator("#progress")).to_contain_text("3 undecided, 0 confirmed, 1 dismissed")
    press(page, "/")
    page.keyboard.type("bob.png")  # letters typed into a field decide nothing
    expect(page.locator("#shown")).to_contain_text("1 of 5")
    page.select_option("#state", "confirmed")
    expect(page.locator("#empty")).to_be_visible()


def test_decisions_carry_over_to_a_rerun(tmp_path, page, written):
    page.goto(written.url)
    press(page, "j", "Shift+D")
    answer(page, "QA", "A phantom")
    report = audit(tmp_path)
    confirmed = write_decisions(tmp_path / "decisions.csv", report, ["mirror.png"], decision="confirmed")
    page.goto(review(report, tmp_path / "site", confirmed, layercam=False).page.path.as_uri())
    expect(page.locator("#progress")).to_contain_text("1 undecided, 1 confirmed, 2 dismissed")


def test_a_browser_that_cannot_store_says_so_and_still_downloads(tmp_path, page, written):
    page.goto(written.url)
    page.evaluate(
        """() => { for (let size = 2 ** 23, n = 0; size >= 1; n++)
            try { localStorage.setItem(n, "x".repeat(size)); } catch { size /= 2; } }"""
    )
    press(page, "j", "d")
    answer(page, "QA", "A phantom")
    expect(page.locator("#unsaved")).to_be_visible()
    assert len(read_decisions(download(page, tmp_path / "decisions.csv")).rows) == 1


def test_a_file_that_changed_is_not_shown(tmp_path, page):
    report = audit(tmp_path)
    write(tmp_path / "synthetic", {"mirror.png": png(texture(9))})
    (tmp_path / "reference/bob.npy").unlink()
    site = review(report, tmp_path / "site", layercam=False)
    assert "in 2 findings" in site.warnings[0]
    page.goto(site.page.path.as_uri())
    for name, side, gone, left in (
        ("mirror.png", "synthetic", "#shipped", "#reference"),
        ("bob.png", "real", "#reference", "#shipped"),
    ):
        page.get_by_role("option", name=name).click()
        expect(page.locator("#notes")).to_contain_text(f"The {side} file has changed or gone since the scan")
        expect(page.locator(f"{gone}:visible, #aligned:visible")).to_have_count(0)
        expect(page.locator(left)).to_be_visible()


def test_ten_thousand_findings_fit_the_page_and_the_browser_s_storage(tmp_path, page):
    """The files are missing, so that no time goes into pictures."""
    pairs = [{"synthetic_id": f"s.tar/{n}.png", "reference_id": "real.png"} for n in range(10_000)]
    images = [{"synthetic_id": pair["synthetic_id"], "file": "s.tar"} for pair in pairs]
    store = write(tmp_path / "store", {"other.txt": b""})
    report = write_report(tmp_path / "report", pairs=pairs, images=images, reference=store, synthetic=store)
    page.goto(review(report, tmp_path / "site", layercam=False).page.path.as_uri())
    page.evaluate("document.getElementById('list').scrollTop = 1e9")
    expect(page.locator(".row bdi").last).to_have_text("s.tar/9999.png")
    assert page.evaluate("document.querySelectorAll('*').length") < 500
    press(page, "Shift+D")
    answer(page, "A. Reviewer", "The same calibration phantom in every image, and not a patient")
    page.reload()
    expect(page.locator("#progress")).to_contain_text("10,000 dismissed")
    assert check(report, decisions=download(page, tmp_path / "decisions.csv")).passed


def test_the_commands_on_a_clean_audit(tmp_path, page):
    stores = [write(tmp_path / name, {"a.png": png(texture(len(name)))}) for name in ("real", "synthetic")]
    report, app = str(report_on(tmp_path / "report", *stores)), typer.Typer()
    app.command()(review_command), app.command()(export_command)
    assert "0 findings" in CliRunner().invoke(app, ["review", report, "--out", str(tmp_path / "site")]).output
    assert "Exported 1 file" in CliRunner().invoke(app, ["export", report, "--to", str(tmp_path / "release")]).output
    page.goto((tmp_path / "site/index.html").as_uri())
    press(page, *"jncdarux")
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
    review(written.report, f"{s3_bucket}/site")
    site = Location.of(f"{s3_bucket}/site")
    assert site.names() == Location.of(written.folder).names()
    assert len((site / "pictures").names()) == len(list((written.folder / "pictures").iterdir()))

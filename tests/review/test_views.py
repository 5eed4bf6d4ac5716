"""What the page shows of each kind of finding."""

import shutil

import cv2
import numpy as np
from playwright.sync_api import expect

from memscan.review import review
from memscan.similarity.detail import sharpness
from support.browser import browser, page  # noqa: F401
from support.files import png, write
from support.reports import report_on, write_report
from support.review import (
    ODD_NAME,
    audit,
    choose,
    open_site,
    press,
    shown_picture,
    texture,
    written,  # noqa: F401
)

# ruff: noqa: F811


def likeness(page, folder, first, second="reference"):
    return np.corrcoef(*(shown_picture(page, folder, role).ravel() for role in (first, second)))[0, 1]


def test_each_finding_shows_its_own_evidence(tmp_path, page, written):
    site = review(written.report, tmp_path / "site").page.path
    page.goto(site.as_uri())
    listed = ["Gaps", "Real files not scored", "<i>ann</i>", "mirror.png", "s.tar/a.png", ODD_NAME, "bob", "bob.png"]
    expect(page.locator(".row bdi")).to_have_text([*listed, "Closest not flagged", "fine.png", "s.tar/b.png"])
    press(page, "j")
    expect(page.locator("#aligned-caption")).to_contain_text("mirrored")
    expect(page.locator("#pictures img:visible")).to_have_count(8)
    for image in page.locator("#pictures img:visible").all():
        assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 90
    assert likeness(page, site.parent, "aligned") > 0.9 > 0.3 > likeness(page, site.parent, "shipped")
    press(page, "ArrowRight")
    expect(page.locator("#top")).to_have_css("clip-path", "inset(0px 0px 0px 60%)")
    press(page, "j", "j")  # a partial copy opens on its region
    assert likeness(page, site.parent, "aligned") > 0.7
    press(page, "w")
    assert likeness(page, site.parent, "aligned") < 0.4
    choose(page, "bob.png")
    assert likeness(page, site.parent, "aligned") > 0.9
    expect(page.locator("#other0")).to_be_hidden()


def test_a_blurry_image_stands_beside_real_ones_of_its_level_of_detail(tmp_path, page):
    real = {f"{number}.png": png(texture(number)) for number in range(6)}
    blurry = {name: png(cv2.GaussianBlur(texture(n), (0, 0), 2)) for n, name in enumerate(("flagged.png", "close.png"))}
    pair = {"synthetic_id": "flagged.png", "reference_id": "0.png", "category": "near_duplicate", "evidence": "shape"}
    others = {"other_ids": ["2.png", "3.png", "4.png", "5.png"]}
    images = {"flagged.png": others, "close.png": {"nearest_id": "1.png", **others}}
    stores = write(tmp_path / "real", real), write(tmp_path / "synthetic", blurry)
    page.set_viewport_size({"width": 1280, "height": 720})
    open_site(page, report_on(tmp_path / "report", *stores, [pair], images), site := tmp_path / "site")
    for name, source in (("flagged.png", "0.png"), ("close.png", "1.png")):
        choose(page, name)
        expect(page.locator("#reference-caption")).to_have_text(source)
        expect(page.locator("#other2-caption")).to_have_text("4.png")
        own = sharpness(shown_picture(page, site, "shipped"))
        for role in ("reference", "other0", "other1", "other2"):
            expect(page.locator(f"#{role}")).to_be_in_viewport(ratio=0.99)
            assert (
                sharpness(shown_picture(page, site, role)) < own + 0.5 < sharpness(shown_picture(page, site, "sharp"))
            )
        assert likeness(page, site, "aligned") > 0.8 > 0.5 > likeness(page, site, "aligned", "other0")


def test_two_subjects_who_are_one_person_are_one_decision(tmp_path, page):
    references = [{"reference_id": name, "person": person} for name, person in (("a", 7), ("b", 7), ("c", 8))]
    pairs = [{"synthetic_id": "copy.png", "reference_id": name} for name in "abc"]
    store = write(tmp_path / "store", {"other.txt": b""})
    report = write_report(tmp_path / "report", pairs=pairs, references=references, reference=store, synthetic=store)
    open_site(page, report, tmp_path / "site")
    expect(page.locator("#people button")).to_have_text(["a×2strong", "c×1strong"])


def test_blink_labels_the_picture_that_shows_after_moving_on(page, written):
    page.goto(written.url)
    press(page, "j", "b", "j")
    seen = page.evaluate(
        """() => [0, 700].map((time) => {
            document.getAnimations().forEach((animation) => (animation.currentTime = time));
            const { left, top, width, height } = document.getElementById("compare").getBoundingClientRect();
            const at = (x, y) => document.elementFromPoint(left + x, top + y);
            return [at(width / 2, height / 2).id, at(5, 5).textContent + at(width - 5, 5).textContent];
        })"""
    )
    assert seen == [["over", "synthetic"], ["under", "real"]]
    assert page.evaluate("document.getAnimations().length") == 1  # two could fall out of step


def test_on_a_small_screen_the_next_finding_opens_at_its_top(page, written):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(written.url)
    press(page, "j")
    assert page.evaluate("detail.scrollTop = 1e4, detail.scrollTop") > 0
    press(page, "j")
    expect(page.locator("#title")).to_be_in_viewport(ratio=1)
    expect(page.locator("#aligned")).to_be_in_viewport(ratio=1)


def test_a_long_name_keeps_the_part_that_tells_it_apart(tmp_path, page):
    folder = "experiments/latent-diffusion/2026-final-run/samples"
    names = [f"{folder}/sample_{n}_guidance-7.5_steps-250_seed-42_upscaled.png" for n in ("00017", "00018")]
    names += [f"{folder}/unconditional-sample-with-a-long-name-{n}.png" for n in ("901", "902")]
    store = write(tmp_path / "store", {"other.txt": b""})
    pairs = [{"synthetic_id": name, "reference_id": "real.png"} for name in names]
    page.set_viewport_size({"width": 1280, "height": 720})
    open_site(page, write_report(tmp_path / "report", pairs=pairs, reference=store, synthetic=store), tmp_path / "site")
    for name, part in zip(page.locator("[role=option] .name").all(), ("00017", "00018", "901", "902"), strict=True):
        assert name.evaluate(
            """(name, part) => {
                const text = [...name.children].find((span) => span.textContent.includes(part)).firstChild;
                const range = new Range();
                range.setStart(text, text.data.indexOf(part));
                range.setEnd(text, text.data.indexOf(part) + part.length);
                return range.getBoundingClientRect().right <= text.parentElement.getBoundingClientRect().right;
            }""",
            part,
        )


def test_a_file_that_changed_is_not_shown_and_nothing_stands_in_for_it(tmp_path, page):
    report = audit(tmp_path)
    write(tmp_path / "synthetic", {"mirror.png": png(texture(9))})
    (tmp_path / "reference/bob.npy").unlink()
    site = review(report, tmp_path / "site", layercam=False)
    assert "in 2 comparisons" in site.warnings[0]
    page.goto(site.page.path.as_uri())
    for name, side, left in (("mirror.png", "synthetic", "reference"), ("bob.png", "real", "shipped")):
        choose(page, name)
        expect(page.locator("#notes")).to_contain_text(f"The {side} file has changed or gone since the scan")
        expect(page.locator("#pictures img:visible")).to_have_id(left)


def test_a_page_without_its_pictures_says_so(tmp_path, browser, written):
    page = browser.new_page(offline=True)  # not the fixture, since the browser logs each missing file
    shutil.copy(written.folder / "index.html", tmp_path)
    page.goto((tmp_path / "index.html").as_uri())
    press(page, "j")
    expect(page.locator("#missing")).to_be_visible()
    press(page, "d")
    expect(page.locator("#ask")).to_contain_text("The pictures are missing")
    page.close()

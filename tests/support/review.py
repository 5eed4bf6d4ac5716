"""A small audit to review, and what a reviewer does in the page."""

import csv
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from memscan.release import check
from memscan.review import review
from support.files import npy, picture, png, tar, write
from support.reports import report_on

ODD_NAME = "=cmd|'<img src=x onerror=alert(1)>\"é.png"
FLAGGED = {"mirror.png", "s.tar/a.png", ODD_NAME, "bob.png"}


def texture(seed):
    return cv2.normalize(cv2.GaussianBlur(picture(seed, (96, 96)), (0, 0), 1.5), None, 0, 255, cv2.NORM_MINMAX)


def audit(folder, name="report"):
    """The site lists a gap, ann's three copies, bob's one, and two images that were not flagged."""
    ann, bob = texture(0), texture(1)
    patched = texture(5)
    patched[20:60, 20:60] = ann[20:60, 20:60]
    real = {
        "ann.png": png(ann),
        "bob.npy": npy(np.stack([texture(2), bob])),
        "eve.png": png(texture(3)),
        "bad.png": png(ann)[:30],
    }
    synthetic = {
        "mirror.png": png(ann[:, ::-1].copy()),
        "s.tar": tar({"a.png": png(ann // 2), "b.png": png(texture(4))}),
        ODD_NAME: png(patched),
        "bob.png": png(bob),
        "fine.png": png(texture(6)),
    }
    of_ann = {"reference_id": "ann.png", "subject": "<i>ann</i>", "nearest_unrelated_id": "eve.png"}
    of_bob = {"reference_id": "bob.npy#1", "subject": "bob"}
    pairs = [
        {"synthetic_id": "bob.png", "category": "near_duplicate", "score": 5, **of_bob},
        {"synthetic_id": ODD_NAME, "category": "partial_copy", "score": 3.5, **of_ann},
        {"synthetic_id": "s.tar/a.png", "score": 20, **of_ann},
        {"synthetic_id": "mirror.png", "score": 25, "mirrored": True, "align_xx": -1.0, "align_x0": 95.0, **of_ann},
    ]
    stores = write(folder / "reference", real), write(folder / "synthetic", synthetic)
    return report_on(folder / name, *stores, pairs, {"fine.png": {"score": 2.9}}, gaps={"unscored_reference": 1})


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    report = audit(folder)
    page = review(report, folder / "site", layercam=False).page.path
    return SimpleNamespace(report=report, folder=page.parent, url=page.as_uri())


def open_site(page, report, folder, decisions=None):
    page.goto(review(report, folder, decisions, layercam=False).page.path.as_uri())


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def answer(page, *texts):
    """Fill the dialog's fields, from the one that has the focus."""
    for number, text in enumerate(texts):
        press(page, *["Tab"] * bool(number))
        page.keyboard.insert_text(text)
    press(page, "Enter")


def sign_in(page, name):
    page.fill("#reviewer", name)
    press(page, "Enter")


def choose(page, name):
    page.locator("[role=option]", has_text=name).click()


def download(page, file):
    with page.expect_download() as started:
        press(page, "s")
    started.value.save_as(file)
    return file


def load(page, file):
    page.set_input_files("#file", file)
    page.locator("#message", has_text=file.name).wait_for()


def rows_in(file):
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def held_back(report, decisions):
    return set(check(report, decisions=decisions).flagged)


def shown_picture(page, folder, role):
    return cv2.imread(str(folder / page.get_attribute(f"#{role}", "src")), cv2.IMREAD_GRAYSCALE)

import csv
import hashlib
import io

from pypdf import PdfReader

from memscan.release import export
from memscan.release.audit import Audit
from support.browser import browser, page  # noqa: F401
from support.files import picture, png, tar, write
from support.reports import make_summary, report_on, write_decisions

# ruff: noqa: F811


def audit(folder, synthetic, flagged, **others):
    real = write(folder / "real", {f"{name}.png": png(picture(1000 + len(name))) for name in ("ann", "boris")})
    pairs = [{"synthetic_id": name, "reference_id": "ann.png"} for name in flagged]
    return report_on(folder / "report", real, write(folder / "synthetic", synthetic), pairs, **others)


def test_in_print_the_signer_attests_to_the_reference_after_the_dismissals(tmp_path, page):
    files = {f"{number}.png": png(picture(number)) for number in range(60)}
    names = {"release_name": "Brains <2>", "generator_name": "Diffusion 7"}
    provenance = make_summary().provenance.model_dump() | {"settings": names}
    report = audit(tmp_path, files, files, provenance=provenance)
    exported = export(report, tmp_path / "release", write_decisions(tmp_path / "d.csv", report, list(files)[1:]))
    page.goto(exported.sign_off.path.as_uri())
    sheets = [" ".join(sheet.extract_text().split()) for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]
    assert len(sheets) > 2
    for number, sheet in enumerate(sheets, 1):
        assert f"Page {number} of {len(sheets)}" in sheet
        assert f"Release {exported.release_hash}" in sheet
    text = " ".join(page.inner_text("body").split())
    order = [
        *names.values(),
        str(tmp_path / "synthetic"),
        "60 images compared",
        str(tmp_path / "real"),
        "2 images compared, from 2 files",
        "2 subjects",
        "59.png",
        "The reference is the whole training set",
        "Signature",
        "1 flagged 0.png",
    ]
    for words in order:
        assert words in text
        text = text.partition(words)[2]


def test_the_record_shows_disputes_withdrawn_objections_and_each_file_left_out(tmp_path, page):
    files = {f"{name}.png": png(picture(seed)) for seed, name in enumerate(("disputed", "settled", "withheld"))}
    shard = {"1.png": png(picture(5)), "1.json": b"{}", "2.png": png(picture(6)), "2.json": b"{}"}
    report = audit(tmp_path, files | {"s.tar": tar(shard)}, ["disputed.png", "settled.png", "s.tar/1.png"])
    write(tmp_path / "synthetic", {"late.png": png(picture(7))})
    disputed, settled, _ = Audit(report).findings["key"]
    (tmp_path / "d.csv").write_text(
        "decision,key,reason,reviewer,id,withdrawn_by\n"
        f"dismissed,{disputed},a phantom,Ann\nconfirmed,{disputed},a scar,Bob\n"
        f"withdrawn,{settled},the folds,Bob,confirmed-1,Eve\ndismissed,{settled},chance,Eve\n"
        f"withheld,image:{hashlib.sha256(files['withheld.png']).hexdigest()},a face,Ann\n"
    )
    page.goto(export(report, tmp_path / "release", tmp_path / "d.csv").sign_off.path.as_uri())
    rows = [" ".join(row.split()) for row in page.locator(".decided tbody tr").all_inner_texts()]
    assert [(row.partition(".png")[0], row.split()[-1]) for row in rows] == [
        ("Eve chance settled", "yes"),
        ("Bob Withdrawn by Eve the folds settled", "yes"),
        ("Bob a scar disputed", "no"),
        ("Ann a face withheld", "no"),
        ("Ann a phantom disputed", "no"),
    ]
    left_out = ["disputed.png", "s.tar/1.png", "withheld.png", "late.png", "s.tar/1.json"]
    assert page.locator(".names li").all_inner_texts() == left_out
    assert "1 confirmed, 1 dismissed, and 1 undecided" in page.inner_text("body")


def test_a_long_list_of_files_left_out_is_attached(tmp_path):
    files = {f"={number}.png": png(picture(number)) for number in range(202)}
    report = audit(tmp_path, files, list(files)[1:])
    record = export(report, tmp_path / "release").sign_off.path.read_text()
    (attachment,) = report.glob("sign-off-*.csv")
    assert attachment.name in record
    assert hashlib.sha256(attachment.read_bytes()).hexdigest() in record
    with attachment.open(encoding="utf-8-sig") as stream:
        assert {row["synthetic_id"] for row in csv.DictReader(stream)} == {f"'{name}" for name in list(files)[1:]}

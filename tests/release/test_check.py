import io
import json
import os
import tarfile
import zipfile

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from memscan.commands.check import check as check_command
from memscan.core.errors import InputError
from memscan.core.summary import GapCode
from memscan.release import Outcome, check, export
from memscan.release.manifest import MANIFEST_FILE
from support.files import hugging_face, nifti, parquet, picture, png, tar, write, zip_archive
from support.reports import report_on, write_decisions, write_report

COPY, GOOD, OTHER, REAL = (png(picture(seed)) for seed in range(4))
PAIR = {"synthetic_id": "copy.png", "reference_id": "real.png"}


def audit(folder, files=(), pairs=(PAIR,), name="report", **others):
    reference = write(folder / "reference", {"real.png": REAL})
    synthetic = write(folder / "synthetic", {"copy.png": COPY, "good.png": GOOD, "notes.txt": b"", **dict(files)})
    return report_on(folder / name, reference, synthetic, pairs, **others)


def test_alone_a_finding_outranks_a_gap(tmp_path):
    report, file = audit(tmp_path, gaps={"few_subjects": 3}), tmp_path / "decisions.csv"

    def outcome(*decided, **how):
        return check(report, decisions=write_decisions(file, report, *decided, **how)).outcome

    assert check(report).outcome == 3
    assert outcome([], ["few_subjects"]) == 3
    assert outcome(["copy.png"], ["few_subjects"], decision="confirmed") == 3
    assert outcome(["copy.png"]) == 4
    assert outcome(["copy.png"], ["few_subjects"]) == 0


def test_the_command_exits_with_the_outcome(tmp_path):
    app = typer.Typer()
    app.command()(check_command)
    report = str(audit(tmp_path))
    failed = CliRunner().invoke(app, [report])
    assert (failed.exit_code, "'copy.png'" in failed.output) == (3, True)
    for name, data, status in (("good", GOOD, 0), ("new", OTHER, 4)):
        release = write(tmp_path / name, {"a.png": data})
        assert CliRunner().invoke(app, [report, "--release", str(release)]).exit_code == status
    assert not check(report)


def zip_with(change):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("a.png", GOOD)
        change(archive)
    return stream.getvalue()


def strike_off_a_member(archive):
    archive.writestr("b.png", COPY)
    archive.filelist.pop()


def tar_with_attribute():
    stream, header = io.BytesIO(), tarfile.TarInfo("a.png")
    header.size, header.pax_headers = len(GOOD), {"SCHILY.xattr.user.preview": COPY.hex()}
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(header, io.BytesIO(GOOD))
    return stream.getvalue()


RELEASES = {
    "cleared": ({"good.png": GOOD, "notes.txt": b""}, 0),
    "renamed": ({"x/y.png": GOOD}, 0),
    "repacked": ({"a.tgz": tar({"b.zip": zip_archive({"c.png": GOOD})}, "gz"), "d.parquet": hugging_face([GOOD])}, 0),
    "flagged": ({"good.png": GOOD, "copy.png": COPY, "new.png": OTHER}, 3),
    "flagged under a cleared name": ({"good.png": COPY}, 3),
    "flagged under the manifest's name": ({MANIFEST_FILE: COPY}, 3),
    "flagged and hidden": ({"good.png": GOOD, ".cache/.x": COPY}, 3),
    "flagged in a nested shard": ({"a.tar": tar({"b.zip": zip_archive({"c.txt": COPY})})}, 3),
    "flagged under a repeated name": ({"a.tar": tar([("a.png", COPY), ("a.png", GOOD)])}, 3),
    "flagged after a tar's end": ({"a.tar": tar({"a.png": GOOD}) + tar({"b.png": COPY})}, 3),
    "flagged in a second column": ({"a.parquet": parquet({"image": [GOOD], "source": [COPY]})}, 3),
    "new": ({"good.png": GOOD, "new.png": OTHER}, 4),
    "one more byte": ({"good.png": GOOD + b"\0"}, 4),
    "new text": ({"good.png": GOOD, "README.md": b"hello"}, 4),
    "empty image": ({"good.png": b""}, 4),
    "extra member": ({"a.tar": tar({"a.png": GOOD, "b.json": b"{}"})}, 4),
    "link out of a tar": ({"a.tar": tar({"a.png": GOOD, "b.txt": "../real.png"})}, 4),
    "bytes after a tar": ({"a.tar": tar({"a.png": GOOD}) + COPY}, 4),
    "bytes after a packed tar": ({"a.tgz": tar({"a.png": GOOD}, "gz") + COPY}, 4),
    "tar attribute": ({"a.tar": tar_with_attribute()}, 4),
    "bytes after a zip": ({"a.zip": zip_archive({"a.png": GOOD}) + COPY}, 4),
    "zip comment": ({"a.zip": zip_with(lambda archive: setattr(archive, "comment", COPY))}, 4),
    "member struck off a zip": ({"a.zip": zip_with(strike_off_a_member)}, 4),
    "the same, nested": ({"a.tar": tar({"a.zip": zip_with(strike_off_a_member)})}, 4),
    "text under the manifest's name": ({"good.png": GOOD, MANIFEST_FILE: b'{"files": [], "names": "x"}'}, 4),
}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return audit(tmp_path_factory.mktemp("audit"))


@pytest.mark.parametrize("name", RELEASES)
def test_a_release_passes_only_with_cleared_bytes(tmp_path, report, name):
    files, outcome = RELEASES[name]
    assert check(report, write(tmp_path, files)).outcome == outcome


def test_only_a_true_manifest_is_exempt(tmp_path, report):
    release = export(report, tmp_path / "release").location.path
    manifest = (release / MANIFEST_FILE).read_bytes()
    (release / "notes.txt").unlink()
    assert (check(report, release).passed, check(report, release).release_hash) == (True, None)
    extended = json.dumps(json.loads(manifest) | {"picture": COPY.hex()}, indent=1).encode() + b"\n"
    listed = json.loads(manifest)["files"][0]["sha256"].encode()
    for forged in (extended, manifest + COPY, manifest.replace(listed, COPY.hex()[:64].encode())):
        assert check(report, write(release, {MANIFEST_FILE: forged})).uncleared == [MANIFEST_FILE]
    write(release, {MANIFEST_FILE: manifest, f"below/{MANIFEST_FILE}": manifest})
    assert check(report, release).uncleared == [f"below/{MANIFEST_FILE}"]


def test_links_pipes_and_empty_folders_never_pass(tmp_path, report):
    with pytest.raises(InputError, match="holds no files"):
        check(report, tmp_path)
    os.mkfifo(tmp_path / "pipe.txt")
    (tmp_path / "gone.txt").symlink_to("nowhere")
    assert check(report, tmp_path).uncleared == ["gone.txt", "pipe.txt"]
    (tmp_path / "more").symlink_to(report.parent / "synthetic")
    assert check(report, tmp_path).flagged == ["more/copy.png"]


@pytest.mark.parametrize("code", GapCode)
def test_only_gaps_about_files_left_out_are_excused(tmp_path, code):
    report = audit(tmp_path, {"bad.png": b"\x89PNG"}, (), gaps={code: 1}, images={"copy.png": {"changed": True}})
    release = write(tmp_path / "release", {"good.png": GOOD})
    assert check(report).outcome == 4
    assert check(report, release).passed == (code in ("unscored_synthetic", "changed_input"))
    accepted = write_decisions(tmp_path / "decisions.csv", report, gaps=[code])
    assert check(report, release, accepted).passed
    assert check(report, tmp_path / "synthetic", accepted).uncleared == ["bad.png", "copy.png"]


def test_a_change_outside_the_release_is_not_excused(tmp_path):
    report = audit(tmp_path, pairs=(), gaps={"changed_input": 2}, images={"copy.png": {"changed": True}})
    assert check(report, write(tmp_path / "release", {"good.png": GOOD})).outcome == Outcome.NOT_CLEARED


def test_an_acceptance_holds_for_the_same_gap_alone(tmp_path):
    def rerun(name, gaps, real=(), synthetic=()):
        write(tmp_path / "reference", dict(real))
        return audit(tmp_path, synthetic, (), name, gaps=gaps)

    both = {"unscored_reference": 1, "low_sensitivity": 1}
    first = rerun("first", both, {"bad.png": b"\x89PNG one"})
    accepted = write_decisions(tmp_path / "decisions.csv", first, gaps=both)
    assert check(rerun("same", both), decisions=accepted).passed
    more_images = rerun("more", both, synthetic={"new.png": OTHER})
    assert [gap.code for gap in check(more_images, decisions=accepted).gaps] == ["low_sensitivity"]
    other = rerun("other", {"unscored_reference": 1}, {"bad.png": b"\x89PNG two"})
    larger = rerun("larger", {"unscored_reference": 2}, {"bad.png": b"\x89PNG one", "worse.png": b"\x89PNG one"})
    assert [check(report, decisions=accepted).outcome for report in (other, larger)] == [4, 4]


def test_a_dismissal_follows_the_content_not_the_name(tmp_path):
    dismissed = write_decisions(tmp_path / "decisions.csv", audit(tmp_path), ["copy.png"])
    renamed = audit(tmp_path, {"moved.png": COPY}, [PAIR | {"synthetic_id": "moved.png"}], "renamed")
    assert check(renamed, decisions=dismissed).passed
    replaced = check(audit(tmp_path, {"copy.png": OTHER}, name="replaced"), decisions=dismissed)
    assert (replaced.outcome, replaced.unused_decisions) == (3, 1)


def test_a_file_needs_every_finding_dismissed(tmp_path):
    volume = nifti(picture(shape=(30, 30, 3)).astype(np.int16))
    report = audit(tmp_path, {"v.nii": volume}, [PAIR | {"synthetic_id": name} for name in ("v.nii#0", "v.nii#2")])
    file = tmp_path / "decisions.csv"
    assert check(report, decisions=write_decisions(file, report, ["v.nii#0"])).flagged == ["v.nii"]
    assert check(report, decisions=write_decisions(file, report, ["v.nii#0", "v.nii#2"])).passed


def test_unlisted_matches_cannot_be_dismissed(tmp_path):
    report = audit(tmp_path, images={"copy.png": {"matches_cut": True}})
    dismissed = write_decisions(tmp_path / "decisions.csv", report, ["copy.png"])
    assert check(report, decisions=dismissed).outcome == check(report, tmp_path / "synthetic", dismissed).outcome == 3


def test_a_twin_of_a_flagged_file_is_flagged(tmp_path):
    assert check(audit(tmp_path, {"twin.png": COPY})).flagged == ["copy.png", "twin.png"]


def test_a_broken_report_never_passes(tmp_path):
    clean = write_report(tmp_path / "clean", images=[{"synthetic_id": "a.png"}])
    assert check(clean).passed
    summary = (clean / "summary.json").read_bytes()
    flagged = (write_report(tmp_path / "flagged", pairs=[PAIR]) / "summary.json").read_bytes()
    for files, cause in (
        ({"summary.json": flagged}, "don't agree"),
        ({"summary.json": summary[:50]}, "damaged"),
        ({"summary.json": b"[]"}, "damaged"),
        ({"summary.json": b'{"format_version": 99}'}, "newer memscan"),
        ({"summary.json": summary, "pairs.parquet": b"PAR1"}, "damaged"),
    ):
        with pytest.raises(InputError, match=cause):
            check(write(clean, files))
    with pytest.raises(InputError, match="not a finished report"):
        check(tmp_path)

import hashlib
import io
import json
import random
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from memscan.core.errors import InputError
from memscan.release import check, export
from memscan.release.folder import UNFINISHED_FILE
from memscan.release.manifest import MANIFEST_FILE
from memscan.storage.location import Location
from memscan.stores import open_store, read_entries
from support.files import hugging_face, metaimage, nifti, parquet, picture, png, tar, write, zip_archive
from support.reports import report_on, write_decisions

COPY, GOOD, OTHER, REAL = (png(picture(seed)) for seed in range(4))


def audit(folder, files, flagged=(), store=None, **others):
    reference = write(folder / "reference", {"real.png": REAL})
    synthetic = write(folder / "synthetic", files)
    pairs = [{"synthetic_id": name, "reference_id": "real.png"} for name in flagged]
    return report_on(folder / "report", reference, store or synthetic, pairs, **others)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def shipped(folder, files, flagged=(), **others):
    """The files of an export, which must pass the gate."""
    report = audit(folder, files, flagged, **others)
    exported, judgement = export(report, folder / "release"), check(report, folder / "release")
    assert (judgement.passed, judgement.release_hash) == (True, exported.release_hash)
    found = contents(folder / "release")
    assert not any(COPY in data for data in found.values())
    del found[MANIFEST_FILE]
    return found


def members(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {header.name: archive.extractfile(header).read() for header in archive}


def test_a_detached_header_and_its_data_ship_together_or_not_at_all(tmp_path):
    volumes = {name: picture(seed, (30, 30, 2)).astype(np.int16) for seed, name in enumerate(["good", "copy", "bad"])}
    pairs = {
        name: {f"{name}.mhd": metaimage(volume, f"{name}.raw"), f"{name}.raw": volume.tobytes("F")}
        for name, volume in volumes.items()
    }
    files = (
        pairs["good"]
        | pairs["copy"]
        | pairs["bad"]
        | {"bad.png": COPY, "z.zip": zip_archive(pairs["good"] | pairs["copy"])}
    )
    found = shipped(tmp_path, files, ["copy.mhd#1", "bad.png", "z.zip/copy.mhd#1"])
    assert zipfile.ZipFile(io.BytesIO(found.pop("z.zip"))).namelist() == list(pairs["good"])
    assert found == pairs["good"]
    flagged_data = pairs["copy"]["copy.raw"]
    for number, release in enumerate([{"copy.raw": flagged_data}, pairs["good"] | {"good.raw": flagged_data}]):
        assert check(tmp_path / "report", write(tmp_path / str(number), release)).uncleared
    assert check(tmp_path / "report", write(tmp_path / "both", pairs["copy"])).flagged == ["copy.mhd"]
    write(tmp_path / "synthetic", {"good.raw": flagged_data})
    with pytest.raises(InputError, match="has changed since the scan"):
        export(tmp_path / "report", tmp_path / "again")


def test_cleared_files_ship_under_their_names_with_a_manifest_and_a_record(tmp_path):
    kept = {"a/good é#1.png": GOOD, "blank.png": png(np.zeros((30, 30), np.uint8)), "notes.txt": b"hello"}
    files = kept | {
        "copy.png": COPY,
        "bad.png": b"\x89PNG",
        "tiny.png": png(picture(shape=(8, 8))),
        "moving.png": OTHER,
        "v.nii.gz": nifti(picture(shape=(30, 30, 3)).astype(np.int16), compress=True),
    }
    gaps = {"unscored_synthetic": 2, "changed_input": 1}
    report = audit(tmp_path, files, ["copy.png", "v.nii.gz#1"], gaps=gaps, images={"moving.png": {"changed": True}})
    write(tmp_path / "synthetic", {"late.png": REAL})
    exported = export(report, tmp_path / "release")

    found = contents(tmp_path / "release")
    manifest = found.pop(MANIFEST_FILE)
    assert found == kept
    assert contents(tmp_path / "synthetic") == files | {"late.png": REAL}
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in kept.items()}
    assert {file["path"]: file["sha256"] for file in json.loads(manifest)["files"]} == hashes
    assert (exported.shipped, exported.unexamined, list(exported.left_out.values())) == (3, 1, [2, 2, 1, 1])
    record = exported.sign_off.path.read_text()
    assert exported.sign_off.path.parent == report
    assert hashlib.sha256(manifest).hexdigest() == exported.release_hash
    assert exported.release_hash in record
    assert json.loads((report / "summary.json").read_text())["provenance"]["fingerprint"] in record
    assert "1 file ships that the scan skipped" in record
    assert check(report, tmp_path / "release").passed


def test_a_dismissed_finding_goes_back_in(tmp_path):
    report = audit(tmp_path, {"a.png": COPY, "b.png": OTHER}, ["a.png", "b.png"])
    decisions = write_decisions(tmp_path / "decisions.csv", report, ["b.png"])
    exported = export(report, tmp_path / "release", decisions)
    assert contents(tmp_path / "release").keys() == {"b.png", MANIFEST_FILE}
    assert "a reason" in exported.sign_off.path.read_text()
    assert [check(report, tmp_path / "release", file).outcome for file in (decisions, None)] == [0, 3]


def test_an_open_gap_stops_it(tmp_path):
    report = audit(tmp_path, {"a.png": GOOD}, gaps={"low_sensitivity": 1})
    with pytest.raises(InputError, match="low_sensitivity"):
        export(report, tmp_path / "release")
    assert not (tmp_path / "release").exists()
    accepted = write_decisions(tmp_path / "decisions.csv", report, gaps=["low_sensitivity"])
    assert "Accepted by QA" in export(report, tmp_path / "release", accepted).sign_off.path.read_text()


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_a_tar_loses_the_flagged_sample(tmp_path, compression):
    kept = {"1.png": GOOD, "1.json": b"{}", "0.5.png": OTHER, "link.png": "1.png"}
    dropped = {"0.json": b"[]", "0.png": COPY, "0.mask.png": REAL, "alias.png": "0.png"}
    found = shipped(tmp_path, {"s.tar": tar(dropped | kept, compression)}, ["s.tar/0.png"])
    assert members(found["s.tar"]) == kept | {"link.png": GOOD}
    assert found["s.tar"][:2] == tar(kept, compression)[:2]


def test_shards_are_untouched_rewritten_or_dropped(tmp_path):
    files = {
        "clean.tar": tar({"a.png": GOOD}),
        "all-flagged.zip": zip_archive({"a.png": COPY}),
        "cut.tar": tar({"a.png": GOOD, "b.png": OTHER})[:4000],
        "nested.tar": tar({"in.zip": zip_archive({"a.png": COPY, "b.png": GOOD}, zipfile.ZIP_DEFLATED)}),
        "trailer.zip": zip_archive({"a.png": GOOD}) + COPY,
    }
    found = shipped(tmp_path, files, ["all-flagged.zip/a.png", "nested.tar/in.zip/a.png"])
    assert found.keys() == {"clean.tar", "nested.tar", "trailer.zip"}
    assert found["clean.tar"] == files["clean.tar"]
    assert zipfile.ZipFile(io.BytesIO(members(found["nested.tar"])["in.zip"])).namelist() == ["b.png"]


def test_parquet_keeps_its_other_columns_and_metadata(tmp_path):
    table = pq.read_table(io.BytesIO(hugging_face([GOOD, COPY, OTHER]))).replace_schema_metadata({"huggingface": "{}"})
    found = shipped(tmp_path, {"d.parquet": parquet(table, row_group_size=2, compression="none")}, ["d.parquet#1"])
    assert pq.read_table(io.BytesIO(found["d.parquet"])).equals(table.take([0, 2]), check_metadata=True)


@pytest.mark.parametrize("column", [pa.array([COPY, OTHER]), pa.array([COPY, OTHER]).dictionary_encode()])
def test_a_parquet_row_goes_whole_and_leaves_no_trace(tmp_path, column):
    data = parquet({"image": [REAL, GOOD], "mask": column}, compression="none")
    found = shipped(tmp_path, {"d.parquet": data}, ["d.parquet/mask#0"])
    assert pq.read_table(io.BytesIO(found["d.parquet"])).to_pylist() == [{"image": GOOD, "mask": OTHER}]


@pytest.mark.parametrize("seed", range(8))
def test_exactly_the_unflagged_images_ship_however_they_are_packed(tmp_path, seed):
    chance = random.Random(seed)
    images = [png(picture(100 + number)) for number in range(16)]

    def pack(part, depth):
        if len(part) == 1 or depth == 2:
            return part[0] if len(part) == 1 else hugging_face(part, row_group_size=chance.randint(1, 3))
        cut = chance.randrange(1, len(part))
        return chance.choice([tar, zip_archive])({"a": pack(part[:cut], depth + 1), "b": pack(part[cut:], depth + 1)})

    def entries(folder):
        store = open_store(folder)
        return {data: name for listed in store.files() for name, data in read_entries(store, listed)}

    files = {"x": pack(images[:9], 0), "y": pack(images[9:], 0)}
    names, flagged = entries(write(tmp_path / "synthetic", files)), chance.sample(images, chance.randint(1, 12))
    found = shipped(tmp_path, files, [names[data] for data in flagged])
    assert entries(write(tmp_path / "found", found)).keys() == set(images) - set(flagged)
    again = export(tmp_path / "report", tmp_path / "again")
    assert again.release_hash == hashlib.sha256((tmp_path / "release" / MANIFEST_FILE).read_bytes()).hexdigest()
    assert len(list((tmp_path / "report").glob("sign-off-*.html"))) == 2


def test_a_manifest_s_paths_stay_inside_the_release(tmp_path):
    write(tmp_path / "far", {"x/b.png": OTHER, "y/c.png": REAL})
    listing = f"path\nin/a.png\n./in/a.png\ncopy.png\n../far/x/b.png\n{tmp_path}/far/y/c.png\n".encode()
    files = {"in/a.png": GOOD, "copy.png": COPY, "list.csv": listing}
    found = shipped(tmp_path, files, ["copy.png"], store=tmp_path / "synthetic/list.csv")
    assert found == {"in/a.png": GOOD, "x/b.png": OTHER, "y/c.png": REAL}


def test_an_export_can_be_audited_and_exported_again(tmp_path):
    export(audit(tmp_path, {"a.png": GOOD, "b.png": COPY}), tmp_path / "first")
    assert shipped(tmp_path / "second", contents(tmp_path / "first"), ["b.png"]) == {"a.png": GOOD}


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("z.png", COPY),
        ("z.png", None),
        ("z.tar", tar({"a.png": COPY})),
        ("z.tar", tar({"a.png": OTHER, "b.png": COPY})),
    ],
    ids=["replaced", "gone", "member replaced", "member added"],
)
def test_a_source_that_changed_leaves_nothing_behind(tmp_path, name, data):
    report = audit(tmp_path, {"a.png": GOOD, "z.png": OTHER, "z.tar": tar({"a.png": OTHER})})
    (tmp_path / "synthetic" / name).unlink()
    write(tmp_path / "synthetic", {name: data} if data else {})
    with pytest.raises(InputError, match=f"'{name}' has (changed|gone) since the scan"):
        export(report, tmp_path / "release")
    assert not (tmp_path / "release").exists()
    assert not list(report.glob("sign-off*"))


def test_nothing_is_overwritten(tmp_path):
    report = audit(tmp_path, {"a.png": GOOD})
    write(tmp_path, {"full/keep.txt": b"mine", f"killed/{UNFINISHED_FILE}": b"unfinished", "killed/a.png": GOOD})
    (tmp_path / "link").symlink_to(tmp_path / "synthetic")
    before = contents(tmp_path)
    for target, cause in (
        ("full", "not empty"),
        ("full/keep.txt", "is a file"),
        ("killed", "unfinished"),
        ("synthetic/out", "overlaps the synthetic"),
        ("link/out", "overlaps the synthetic"),
        ("reference/out", "overlaps the reference"),
    ):
        with pytest.raises(InputError, match=cause):
            export(report, tmp_path / target)
    assert contents(tmp_path) == before
    assert check(report, tmp_path / "killed").uncleared == [UNFINISHED_FILE]


def test_everything_may_be_on_s3(tmp_path, s3_bucket):
    files = {"a.png": GOOD, "b.png": COPY, "s.tar": tar({"a.png": COPY, "b.png": OTHER})}
    local = audit(tmp_path, {}, ["b.png", "s.tar/a.png"], store=write(f"{s3_bucket}/synthetic", files))
    report, release = write(f"{s3_bucket}/report", contents(local)), f"{s3_bucket}/release"
    exported = export(report, release)
    assert Location.of(release).names() == ["a.png", MANIFEST_FILE, "s.tar"]
    assert members((exported.location / "s.tar").read_bytes()) == {"b.png": OTHER}
    assert exported.release_hash.encode() in exported.sign_off.read_bytes()
    assert [check(report, store).outcome for store in (release, f"{s3_bucket}/synthetic")] == [0, 3]

    write(f"{s3_bucket}/synthetic", {"a.png": REAL})
    with pytest.raises(InputError, match="has changed"):
        export(report, f"{s3_bucket}/second")
    assert not Location.of(f"{s3_bucket}/second").exists()

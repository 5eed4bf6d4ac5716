"""Identifiers, foreign images, batches and sidecars, from the tables to the export and the gate."""

import gzip
import io
import random
import zipfile

import h5py
import numpy as np
import pyarrow as pa
import pytest
import safetensors.numpy
import torch
from PIL.PngImagePlugin import PngInfo

from memscan.core.errors import InputError
from memscan.release import check, export, gate
from memscan.release.audit import Audit
from memscan.release.manifest import MANIFEST_FILE
from memscan.stores import entries
from support import pictures
from support.files import dicom, encode, hugging_face, nifti, npy, parquet, png, tar, tiff, write, zip_archive
from support.pictures import batch, dicom_item, hdf5, npz, pytorch, texture, with_chunk, with_elements, with_segment
from support.reports import report_on, write_decisions

GOOD, OTHER, REAL = texture(100), texture(101), texture(102)
BATCH, LABELS = batch(8), np.arange(8) * 3
PATIENT = {"PatientID": "MRN-7700123", "PatientName": "Keller^Maria", "StudyInstanceUID": "2.25.9876543210123"}
REFERENCE = {"PT12345678.png": png(REAL), "1.dcm": dicom(texture(103), **PATIENT)}


def audit(folder, files, flagged=(), **others):
    pairs = [{"synthetic_id": name, "reference_id": "PT12345678.png"} for name in flagged]
    return report_on(
        folder / "report", write(folder / "reference", REFERENCE), write(folder / "synthetic", files), pairs, **others
    )


def shipped(report, decisions=None, to="release"):
    """The files of an export, which must pass the gate."""
    folder = export(report, report.parent / to, decisions).location.path
    assert check(report, folder, decisions).release_hash
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST_FILE)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def decide(report, decision, keys):
    rows = "".join(f"{decision},{key},a reason,QA\n" for key in keys)
    (file := report.parent / f"{decision}.csv").write_text(f"decision,key,reason,reviewer\n{rows}")
    return file


def png_text(text, kind):
    info = PngInfo()
    (info.add_text, info.add_itxt)[kind % 2]("source", text, zip=kind > 1)
    return png(OTHER, pnginfo=info)


def nifti_described(text):
    data = bytearray(nifti(OTHER))
    data[148 : 148 + len(text)] = text.encode()
    return gzip.compress(data)


def gzip_named(text):
    with gzip.GzipFile(text.replace("/", " "), "wb", fileobj=(stream := io.BytesIO())) as packed:
        packed.write(npy(OTHER))
    return stream.getvalue()


def zip_with_comment(text):
    with zipfile.ZipFile(stream := io.BytesIO(zip_archive({"a.png": png(OTHER), "b.txt": b"b"})), "a") as archive:
        archive.comment = text.encode()
    return stream.getvalue()


WITH_TEXT = {
    **{f"png text {kind}": lambda text, kind=kind: png_text(text, kind) for kind in range(4)},
    "sidecar": lambda text: f'{{"steps": 50, "source": "{text}"}}'.encode(),
    "jpeg comment": lambda text: encode(OTHER, "JPEG", comment=text),
    "exif": lambda text: encode(OTHER, "WEBP", exif=b"Exif\0\0II*\0\x08\0\0\0\0\0\0\0\0\0" + text.encode("utf-16-le")),
    "after the end": lambda text: png(OTHER) + text.encode(),
    "tiff description": lambda text: tiff(OTHER, description=text),
    "dicom sequence": lambda text: dicom(
        OTHER, SourceImageSequence=[dicom_item(ContentSequence=[dicom_item(TextValue=text)])]
    ),
    "dicom private": lambda text: with_elements(dicom(OTHER), (0x00111001, "UN", b"\1\0" + text.encode().ljust(64))),
    "nifti": nifti_described,
    "gzip header": gzip_named,
    "zip comment": zip_with_comment,
    "tar member's name": lambda text: tar({f"{text}.png": png(OTHER)}),
    "parquet column": lambda text: parquet({"image": [png(OTHER)], "notes": [[{"from": text}]]}),
    "parquet table": lambda text: parquet({"label": [0, 1], "from": ["", text]}),
    "parquet metadata": lambda text: parquet(pa.table({"image": [png(OTHER), png(REAL)]}, metadata={"from": text})),
    "npz": lambda text: npz(names=np.array(["a", text])),
    "h5 attribute": lambda text: hdf5(note=text, x=OTHER),
    "safetensors": lambda text: pictures.safetensors({"from": text}, x=OTHER),
}
WITH_BYTES = {
    "after a png": lambda data: png(OTHER) + data,
    "after a jpeg": lambda data: encode(OTHER, "JPEG") + data,
    "png chunk": lambda data: with_chunk(png(OTHER), b"noTe", data),
    "jpeg segment": lambda data: with_segment(encode(OTHER, "JPEG"), 0xE5, data),
    "dicom element": lambda data: with_elements(dicom(OTHER), (0x00111001, "OB", data)),
    "as a literal": lambda data: f"name,data\na,{data!r}".encode(),
    "as numbers": lambda data: "\n".join(map(str, data)).encode(),
    "array": lambda data: npz(y=np.frombuffer(data, np.uint8)),
    "tensor": lambda data: pytorch(x=OTHER, y=np.frombuffer(data, np.uint8)),
    "parquet list": lambda data: parquet({"y": [list(data)]}),
}


@pytest.mark.parametrize("seed", range(3))
def test_wherever_a_reference_or_its_identifier_is_put_the_file_does_not_ship(tmp_path, seed):
    chance = random.Random(seed)

    def identifier():
        value = chance.choice(["PT12345678", "Maria Keller", *PATIENT.values()])
        return (
            chance.choice(["", "from ", "x_"])
            + chance.choice([str.upper, str.lower, str])(value)
            + chance.choice(["", ".png", "_2"])
        )

    files = {name: make(identifier()) for name, make in WITH_TEXT.items()} | {f"a/{identifier()}/b": png(OTHER)}
    files |= {name: make(chance.choice([png(REAL), REAL.tobytes(), npy(REAL)])) for name, make in WITH_BYTES.items()}
    harmless = {f"harmless {name}": make("PT1234567 of Maria") for name, make in WITH_TEXT.items()}
    del harmless["harmless parquet metadata"]
    report = audit(tmp_path, files | harmless, copies_of=REAL)
    assert shipped(report).keys() == harmless.keys()


def test_an_identifier_is_a_finding_that_can_be_dismissed(tmp_path):
    files = {"good.png": png(GOOD), "pt12345678_synth.png": png(OTHER), "twin.png": png(OTHER)}
    report = audit(tmp_path, files)
    [hit] = Audit(report).identifiers.iter_rows(named=True)
    assert (hit["synthetic_id"], hit["place"], hit["reference_id"]) == (
        "pt12345678_synth.png",
        "path",
        "PT12345678.png",
    )
    assert [check(report).outcome, check(report, tmp_path / "synthetic").flagged] == [3, ["pt12345678_synth.png"]]
    assert shipped(report).keys() == {"good.png", "twin.png"}
    dismissed = decide(report, "dismissed", [hit["key"]])
    assert check(report, decisions=dismissed).passed and shipped(report, dismissed, "all") == files


@pytest.mark.parametrize(
    ("files", "outcome"),
    [
        ({"renamed/a.png": png(GOOD), "b.parquet": hugging_face([png(GOOD)])}, 0),
        ({"PT12345678.png": png(GOOD)}, 3),
        ({"keller_maria/a.png": png(GOOD)}, 3),
        ({"a.tar": tar({"mrn-7700123.png": png(GOOD)})}, 3),
        ({"d.parquet": parquet({"image": [png(OTHER)], "note": ["as audited"]}, compression="gzip")}, 0),
        ({"d.parquet": parquet({"image": [png(OTHER)], "note": ["PT12345678"]})}, 3),
        ({"d.parquet": parquet({"image": [png(OTHER)], "note": ["written afterwards"]})}, 4),
        ({"d.parquet": parquet(pa.table({"image": [png(OTHER)]}, metadata={"note": "written afterwards"}))}, 4),
    ],
)
def test_the_gate_compares_names_and_parquet_text(tmp_path, files, outcome):
    report = audit(
        tmp_path, {"good.png": png(GOOD), "d.parquet": parquet({"image": [png(OTHER)], "note": ["as audited"]})}
    )
    assert check(report, write(tmp_path / "release", files)).outcome == outcome


def test_foreign_images_ship_only_when_their_group_is_accepted(tmp_path):
    masks = {f"mask{seed}.png": png((texture(seed) > 150) * np.uint8(255)) for seed in range(5)}
    odd = {"odd.png": png(OTHER)}
    foreign = {name: {"foreign": True} for name in masks | odd}
    report = audit(tmp_path, masks | odd | {"good.png": png(GOOD)}, images=foreign, gaps={"unscored_synthetic": 6})
    groups = Audit(report).foreign
    assert [group.files for group in groups] == [5, 1]
    assert [check(report).outcome, check(report, tmp_path / "synthetic").outcome] == [4, 4]
    assert shipped(report).keys() == {"good.png"}
    accepted = decide(report, "accepted", [groups[0].key])
    assert shipped(report, accepted, "with masks").keys() == {"good.png", *masks}
    assert check(report, decisions=accepted).outcome == 4
    assert check(report, decisions=decide(report, "accepted", [group.key for group in groups])).passed


def load_hdf5(data):
    with h5py.File(io.BytesIO(data)) as file:
        return {name: values[()] for name, values in file["set"].items()}


@pytest.mark.parametrize(
    ("name", "pack", "first", "load"),
    [
        ("s.npz", npz, "s.npz/x.npy", lambda data: np.load(io.BytesIO(data))),
        ("s.pt", pytorch, "s.pt", lambda data: torch.load(io.BytesIO(data), weights_only=True)),
        ("s.safetensors", pictures.safetensors, "s.safetensors", safetensors.numpy.load),
        ("s.h5", hdf5, "s.h5", load_hdf5),
    ],
)
def test_a_batch_loses_its_flagged_rows_and_their_labels(tmp_path, name, pack, first, load):
    report = audit(tmp_path, {name: pack(x=BATCH, y=LABELS, classes=np.arange(3))}, [f"{first}#2", f"{first}#5"])
    data = shipped(report)[name]
    for key, expected in {
        "x": np.delete(BATCH, [2, 5], 0),
        "y": np.delete(LABELS, [2, 5]),
        "classes": np.arange(3),
    }.items():
        np.testing.assert_array_equal(load(data)[key], expected, strict=name != "s.pt")
    assert BATCH[2].tobytes() not in data and check(report, tmp_path / "synthetic").outcome == 3
    dismissed = write_decisions(tmp_path / "decisions.csv", report, [f"{first}#2"])
    assert len(load(shipped(report, dismissed, "more")[name])["y"]) == 7
    assert check(report, tmp_path / "more").outcome == 3


def test_loose_labels_follow_the_batch_that_is_named_like_them(tmp_path):
    files = {
        "x_0.npy.gz": gzip.compress(npy(BATCH)),
        "y_0.npy": npy(LABELS),
        "x_1.npy": npy(batch(8, 8)),
        "y_1.npy": npy(LABELS),
    }
    found = shipped(audit(tmp_path, files, ["x_0.npy.gz#0"]))
    assert found | {"x_0.npy.gz": gzip.decompress(found["x_0.npy.gz"])} == files | {
        "x_0.npy.gz": npy(BATCH[1:]),
        "y_0.npy": npy(LABELS[1:]),
    }


def test_what_has_no_rows_stays_out_whole_with_its_sidecars(tmp_path):
    kept = {"7.5.png": png(GOOD), "a/7.json": b"{}", "8.png": png(OTHER), "8.json": b"[]"}
    files = {
        "7.png": png(pictures.sheet(BATCH, 4)),
        "7.json": b"{}",
        "7.mask.png": png(texture(9)),
        "flat.npy": npy(BATCH.reshape(8, -1)),
    }
    assert shipped(audit(tmp_path, kept | files, ["7.png#3", "flat.npy#1"])) == kept


def test_an_export_of_no_files_does_not_pass(tmp_path):
    report = audit(tmp_path, {"a.png": png(GOOD)}, ["a.png"])
    assert export(report, tmp_path / "release").shipped == 0
    with pytest.raises(InputError, match="holds no files"):
        check(report, tmp_path / "release")


def test_a_manifest_may_be_longer_than_other_text(tmp_path, monkeypatch):
    report = audit(tmp_path, {f"{n}.txt": b"%d" % n for n in range(20)})
    for module in (entries, gate):
        monkeypatch.setattr(module, "MAX_UNKNOWN_BYTES", 100)
    assert len(shipped(report)) == 20

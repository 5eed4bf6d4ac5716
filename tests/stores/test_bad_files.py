"""Whatever a file holds, it gets a status, and only what can't be a picture is skipped."""

import base64
import gzip
import hashlib
import json
import os
import signal
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from memscan.stores import ReadOptions, isolation
from memscan.stores.decoders import decode
from support import files
from support.files import animation, dicom, encode, nifti, npy, parquet, picture, png, tar, tiff, write, zip_archive
from support.pictures import texture

GREY, STACK = picture(), picture(0, (5, 40, 48))
WHOLE = {
    "png": png(GREY),
    "deep.png": png(GREY * np.uint16(200)),
    "moving.png": animation(STACK, "PNG"),
    "jpg": encode(GREY, "JPEG"),
    "gif": animation(STACK, "GIF"),
    "webp": encode(GREY, "WEBP"),
    "bmp": encode(GREY, "BMP"),
    "tif": tiff(STACK),
    "pages.tif": animation(STACK, "TIFF"),
    "npy": npy(STACK),
    "nii": nifti(STACK.T),
    "nii.gz": nifti(STACK.T, compress=True),
    "dcm": dicom(STACK),
    "rle.dcm": dicom(STACK, syntax=uid.RLELossless),
    "tar": tar({"a.png": png(GREY)})[:3584],
    "tgz": tar({"a.png": png(GREY)}, "gz"),
    "zip": zip_archive({"a.png": png(GREY)}),
    "parquet": files.hugging_face([png(GREY)]),
}
PICTURE = texture()
ROWS = [",".join(map(str, row)) for row in PICTURE]

SKIPPED = {
    "README": "Données de test, 2024.\n".encode("latin-1") * 99,
    "meta.json": json.dumps({"prompt": "a brain", "seeds": list(range(50)), "sha": "ab" * 32}).encode(),
    "labels.csv": b"id,a,b\n" + b"".join(b"%d,1,0.5\n" % row for row in range(2000)),
    "labels.parquet": parquet({"name": ["a.png"], "label": [1]}),
    "plan.dcm": dicom(None, PatientID="7"),
    ".DS_Store": b"\0\0\0\x01Bud1" + bytes(99),
    "._a.png": b"\0\x05\x16\x07" + bytes(99),
    "_SUCCESS": b"",
    "empty.zip": zip_archive({}),
}
UNREADABLE = {
    "empty.png": b"",
    "IM0001": b"",
    "data.h5": b"\x89HDF\r\n\x1a\n" + bytes(99),
    "batch.pt": zip_archive({"batch/data.pkl": b"\x80\x02", "batch/version": b"3\n"}),
    "bright.dat": (GREY | 0x80).tobytes(),
    "missing.png": b"<html>404 Not Found</html>",
    "pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "drawing.txt": b'<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"></svg>',
    "ascii.pgm": b"P2\n2 2\n255\n0 1 2 3\n",
    "page.html": b'<img src="data:image/gif;base64,R0lGOD">',
    "encoded.json": json.dumps({"x": base64.b64encode(GREY.tobytes()).decode()}).encode(),
    "wrapped.txt": base64.encodebytes(GREY.tobytes()),
    "matrix.csv": "\n".join(ROWS).encode(),
    "named-rows.csv": "\n".join(f"row{number},{row}" for number, row in enumerate(ROWS)).encode(),
    "matrix.json": json.dumps({"x": PICTURE.tolist()}, indent=1).encode(),
    "column.parquet": parquet({"x": PICTURE.ravel()}),
    "encoded.parquet": parquet({"x": [base64.b64encode(png(GREY)).decode()]}),
    "objects.npy": npy(np.array([{}], dtype=object)),
    "flattened.npy": npy(PICTURE.ravel()),
    "two.npy": npy(GREY) * 2,
    "report.dcm": dicom(None, EncapsulatedDocument=b"%PDF"),
}


@pytest.mark.parametrize("name", SKIPPED | UNREADABLE)
def test_files_that_are_not_images(read_one, name):
    data = (SKIPPED | UNREADABLE)[name]
    (item,) = read_one(data, name)
    assert (item.id, item.status) == (name, "skipped" if name in SKIPPED else "unreadable"), item.reason
    assert item.sha256 == hashlib.sha256(data).hexdigest()


def test_flat_and_small_images(read_one):
    assert read_one(png(np.full((30, 30, 3), (255, 0, 0), np.uint8)))[0].status == "blank"
    assert read_one(png(np.pad(np.ones((1, 1), np.uint8), (0, 29))))[0].status == "scored"
    assert read_one(png(picture(0, (23, 99))))[0].status == "too_small"
    assert read_one(png(picture(0, (24, 24))))[0].status == "scored"


@pytest.mark.parametrize("suffix", WHOLE)
def test_a_truncated_file_is_unreadable(read_all, tmp_path, suffix):
    data = WHOLE[suffix]
    ends = {3, 100, 135, 301, *(len(data) * tenths // 10 for tenths in range(1, 8))}
    items = read_all(write(tmp_path, {f"{end}.{suffix}": data[:end] for end in ends} | {"whole": data})).values()
    assert {item.file for item in items if item.status == "unreadable"} == {f"{end}.{suffix}" for end in ends}


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(list(WHOLE)), st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=4))
@pytest.mark.filterwarnings("ignore")
def test_damage_never_raises(suffix, changes):
    data = bytearray(WHOLE[suffix])
    for position, value in changes:
        data[position] = value
    decoded = decode(f"a.{suffix}", bytes(data), ReadOptions(max_pixels=2**22, all_axes=True))
    assert bool(decoded.images) != bool(decoded.reason)
    assert all(image.pixels.ndim in (2, 3) and np.isfinite(image.pixels).all() for image in decoded.images)


def bombs():
    header = bytearray(nifti(STACK))
    header[42:48] = struct.pack("=3h", 30000, 30000, 30000)
    frame = bytearray(encode(GREY, "JPEG"))
    size_at = frame.index(b"\xff\xc0") + 5
    frame[size_at : size_at + 4] = struct.pack(">2H", 60000, 60000)
    wide = tiff(GREY)
    for tag, size in ((256, 48), (257, 40)):
        wide = wide.replace(struct.pack("<HHII", tag, 4, 1, size), struct.pack("<HHII", tag, 4, 1, 99999))
    return {
        "a.png": files.png_claiming(99999, 99999),
        "a.jpg": bytes(frame),
        "a.tif": wide,
        "a.nii.gz": gzip.compress(header),
        "a.npy": npy(GREY).replace(b"(40, 48), }      ", b"(99999, 99999), }"),
        "a.dcm": dicom(GREY, Rows=60000, Columns=60000),
        "inner.dcm": dicom(GREY, syntax=uid.JPEGBaseline8Bit, frames=[bytes(frame)]),
        "tail.nii.gz": nifti(STACK, compress=True) + gzip.compress(bytes(2**24)) * 64,
        "zeros.gz": gzip.compress(bytes(2**24)) * 64,
    }


@pytest.mark.parametrize("name", bombs())
def test_bombs_are_refused_in_bounded_memory(read_one, name):
    data = bombs()[name]
    tracemalloc.start()
    try:
        (item,) = read_one(data, name)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert item.status == "unreadable" and "limit" in item.reason
    assert peak < 100 * 2**20


def test_the_pixel_limit_covers_all_frames_and_members(read_one):
    for suffix in ("moving.png", "gif", "tif", "npy", "nii.gz", "dcm"):
        assert len(read_one(WHOLE[suffix], max_pixels=STACK.size)) == 5
        assert "max_pixels" in read_one(WHOLE[suffix], max_pixels=STACK.size - 1)[0].reason
    packed = zip_archive({"a": bytes(2**25), "b": png(GREY)}, zipfile.ZIP_DEFLATED)
    assert [item.status for item in read_one(packed, max_pixels=9999)] == ["unreadable", "scored"]


def test_a_file_that_crashes_the_decoder_costs_only_itself(read_all, tmp_path, monkeypatch):
    # In the child, a stand-in for the TIFF library ends the process as a faulty codec would.
    monkeypatch.syspath_prepend(write(tmp_path / "codec", {"tifffile.py": b"import ctypes; ctypes.string_at(0)"}))
    store = write(tmp_path / "store", {"a.png": png(GREY), "b.tif": WHOLE["tif"], "c.npy": npy(GREY)})
    items = read_all(store, isolated=True)
    assert [item.status for item in items.values()] == ["scored", "unreadable", "scored"]
    assert "crashes" in items["b.tif"].reason and items["b.tif"].sha256
    np.testing.assert_array_equal(items["c.npy"].pixels, GREY)


def test_a_decoder_that_is_killed_once_blames_no_file():
    with isolation.ChildDecoder() as decoder:
        assert decoder.decode("a", png(GREY), ReadOptions()).images
        os.kill(decoder.child.pid, signal.SIGKILL)
        assert decoder.decode("a", png(GREY), ReadOptions()).images

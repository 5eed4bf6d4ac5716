"""NRRD, MetaImage, Analyze and MGH, attached and detached."""

import gzip
import hashlib
import io
import zlib

import nibabel
import nrrd
import numpy as np
import pytest

from memscan.core.settings import Settings
from memscan.stores import read_image
from support.files import metaimage, nifti, png, tar, write, zip_archive
from support.pictures import texture

VOLUME = texture(0, (26, 30, 5)).astype(np.int16) * 9 - 500  # x × y × z
RAW = VOLUME.tobytes("F")
AFFINE = np.array([[0, -2, 0, 0], [1, 0, 0, 0], [0, 0, -3, 0], [0, 0, 0, 1.0]])  # to RAS
IN_LPS = AFFINE[:3, :3].T * [-1, -1, 1]  # a row for each axis
PLACE = {"TransformMatrix": "0 -1 0 1 0 0 0 0 -1", "ElementSpacing": "1 2 3"}
RELEASE = Settings().release_options()


def save_nrrd(name, array=VOLUME, **header):
    def save(folder):
        nrrd.write(str(folder / name), array, {"space": "LPS", "space directions": IN_LPS} | header)

    return name, save


def save_with_nibabel(name, kind):
    return name, lambda folder: kind(VOLUME, AFFINE).to_filename(folder / name)


def save_bytes(name, data, **others):
    return name, lambda folder: write(folder, {name: data} | {f"v.{suffix}": each for suffix, each in others.items()})


FORMS = [
    save_nrrd("v.nrrd", encoding="raw"),
    save_nrrd("v.nrrd", VOLUME.astype(">i2"), encoding="bzip2"),
    save_nrrd("v.nrrd", space="right-anterior-superior", encoding="ascii", **{"space directions": AFFINE[:3, :3].T}),
    save_nrrd("v.nhdr", encoding="raw"),
    save_nrrd("v.nhdr", encoding="gzip"),
    save_bytes("v.mha", metaimage(VOLUME, **PLACE) + RAW),
    save_bytes("v.mha", metaimage(VOLUME, ElementByteOrderMSB=True, **PLACE) + VOLUME.astype(">i2").tobytes("F")),
    save_bytes("v.mhd", metaimage(VOLUME, "v.zraw", CompressedData=True, **PLACE), zraw=zlib.compress(RAW)),
    save_bytes("v.mhd", metaimage(VOLUME, "./v.raw", HeaderSize=-1, **PLACE), raw=bytes(99) + RAW),
    save_with_nibabel("v.hdr", nibabel.Nifti1Pair),
    save_with_nibabel("v.hdr", nibabel.Nifti2Pair),
    save_with_nibabel("v.hdr.gz", nibabel.Nifti1Pair),
    save_with_nibabel("v.mgz", nibabel.MGHImage),
    save_with_nibabel("v.mgh", nibabel.MGHImage),
]


def pictures(items):
    return [item.pixels.tolist() for item in items if item.status == "scored"]


@pytest.mark.parametrize(("name", "save"), FORMS)
def test_each_format_gives_the_pictures_of_the_same_nifti(read_all, read_one, tmp_path, name, save):
    save(tmp_path)
    expected = pictures(read_one(nifti(VOLUME, AFFINE), **RELEASE))
    for store in (tmp_path, tmp_path / name):
        items = read_all(store, **RELEASE)
        assert pictures(items.values()) == expected
        assert {item.status for item in items.values() if item.file != name} <= {"skipped"}
    both = b"".join(path.read_bytes() for path in sorted(tmp_path.iterdir(), key=lambda path: path.name != name))
    assert read_image(tmp_path / f"{name}#2").sha256 == hashlib.sha256(both).hexdigest()


def test_analyze_with_its_data_compressed_and_named_alone(read_all, tmp_path):
    nibabel.AnalyzeImage(VOLUME, np.eye(4)).to_filename(tmp_path / "v.hdr")
    (tmp_path / "v.img").unlink()
    write(tmp_path, {"v.img.gz": gzip.compress(RAW), "train.txt": b"v.img.gz"})
    items = read_all(tmp_path / "train.txt")
    assert items.pop("v.img.gz").status == "skipped"
    assert np.array_equal(items["v.hdr#1"].pixels, VOLUME[::-1, ::-1, 1].T)


def test_flat_coloured_and_timed_arrays(read_one):
    def as_nrrd(array, **header):
        nrrd.write(stream := io.BytesIO(), array, header)
        return [item.pixels.shape for item in read_one(stream.getvalue())]

    colours = np.moveaxis(VOLUME[..., :3], 2, 0)
    assert as_nrrd(VOLUME[..., 0]) == [(30, 26)]
    assert as_nrrd(colours, kinds=["RGB-color", "domain", "domain"]) == [(30, 26, 3)]
    assert as_nrrd(np.stack([VOLUME] * 6), kinds=["list", "space", "space", "space"]) == [(30, 26)] * 30
    [coloured] = read_one(metaimage(VOLUME[..., 0], ElementNumberOfChannels=3) + colours.tobytes("F"))
    assert np.array_equal(coloured.pixels[:, ::-1], colours.T)


def test_a_nifti_keeps_its_orientation_when_pixdim_0_is_0(read_one):
    image = nibabel.Nifti1Image(VOLUME, None)
    image.set_qform(AFFINE * [1, 1, -1, 1], 1)
    data = image.to_bytes()
    assert pictures(read_one(data[:76] + bytes(4) + data[80:])) == pictures(read_one(data))


@pytest.mark.parametrize("path", ["../out.raw", "in/../../out.raw", "..\\out.raw", "{}/out.raw", "unlisted.raw"])
def test_a_header_reads_nothing_outside_its_store(read_all, tmp_path, path):
    path = path.format(tmp_path)
    head = f"NRRD0004\ntype: short\ndimension: 3\nsizes: 26 30 5\nendian: little\nencoding: raw\ndata file: {path}\n"
    write(
        tmp_path, {"out.raw": RAW, "s/unlisted.raw": RAW, "s/a.mhd": metaimage(VOLUME, path), "s/b.nhdr": head.encode()}
    )
    items = read_all(tmp_path / ("s/*h*" if path == "unlisted.raw" else "s"))
    assert "detached MetaImage header" in items["a.mhd"].reason and "detached NRRD header" in items["b.nhdr"].reason


def test_pairs_in_archives_and_under_other_names(read_all, tmp_path):
    pair = {"v.raw": RAW, "v.mhd": metaimage(VOLUME, "v.raw")}
    write(tmp_path, {"a.zip": zip_archive(pair), "a.tar": tar(pair), "v.raw": RAW, "w.mhd": metaimage(VOLUME, "v.raw")})
    found = {id: item.status for id, item in read_all(tmp_path, **RELEASE).items() if not id.endswith(tuple("1234"))}
    assert found == {
        **{
            "a.zip/v.raw": "skipped",
            "a.zip/v.mhd#0": "scored",
            "a.tar/v.raw": "unreadable",
            "a.tar/v.mhd": "unreadable",
        },
        **{"v.raw": "unreadable", "w.mhd#0": "scored", "w.mhd#5": "unreadable"},
    }


def test_a_release_s_headers_and_spare_bytes_are_examined(read_all, tmp_path):
    hidden = png(texture(1))
    save_nrrd("a.nrrd", content="PT4711")[1](tmp_path)
    write(tmp_path, {"b.mhd": metaimage(VOLUME, "b.raw", Comment="PT4711 " * 50), "b.raw": RAW + hidden})
    write(tmp_path, {"c.mgh": nibabel.MGHImage(VOLUME, AFFINE).to_bytes() + b"mri_convert PT4711.dcm"})
    write(tmp_path, {"d.mha": metaimage(VOLUME, CompressedData=True) + zlib.compress(RAW + hidden) + RAW})
    items = read_all(tmp_path, **RELEASE)
    assert all(any("PT4711" in text for _, text in items[f"{name}#0"].texts) for name in ("a.nrrd", "b.mhd", "c.mgh"))
    assert "a.nrrd#5" not in items and "b.mhd#6" not in items and "c.mgh#5" not in items
    assert np.array_equal(items["b.mhd#5"].pixels, texture(1))
    assert [item.status for item in items.values() if item.file == "d.mha"][5:] == ["scored", "unreadable"]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (metaimage(VOLUME) + RAW[:-1], "a truncated MetaImage file"),
        (metaimage(VOLUME, DimSize="99999 99999 9"), "over the limit"),
        (b"NRRD0004\ntype: short\ndimension: 2\nsizes: 99999 99999\nencoding: gzip\n\n", "over the limit"),
        (metaimage(VOLUME, CompressedData=True) + zlib.compress(bytes(2**25), 1), "more than its header claims"),
        (metaimage(VOLUME, "s%03d.raw 1 5 1"), "slices are in separate files"),
        (b"MATLAB 5.0 MAT-file" + bytes(999), "its format is MATLAB"),
        (gzip.compress(b"CDF\1" + bytes(999)), "its format is MINC 1"),
    ],
    ids=range(7),
)
def test_a_refusal_names_the_format_or_the_limit(read_one, data, reason):
    [item] = read_one(data)
    assert item.status == "unreadable" and reason in item.reason

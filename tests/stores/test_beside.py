"""Whatever lies beside a file's pixels is an image of its own, plain text, or a gap."""

import base64
import gzip
import io
import zlib

import nibabel
import numpy as np
import pytest
from PIL import Image, ImageCms
from pydicom import uid

from support.files import animation, dicom, encode, nifti, npy, png, tiff
from support.pictures import (
    dicom_item,
    exif_with_thumbnail,
    hdf5,
    pytorch,
    texture,
    with_chunk,
    with_elements,
    with_segment,
)

SHOWN, HIDDEN = texture(0), texture(1)
PNG, JPEG, DICOM = png(SHOWN), encode(SHOWN, "JPEG"), dicom(SHOWN)
XMP = b"<x:xmpmeta><xmpGImg:image>%s</xmpGImg:image></x:xmpmeta>"


def nifti_with_extension(data):
    image = nibabel.Nifti1Image(SHOWN, np.eye(4))
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, data))
    return image.to_bytes()


PLACES = {
    **{
        f"after a {format}": lambda data, format=format: encode(SHOWN, format) + data
        for format in ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "JPEG2000", "AVIF")
    },
    "after a DICOM": lambda data: DICOM + data,
    "after a NIfTI": lambda data: nifti(SHOWN, compress=True) + gzip.compress(data),
    "after an HDF5": lambda data: hdf5(x=SHOWN) + data,
    "after a tensor": lambda data: pytorch(x=SHOWN) + data,
    "PNG chunk": lambda data: with_chunk(PNG, b"prVt", data),
    "PNG colour profile": lambda data: png(SHOWN, icc_profile=data[:2] + data),
    "JPEG segment": lambda data: with_segment(JPEG, 0xEB, data),
    "JPEG comments": lambda data: with_segment(with_segment(JPEG, 0xFE, data[200:]), 0xFE, data[:200]),
    "GIF comment": lambda data: encode(SHOWN, "GIF", comment=data),
    "TIFF tag": lambda data: tiff(SHOWN, extratags=[(65000, 7, len(data), data)]),
    "private element": lambda data: with_elements(DICOM, (0x00291010, "OB", data)),
    "nested element": lambda data: dicom(SHOWN, ContentSequence=[dicom_item(EncapsulatedDocument=data)]),
    "after a frame": lambda data: with_elements(
        dicom(texture(0, (99, 99))), ("PixelData", "OB", bytes(range(99)) * 99 + data)
    ),
    "NIfTI extension": nifti_with_extension,
    "bytes in an array": lambda data: hdf5(x=SHOWN, y=np.frombuffer(data, np.uint8)),
}
PAYLOADS = {
    "png": png(HIDDEN),
    "jpeg": encode(HIDDEN, "JPEG", quality=95),
    "raw": HIDDEN.tobytes(),
    "npy": npy(HIDDEN.astype(np.uint16) * 9),
    "big-endian words": (HIDDEN * np.uint16(9)).astype(">u2").tobytes(),
    "deflated": zlib.compress(HIDDEN.tobytes()),
}


def shows_hidden(item):
    return (
        item.pixels is not None
        and item.pixels.shape == HIDDEN.shape
        and np.corrcoef(item.pixels.flat, HIDDEN.flat)[0, 1] > 0.98
    )


@pytest.mark.parametrize("place", PLACES)
def test_a_picture_is_examined_or_is_a_gap_wherever_it_is_put(read_one, place):
    for name, payload in PAYLOADS.items():
        items = read_one(PLACES[place](payload), all_axes=True)
        assert any(item.status == "unreadable" or shows_hidden(item) for item in items), name


EMBEDDED = {
    "EXIF": encode(SHOWN, "JPEG", exif=exif_with_thumbnail(HIDDEN)),
    "EXIF in a PNG": png(SHOWN, exif=exif_with_thumbnail(HIDDEN)),
    "EXIF in a WebP": encode(SHOWN, "WEBP", exif=exif_with_thumbnail(HIDDEN)),
    "Photoshop": with_segment(JPEG, 0xED, b"Photoshop 3.0\x008BIM\x04\x0c" + bytes(34) + PAYLOADS["jpeg"]),
    "XMP": encode(SHOWN, "JPEG", xmp=XMP % base64.encodebytes(PAYLOADS["jpeg"]).replace(b"\n", b"&#xA;")),
    "written over": PNG + PAYLOADS["jpeg"],
    "icon": dicom(SHOWN, IconImageSequence=[dicom_item(HIDDEN)]),
    "icon, implicit": dicom(SHOWN, syntax=uid.ImplicitVRLittleEndian, IconImageSequence=[dicom_item(HIDDEN)]),
    "icon beside RLE": dicom(SHOWN, syntax=uid.RLELossless, IconImageSequence=[dicom_item(HIDDEN)]),
    "DICOMDIR": dicom(None, DirectoryRecordSequence=[dicom_item(IconImageSequence=[dicom_item(HIDDEN)])]),
}


@pytest.mark.parametrize("name", EMBEDDED)
def test_an_embedded_picture_is_an_image_with_its_own_id(read_one, name):
    own, embedded = read_one(EMBEDDED[name], all_axes=True)
    assert (own.id, embedded.id, embedded.frames, embedded.accounted_for) == ("file", "file#1", 1, False)
    assert shows_hidden(embedded) and embedded.part
    assert len(read_one(EMBEDDED[name])) == 1  # nothing of a reference ships


def test_an_overlay_is_an_image(read_one):
    bits = HIDDEN > 128
    numbers = {0x10: len(bits), 0x11: bits.shape[1], 0x100: 1, 0x102: 0}
    data = (0x60023000, "OW", np.packbits(bits, bitorder="little").tobytes())
    items = read_one(
        with_elements(DICOM, data, *((0x60020000 + n, "US", value) for n, value in numbers.items())), all_axes=True
    )
    np.testing.assert_array_equal(items[1].pixels, bits * 255)


def test_a_picture_in_unused_bits_is_a_gap(read_one):
    data = dicom(SHOWN + (HIDDEN.astype(np.uint16) >> 4 << 12), BitsStored=12, HighBit=11)
    assert [item.status for item in read_one(data, all_axes=True)] == ["scored", "unreadable"]


def test_a_thumbnail_of_the_picture_itself_is_never_foreign(read_one):
    data = encode(np.kron(SHOWN, np.ones((3, 3), np.uint8)), "JPEG", exif=exif_with_thumbnail(SHOWN))
    assert [item.accounted_for for item in read_one(data, all_axes=True)] == [False, True]


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "TIFF", "GIF", "BMP", "JPEG2000", "AVIF", "MPO"])
def test_ordinary_metadata_is_no_gap(read_one, format):
    exif = Image.Exif()
    exif[0x010E] = "A sample of the second run. " * 40
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    options = {"exif": exif.tobytes(), "icc_profile": profile, "comment": b"Seed 12", "progressive": True}
    colour = np.dstack([SHOWN, HIDDEN, SHOWN])
    files = [encode(colour, format, **options) + bytes(999)]
    if format in ("PNG", "WEBP", "TIFF", "GIF", "MPO"):
        files.append(animation([texture(seed) for seed in range(200 if format == "TIFF" else 3)], format))
    for data in files:
        items = read_one(data, all_axes=True)
        assert [item.status for item in items] == ["scored"] * getattr(Image.open(io.BytesIO(data)), "n_frames", 1)

"""One picture gives the same pixels, however it is stored."""

import gzip
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps
from pydicom import uid

from support.files import animation, dicom, encode, nifti, npy, picture, png, tiff

GREY = picture()
GREY[0, :2] = 0, 255
COLOUR = picture(1, (40, 48, 3))
DEEP = GREY.astype(np.uint16) * 14 + 300
SIGNED = DEEP.astype(np.int16)
FLOATS = GREY.astype(np.float32) * 7.8 - 1000
HIDDEN = np.dstack([COLOUR, np.zeros_like(GREY)])
ONLY_ALPHA = np.dstack([np.full_like(COLOUR, 9), GREY])
SAMPLES = Path(__file__).parents[3] / "shared/data/formats"


def shuffled_palette():
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    image = Image.frombytes("P", GREY.shape[::-1], np.argsort(order).astype(np.uint8)[GREY].tobytes())
    image.putpalette(np.repeat(order, 3).tobytes())
    return image


def palette_tiff():
    """Not written by Pillow, whose versions widen a palette to 16 bits differently."""
    image = shuffled_palette()
    colours = np.array(image.getpalette(), np.uint16).reshape(256, 3).T * 257
    return tiff(np.asarray(image), photometric="palette", colormap=colours)


def lossless_jpeg(pixels, **options):
    frame = imagecodecs.jpeg8_encode(pixels, lossless=True, predictor=1, **options)
    return dicom(pixels, "RGB" if pixels.ndim == 3 else "MONOCHROME2", uid.JPEGLosslessSV1, frames=[frame])


TWINS = {
    "png": (lambda: png(GREY), GREY),
    "16-bit png": (lambda: png(DEEP), DEEP),
    "16-bit colour png": (lambda: imagecodecs.png_encode(COLOUR.astype(np.uint16) + 9), COLOUR.astype(np.uint16) + 9),
    "1-bit png": (lambda: png(GREY > 99), (GREY > 99) * np.uint8(255)),
    "palette png": (lambda: png(shuffled_palette()), np.dstack([GREY] * 3)),
    "palette tiff": (palette_tiff, np.dstack([GREY * np.uint16(257)] * 3)),
    "under alpha 0": (lambda: png(HIDDEN), HIDDEN),
    "under alpha 0, webp": (lambda: encode(HIDDEN, "WEBP", lossless=True, exact=True), HIDDEN),
    "only in alpha": (lambda: png(ONLY_ALPHA), ONLY_ALPHA),
    "grey and alpha": (lambda: png(ONLY_ALPHA[..., 2:]), ONLY_ALPHA[..., 2:]),
    "bmp": (lambda: encode(COLOUR, "BMP"), COLOUR),
    "bmp with a fourth byte": (lambda: encode(ONLY_ALPHA, "BMP"), ONLY_ALPHA),
    "jpeg 2000": (lambda: encode(GREY, "JPEG2000"), GREY),
    "gzipped png": (lambda: gzip.compress(png(GREY)), GREY),
    "float tiff": (lambda: tiff(FLOATS), FLOATS),
    "big-endian tiff": (lambda: tiff(DEEP, byteorder=">", compression="lzw"), DEEP),
    "tiled bigtiff": (lambda: tiff(DEEP, bigtiff=True, tile=(16, 16)), DEEP),
    "white-is-zero tiff": (lambda: tiff(255 - GREY, photometric="miniswhite"), GREY),
    "planar tiff": (lambda: tiff(np.moveaxis(COLOUR, 2, 0), photometric="rgb", planarconfig="separate"), COLOUR),
    "npy": (lambda: npy(FLOATS), FLOATS),
    "big-endian Fortran npy": (lambda: npy(np.asfortranarray(DEEP.astype(">u2"))), DEEP),
    "npy in a batch of one": (lambda: npy(COLOUR[None]), COLOUR),
    "dicom with a window": (lambda: dicom(DEEP, WindowCenter=400, WindowWidth=2), DEEP),
    "MONOCHROME1": (lambda: dicom(255 - GREY, "MONOCHROME1"), GREY),
    "negative slope": (lambda: dicom(-SIGNED, RescaleSlope=-1, RescaleIntercept=0), DEEP.astype(np.float32)),
    "slope 0": (lambda: dicom(DEEP, RescaleSlope=0, RescaleIntercept=0), DEEP),
    "big-endian dicom": (lambda: dicom(DEEP, syntax=uid.ExplicitVRBigEndian), DEEP),
    "dicom without a preamble": (lambda: dicom(DEEP)[132:], DEEP),
    "deflated dicom": (lambda: dicom(DEEP, syntax=uid.DeflatedExplicitVRLittleEndian), DEEP),
    "RLE dicom": (lambda: dicom(COLOUR, "RGB", uid.RLELossless), COLOUR),
    "JPEG-LS dicom": (lambda: dicom(DEEP, syntax=uid.JPEGLSLossless), DEEP),
    "JPEG 2000 dicom": (lambda: dicom(DEEP, syntax=uid.JPEG2000Lossless), DEEP),
    "lossless JPEG dicom": (lambda: lossless_jpeg(DEEP, bitspersample=16), DEEP),
    "lossless JPEG colour dicom": (lambda: lossless_jpeg(COLOUR, colorspace="RGB", outcolorspace="RGB"), COLOUR),
    "flat nifti": (lambda: nifti(DEEP[::-1].T), DEEP),
    "negative nifti slope": (lambda: nifti(-SIGNED[::-1].T, slope=-1), DEEP.astype(np.float32)),
}


@pytest.mark.parametrize("case", TWINS)
def test_stored_pixels_come_back(read_one, case):
    make, expected = TWINS[case]
    (item,) = read_one(make(), "misnamed.jpg")
    assert (item.id, item.frames, item.reason) == ("misnamed.jpg", 1, None)
    np.testing.assert_array_equal(item.pixels, expected, strict=True)
    assert item.pixels.flags.c_contiguous and item.pixels.flags.writeable


def test_lossy_codecs_come_close(read_one):
    ramp = np.add.outer(np.arange(40), np.arange(48))
    colour = np.dstack([ramp * 2, 200 - ramp, ramp + 60]).astype(np.uint8)
    deep = (ramp * 40).astype(np.uint16)
    frame = imagecodecs.jpeg8_encode(deep, level=98, bitspersample=12)
    for data, expected in [
        (dicom(deep, syntax=uid.JPEGExtended12Bit, frames=[frame], BitsStored=12, HighBit=11), deep),
        (dicom(colour, "YBR_FULL", uid.JPEGExtended12Bit, frames=[encode(colour, "JPEG", quality=98)]), colour),
        (dicom(colour, "YBR_FULL", uid.JPEGBaseline8Bit, frames=[encode(colour, "JPEG", quality=98)]), colour),
        (dicom(np.asarray(Image.fromarray(colour).convert("YCbCr")), "YBR_FULL"), colour),
        (tiff(colour, compression="jpeg"), colour),
        (encode(Image.fromarray(colour).convert("YCbCr"), "TIFF"), colour),
        (encode(Image.fromarray(colour).convert("CMYK"), "JPEG", quality=98), colour),
    ]:
        assert np.abs(read_one(data)[0].pixels.astype(int) - expected).mean() < 3


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(read_one, orientation):
    image = Image.fromarray(COLOUR)
    image.getexif()[0x0112] = orientation
    expected = np.asarray(ImageOps.exif_transpose(image))
    for data in (png(COLOUR, exif=image.getexif()), tiff(COLOUR, extratags=[(274, "H", 1, orientation)])):
        np.testing.assert_array_equal(read_one(data)[0].pixels, expected)
    assert read_one(encode(COLOUR, "JPEG", exif=image.getexif()))[0].pixels.shape == expected.shape


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "AVIF", "JPEG2000"])
def test_max_pixels_replaces_the_limit_of_pillow(read_one, monkeypatch, format):
    data = encode(GREY, format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", GREY.size // 10)
    assert read_one(data, max_pixels=GREY.size)[0].status == "scored"
    assert "max_pixels" in read_one(data, max_pixels=GREY.size - 1)[0].reason
    assert GREY.size // 10 == Image.MAX_IMAGE_PIXELS


def test_damaged_exif_loses_no_picture(read_one):
    assert read_one(png(GREY, exif=b"Exif\0\0junk"))[0].status == "scored"


@pytest.mark.parametrize("format", ["PNG", "WEBP", "GIF", "MPO", "TIFF"])
def test_every_frame_is_an_image(read_one, format):
    frames = [picture(seed) for seed in range(3)]
    items = read_one(animation(frames, format, lossless=True, quality=100))
    assert [(item.id, item.entry, item.frames) for item in items] == [(f"file#{n}", "file", 3) for n in range(3)]
    for item, frame in zip(items, frames, strict=True):
        assert np.abs(np.atleast_3d(item.pixels)[..., 0].astype(int) - frame).max() <= 2


def test_values_that_are_not_finite_are_replaced(read_one):
    holed = FLOATS.copy()
    holed[5, :3] = np.nan, np.inf, -np.inf
    pixels = read_one(tiff(holed))[0].pixels
    assert list(pixels[5, :3]) == [FLOATS.min(), FLOATS.max(), FLOATS.min()]
    assert read_one(npy(np.full((30, 30), np.nan)))[0].status == "blank"


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public sample files are not beside the checkout")
def test_public_samples(read_all):
    items = read_all(SAMPLES)
    assert not [item.id for item in items.values() if item.status in ("unreadable", "blank")]
    assert {id for id in items if items[id].status == "skipped" and "LICENSE" not in id} == {"dicom/rtplan.dcm"}
    for stem, ending, count in [("MR_small", "m", 6), ("emri_small", "#3", 5), ("693_", "m", 2), ("color-p", "m", 2)]:
        twins = [item.pixels for id, item in items.items() if id.startswith(f"dicom/{stem}") and id.endswith(ending)]
        assert len(twins) == count and all(np.array_equal(twin, twins[0]) for twin in twins)
    upright = items["exif/Landscape_1.jpg"].pixels.astype(int)
    assert all(np.abs(items[f"exif/Landscape_{n}.jpg"].pixels - upright).mean() < 5 for n in (5, 6, 8))


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2"])
@pytest.mark.parametrize("shape", [(25, 27), (2, 25, 27, 3)])
def test_rle_at_any_depth_and_odd_sizes(read_one, dtype, shape):
    colour = len(shape) == 4
    pixels = np.random.default_rng(0).integers(0, 2**16, shape).astype(dtype.replace("i", "u") if colour else dtype)
    items = read_one(dicom(pixels, "RGB" if colour else "MONOCHROME2", uid.RLELossless))
    np.testing.assert_array_equal(np.squeeze([item.pixels for item in items]), pixels)

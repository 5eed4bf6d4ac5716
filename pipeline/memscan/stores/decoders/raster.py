"""PNG, JPEG, WebP, GIF, BMP, AVIF and JPEG 2000, with every frame of an animation."""

import io
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageFile

from memscan.stores.decoders import segments
from memscan.stores.decoders.pixels import (
    AFTER_THE_END,
    MAX_IMAGES,
    PROFILE,
    Decoded,
    Expected,
    Extra,
    RefusedError,
    check_size,
    numeric,
    upright,
)
from memscan.stores.decoders.volumes import from_frames
from memscan.stores.items import ReadOptions

_ORIENTATION = 0x0112
_PNG_BIT_DEPTH = 24  # its offset in the file
_AVIF_EXTRAS = (
    ("exif", "EXIF", Expected.RECORDS),
    ("xmp", "XMP", Expected.NOTHING),
    ("icc_profile", PROFILE, Expected.TABLE),
)
_PILLOW_LIMIT = threading.RLock()


@contextmanager
def open_image(kind: str, data: bytes, options: ReadOptions) -> Iterator[ImageFile.ImageFile]:
    """Open under `max_pixels`. Pillow's own, lower limit is one global, so it is put back for the calling program."""
    with _PILLOW_LIMIT, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        # Pillow's AVIF reader takes half of the value as its limit. `check_size` applies the exact one.
        usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, 2 * options.max_pixels
        try:
            yield Image.open(io.BytesIO(data), formats=[kind.upper()])
        except Image.DecompressionBombError:
            raise RefusedError(f"it claims more pixels than the limit of {options.max_pixels:,} (max_pixels)") from None
        finally:
            Image.MAX_IMAGE_PIXELS = usual


def decode(kind: str, data: bytes, options: ReadOptions) -> Decoded:
    with open_image(kind, data, options) as image:
        count = getattr(image, "n_frames", 1)
        check_size((count, *image.size), options)
        if count > MAX_IMAGES:
            raise RefusedError(f"it holds more than {MAX_IMAGES:,} images")
        if kind == "gif" and not data.rstrip(b"\0").endswith(b";"):  # Pillow takes a cut between frames for the end
            raise RefusedError("a truncated gif file, or one with data after its end")
        images = from_frames(list(_frames(kind, image, data, count, options)), options, may_be_batch=True)
        return Decoded(kind, images, extras=_extras(kind, image, data, count) if options.ships else [])


def _frames(
    kind: str, image: ImageFile.ImageFile, data: bytes, count: int, options: ReadOptions
) -> Iterator[np.ndarray]:
    if kind == "bmp" and (with_alpha := _bmp_with_fourth_byte(image, data)) is not None:
        yield with_alpha
        return
    pixels = 0
    for number in range(count):
        image.seek(number)
        pixels += image.width * image.height  # the pictures of an MPO file differ in size
        check_size([pixels], options)
        deep = kind == "png" and count == 1 and data[_PNG_BIT_DEPTH] == 16
        yield upright(_deep_png(data) if deep else _frame(image), _orientation(image))


def _extras(kind: str, image: Image.Image, data: bytes, count: int) -> list[Extra]:
    extras, end = segments.walk(kind, data)
    for _ in range(count - 1 if kind == "jpeg" else 0):  # an MPO file is one JPEG after another
        if (start := data.find(b"\xff\xd8\xff", end)) >= 0:
            extras.append(Extra(AFTER_THE_END, data[end:start]))
            more, end = segments.walk(kind, data, start)
            extras += more
    if kind == "avif":  # these lie among its pixels' boxes
        extras += [Extra(place, image.info.get(key, b""), expected) for key, place, expected in _AVIF_EXTRAS]
    return [*extras, Extra(AFTER_THE_END, data[end:])] if end < len(data) else extras


def _orientation(image: Image.Image) -> object:
    if image.format == "PNG" and not image.info:  # asking would cost more than a small picture's pixels
        return None
    try:
        return image.getexif().get(_ORIENTATION)
    except (SyntaxError, ValueError, struct.error):  # viewers show a picture with damaged EXIF as it is stored
        return None


def _bmp_with_fourth_byte(image: ImageFile.ImageFile, data: bytes) -> np.ndarray | None:
    """Pillow drops the fourth byte of a 32-bit BMP, which many programs use as alpha."""
    _, _, offset, layout = image.tile[0]
    if not isinstance(layout, tuple) or layout[0] != "BGRX":
        return None
    return np.asarray(Image.frombytes("RGBA", image.size, data[offset:], "raw", "BGRA", *layout[1:]))


def _deep_png(data: bytes) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour."""
    import imagecodecs

    return imagecodecs.png_decode(data)


def _frame(image: Image.Image) -> np.ndarray:
    image.load()
    if image.mode in ("P", "PA"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    elif image.mode in ("CMYK", "YCbCr"):
        image = image.convert("RGB")
    return numeric(np.asarray(image))

"""PNG, JPEG, WebP, GIF, BMP, AVIF and JPEG 2000, with every frame of an animation."""

import importlib
import io
import struct

import numpy as np
from PIL import Image, ImageFile

from memscan.stores.decoders.pixels import MAX_IMAGES, Decoded, RefusedError, check_size, numeric, upright
from memscan.stores.items import ReadOptions

_ORIENTATION = 0x0112
_PLUGINS = {
    "png": "Png",
    "jpeg": "Jpeg",
    "webp": "WebP",
    "gif": "Gif",
    "bmp": "Bmp",
    "avif": "Avif",
    "jpeg2000": "Jpeg2K",
}


def open_image(kind: str, data: bytes) -> ImageFile.ImageFile:
    """Read the header. Unlike `Image.open`, this leaves the pixel limit to the caller."""
    importlib.import_module(f"PIL.{_PLUGINS[kind]}ImagePlugin")
    return Image.OPEN[kind.upper()][0](io.BytesIO(data), "")


def decode(kind: str, data: bytes, options: ReadOptions) -> Decoded:
    image = open_image(kind, data)
    count = getattr(image, "n_frames", 1)
    check_size((count, *image.size), options)
    if count > MAX_IMAGES:
        raise RefusedError(f"it holds more than {MAX_IMAGES:,} images")
    if kind == "gif" and not data.rstrip(b"\0").endswith(b";"):  # Pillow takes a cut between frames for the end
        raise RefusedError("a truncated gif file")
    if kind == "bmp":
        _reveal_padding(image)
    frames, pixels = [], 0
    for number in range(count):
        image.seek(number)
        pixels += image.width * image.height  # the pictures of an MPO file differ in size
        check_size([pixels], options)
        frame = _deep_png(data) if kind == "png" and count == 1 and data[24] == 16 else _frame(image)
        frames.append(upright(frame, _orientation(image)))
    return Decoded(kind, frames)


def _orientation(image: Image.Image) -> object:
    try:
        return image.getexif().get(_ORIENTATION)
    except (SyntaxError, ValueError, struct.error):  # viewers show a picture with damaged EXIF as it is stored
        return None


def _reveal_padding(image: ImageFile.ImageFile) -> None:
    """Pillow drops the fourth byte of a 32-bit BMP, which many programs use as alpha."""
    tile = image.tile[0]
    if isinstance(tile.args, tuple) and tile.args[0] == "BGRX":
        image._mode, image.tile = "RGBA", [tile._replace(args=("BGRA", *tile.args[1:]))]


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

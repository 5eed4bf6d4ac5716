"""Compressed DICOM frames: the choice of codec, and a pydicom plugin that decodes with imagecodecs.

pydicom's usual plugin for 12-bit and lossless JPEG is under the GPL, and its own RLE decoder is slow Python.
"""

from typing import Any

from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels import get_decoder
from pydicom.pixels.utils import _get_jpg_parameters, get_nr_frames

from memscan.stores.decoders import raster, sniff
from memscan.stores.decoders.pixels import check_size
from memscan.stores.items import ReadOptions

_NAME = "memscan"
_SYNTAXES = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1, uid.RLELossless)

# pydicom looks up this name and `is_available` in a plugin's module.
DECODER_DEPENDENCIES = dict.fromkeys(_SYNTAXES, ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in _SYNTAXES


def decode_frame(source: bytes, runner: Any) -> bytes:
    import imagecodecs

    dtype = f"<u{runner.bits_allocated // 8}"
    if runner.transfer_syntax == uid.RLELossless:
        runner.set_option("planar_configuration", 1)
        return bytes(imagecodecs.dicomrle_decode(source, dtype))[: runner.frame_length(unit="bytes")]
    # The same space in and out leaves the samples as stored. pydicom converts YBR afterwards.
    space = "RGB" if runner.samples_per_pixel == 3 else None
    frame = imagecodecs.jpeg8_decode(source, colorspace=space, outcolorspace=space)
    runner.set_option("planar_configuration", 0)
    return frame.astype(dtype).tobytes()


def plugin_for(syntax: uid.UID) -> str:
    """Always the same codec, so that pixels don't depend on what else is installed."""
    if syntax in _SYNTAXES:
        if _NAME not in (decoder := get_decoder(syntax)).available_plugins:
            decoder.add_plugin(_NAME, (__name__, "decode_frame"))
        return _NAME
    if syntax in uid.JPEG2000TransferSyntaxes:
        return "pylibjpeg"
    if syntax in uid.JPEGLSTransferSyntaxes:
        return "pyjpegls"
    return "pillow" if syntax == uid.JPEGBaseline8Bit else ""


def check_frames(dataset: Any, options: ReadOptions) -> None:
    """A codec believes the frame's own header, which may claim far more than the DICOM header does."""
    pixels = 0
    for frame in generate_frames(dataset.PixelData, number_of_frames=get_nr_frames(dataset, warn=False)):
        kind, width, height = sniff.image_format(frame), dataset.Columns, dataset.Rows
        if kind == "jpeg2000":
            with raster.open_image(kind, frame, options) as image:
                width, height = image.size
        elif kind == "jpeg":
            found = _get_jpg_parameters(frame)
            width, height = found.get("width", width), found.get("height", height)
        pixels += width * height
        check_size([pixels], options)

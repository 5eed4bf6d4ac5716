"""From an entry's bytes to its images. Each format's library is imported when a file first needs it."""

import importlib
import io
from dataclasses import replace
from types import ModuleType

from memscan.core.errors import MemscanError
from memscan.stores.decoders import sniff, text
from memscan.stores.decoders.extras import examine_extras
from memscan.stores.decoders.parts import add_parts
from memscan.stores.decoders.pixels import MAX_PACKING_RATIO, Decoded, Extra, RefusedError
from memscan.stores.items import ReadOptions

__all__ = ["Decoded", "decode", "decoder_of"]

_MODULES = {
    "tiff": "tiff",
    "dicom": "dicom",
    "nifti": "nifti",
    "analyze": "nifti",
    "nrrd": "nrrd",
    "metaimage": "metaimage",
    "mgh": "mgh",
    "npy": "npy",
    "hdf5": "hdf5",
    "pytorch": "pytorch",
    "safetensors": "safetensors",
}
_MAX_EMBEDDING = 3
_MAX_PACKED_TEXT = 64 * 2**20
_MAX_TAIL = 2**20  # bytes after the array that a header describes
_CHUNK = 2**22


def decode(name: str, data: bytes, options: ReadOptions) -> Decoded:
    """Never raises for a bad file: the result has no images, and says why."""
    return _decode(name, data, options, depth=0)


def decoder_of(kind: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{_MODULES.get(kind, 'raster')}")


def _decode(name: str, data: bytes, options: ReadOptions, depth: int) -> Decoded:
    kind, packed_as = sniff.image_format(data), b""
    try:
        if depth > _MAX_EMBEDDING:
            raise RefusedError(f"pictures embedded more than {_MAX_EMBEDDING} deep")
        if kind is None and (kind := sniff.compression(data)):
            packed_as, end = sniff.gzip_header(data), options.header_bytes or len(data)
            own = _unpack(data[:end], options)  # a detached header's data file is packed apart
            data, options = own + data[end:], replace(options, header_bytes=options.header_bytes and len(own))
            kind = sniff.image_format(data)
        decoded = decoder_of(kind).decode(kind, data, options) if kind else text.classify(name, data, options)
        if packed_as:
            decoded.extras.append(Extra("gzip header", packed_as))
        if decoded.extras and options.ships:
            examine_extras(decoded, lambda inner: _decode("", inner, _within(options, decoded), depth + 1))
        if depth == 0 and options.format_version > 1:
            add_parts(decoded, options)
        return decoded
    except ImportError as error:
        raise MemscanError(f"can't load the decoder for {kind} files: {error}") from error
    except RefusedError as error:
        return Decoded(kind or "unknown", reason=str(error))
    except MemoryError:
        return Decoded(kind or "unknown", reason="too large for this machine's memory")
    except Exception as error:  # codecs raise errors of many kinds, whose text may quote the file's content
        return Decoded(
            kind or "unknown", reason=f"a truncated, damaged or unusual {kind} file ({type(error).__name__})"
        )


def _within(options: ReadOptions, outer: Decoded) -> ReadOptions:
    """An embedded picture counts towards the pixel limit of the file that holds it."""
    held = (picture.pixels for picture in outer.parts if picture.pixels is not None)
    left = max(options.max_pixels - sum(pixels.size for pixels in held), 1)
    return replace(options, max_pixels=left, rows=None, header_bytes=None)


def _unpack(data: bytes, options: ReadOptions) -> bytes:
    """Unpack a compressed file, up to a limit that its first bytes set."""
    stream = sniff.unpacked(io.BytesIO(data))
    head = stream.read(sniff.HEAD_BYTES)
    kind = sniff.image_format(head)
    if kind in ("nifti", "mgh", "npy"):
        limit = decoder_of(kind).claimed_bytes(head, options) + _MAX_TAIL
    else:
        limit = min(
            options.max_bytes, max(_MAX_PACKED_TEXT, MAX_PACKING_RATIO * len(data)) if kind else _MAX_PACKED_TEXT
        )
    whole = io.BytesIO()
    whole.write(head)
    while chunk := stream.read(_CHUNK):
        whole.write(chunk)
        if whole.tell() > limit:
            raise RefusedError(f"it unpacks to more than the limit of {limit:,} bytes")
    return whole.getvalue()

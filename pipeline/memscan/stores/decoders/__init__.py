"""From an entry's bytes to its images. Each format's library is imported when a file first needs it."""

import importlib
import io

from memscan.core.errors import MemscanError
from memscan.stores.decoders import sniff, text
from memscan.stores.decoders.pixels import MAX_PACKING_RATIO, Decoded, RefusedError
from memscan.stores.items import ReadOptions

__all__ = ["Decoded", "decode"]

_MODULES = {"tiff": "tiff", "dicom": "dicom", "nifti": "nifti", "npy": "npy"}
_MAX_PACKED_TEXT = 64 * 2**20
_MAX_TAIL = 2**20  # bytes after the array that a header describes
_CHUNK = 2**22


def decode(name: str, data: bytes, options: ReadOptions) -> Decoded:
    """Never raises for a bad file: the result has no images, and says why."""
    kind = sniff.image_format(data)
    try:
        if kind is None and (kind := sniff.compression(data)):
            data = _unpack(data, options)
            kind = sniff.image_format(data)
        if kind is None:
            return text.classify(name, data)
        return importlib.import_module(f"{__name__}.{_MODULES.get(kind, 'raster')}").decode(kind, data, options)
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


def _unpack(data: bytes, options: ReadOptions) -> bytes:
    """Unpack a compressed file, up to a limit that its first bytes set."""
    stream = sniff.unpacked(io.BytesIO(data))
    head = stream.read(sniff.HEAD_BYTES)
    kind = sniff.image_format(head)
    if kind in ("nifti", "npy"):
        limit = importlib.import_module(f"{__name__}.{kind}").claimed_bytes(head, options) + _MAX_TAIL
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

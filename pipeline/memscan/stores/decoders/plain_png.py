"""The commonest PNG, in under half of Pillow's time: 8 bits, one frame, no palette, nothing that changes its pixels."""

import struct
import zlib

import imagecodecs
import numpy as np
from numba import njit

_HEADER = struct.Struct(">8x I4s IIBB3s")  # IHDR's length and name, width, height, depth, colour type, methods
_CHUNK = struct.Struct(">I4s")
_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}  # by colour type
_PLAIN_CHUNKS = frozenset({b"IHDR", b"IDAT", b"IEND", b"pHYs", b"gAMA", b"cHRM", b"sRGB", b"tIME", b"bKGD", b"sBIT"})
_MOST_PIXELS = 2**24  # a larger image would be held twice
_SUB, _UP, _PAETH = 1, 2, 4  # a row's filters. 0 is none, and 3 the average


def plain_png(data: bytes, max_pixels: int) -> np.ndarray | None:
    """H×W or H×W×C. None for any other PNG and for a damaged one, which Pillow then reads or refuses."""
    try:
        _, first, width, height, depth, colour, methods = _HEADER.unpack_from(data)
        plain = first == b"IHDR" and depth == 8 and colour in _CHANNELS and not any(methods)
        if not (plain and 0 < width * height <= min(max_pixels, _MOST_PIXELS) and (packed := _image_data(data))):
            return None
        channels = _CHANNELS[colour]
        rows = np.empty((height, 1 + width * channels), np.uint8)
        if len(imagecodecs.deflate_decode(packed, out=rows.data.cast("B"))) != rows.size:
            return None
    except (struct.error, imagecodecs.DeflateError):
        return None
    pixels = np.empty((height, width, channels) if channels > 1 else (height, width), np.uint8)
    return pixels if _unfilter(rows, pixels.reshape(height, -1), channels) else None


def _image_data(data: bytes) -> bytes | None:
    pieces: list[memoryview] = []
    view, at, name = memoryview(data), 8, b""
    while name != b"IEND":
        previous, (length, name) = name, _CHUNK.unpack_from(data, at)
        end = at + _CHUNK.size + length
        if name not in _PLAIN_CHUNKS or zlib.crc32(view[at + 4 : end]).to_bytes(4) != data[end : end + 4]:
            return None
        if (name == b"IHDR" and previous) or (name == b"IDAT" and pieces and previous != name):
            return None
        if name == b"IDAT":
            pieces.append(view[at + _CHUNK.size : end])
        at = end + 4
    return b"".join(pieces)


@njit(cache=True, nogil=True)
def _unfilter(rows: np.ndarray, pixels: np.ndarray, channels: int) -> bool:
    """Each of `rows` is its filter's number and then its bytes. False if a number is unknown."""
    length = pixels.shape[1]
    above = np.zeros(length, np.uint8)
    for y in range(len(rows)):
        kind, stored, row = rows[y, 0], rows[y, 1:], pixels[y]
        if kind > _PAETH:
            return False
        if kind in (0, _UP):
            for at in range(length):
                row[at] = stored[at] + (above[at] if kind == _UP else 0)
        for channel in range(0 if kind in (0, _UP) else channels):
            left = corner = 0
            for at in range(channel, length, channels):
                x = np.uint64(at)  # unsigned, so that no index is tested for its sign
                up = int(above[x])
                if kind == _PAETH:  # the standard's choice, in a form that has no branch to mispredict
                    low, high, threshold = min(left, up), max(left, up), 3 * corner - left - up
                    guess = high if threshold <= low else (low if high <= threshold else corner)
                else:
                    guess = left if kind == _SUB else (left + up) >> 1
                left, corner = (int(stored[x]) + guess) & 0xFF, up
                row[x] = left
        above = row
    return True

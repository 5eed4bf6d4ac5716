"""Examine the bytes of a file that are not its pixels: each is text, a picture, too plain to be one, or a gap."""

import base64
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from memscan.stores.content.numbers import can_be_picture
from memscan.stores.decoders import segments, sniff, text
from memscan.stores.decoders.pixels import PROFILE, Decoded, Expected, Picture
from memscan.stores.items import SLACK, Text

_MOST_EMBEDDED = 4096  # pictures in one place
_FLOAT_PIXELS = (1e-3, 1e5)  # other bytes that are read as floats are mostly far larger or smaller
_WINDOW = 512  # bytes
_COMPRESSED = 195  # different values in a window: random bytes have about 221, and headers under 150
_BASE64_PICTURE = re.compile(rb"(?:/9j/|iVBORw0KGgo)(?:[A-Za-z0-9+/\r\n]+|&#xA;)*+=*")  # such as XMP's thumbnail
_WORDS = re.compile(rb"(?:[ -~]|[\xc2-\xef][\x80-\xbf]{1,2}){4,}")
_WIDE_WORDS = re.compile(rb"(?:[ -~]\0){3,}[ -~]?")  # UTF-16, in either byte order


def examine_extras(decoded: Decoded, decode: Callable[[bytes], Decoded]) -> None:
    """Turn `decoded.extras` into its `texts` and `parts`. `decode` opens an embedded file."""
    joined = defaultdict(list)  # a picture may be spread over several chunks
    for place, data, expected in decoded.extras:
        joined[place, expected].append(data)
    decoded.extras = []
    for (place, expected), pieces in joined.items():
        files, rest = _embedded_files(b"".join(pieces), expected)
        if place == PROFILE and b"acsp" not in rest[:SLACK]:  # the signature of a true one
            expected = Expected.NOTHING
        for file in files:
            _add_embedded(decoded, place, decode(file))
        words, suspect = _read(rest, expected)
        if words:
            decoded.texts.append(Text(place, words))
        if suspect:
            decoded.parts.append(Picture(None, place, f"{len(rest):,} bytes that may hold a picture ({place})"))


def _embedded_files(data: bytes, expected: Expected) -> tuple[list[bytes], bytes]:
    """The files in `data`, and what is left without them."""
    if len(data) < SLACK // 4:
        return [], data
    if expected is Expected.NOTHING and len(data) > SLACK and sniff.image_format(data) not in (None, *segments.KINDS):
        return [data], b""
    files: list[bytes] = []
    rest, at = [], 0
    while len(files) < _MOST_EMBEDDED and (start := sniff.find_picture(data, at)) is not None:
        try:
            end = segments.walk(sniff.image_format(data[start : start + 16]) or "", data, start)[1]
        except (IndexError, struct.error):
            end = len(data)
        rest.append(data[at:start])
        at = max(end, start + 1)
        files.append(data[start:at])
    left = b"".join([*rest, data[at:]])
    for encoded in _BASE64_PICTURE.findall(left)[:_MOST_EMBEDDED]:
        if len(encoded) > SLACK:
            files.append(base64.b64decode(encoded.replace(b"&#xA;", b"").rstrip(b"=") + b"==="))
            left = left.replace(encoded, b" ")
    return files, left


def _add_embedded(decoded: Decoded, place: str, inner: Decoded) -> None:
    part = f"picture in {place}"
    if not inner.images:
        decoded.parts.append(Picture(None, part, f"{inner.reason} ({place})"))
    for picture in [*inner.images, *inner.parts]:
        decoded.parts.append(Picture(picture.pixels, part, picture.problem, picture.frames, picture.extra_view))
    decoded.texts += inner.texts


def _read(data: bytes, expected: Expected) -> tuple[str, bool]:
    """The words in `data`, and whether it may hold a picture."""
    data = data.strip(b"\0")
    if text.is_text(data):
        return data.decode(errors="replace"), len(data) > SLACK and text.hidden_picture(data) is not None
    runs = [*_WORDS.findall(data), *(run.replace(b"\0", b"") for run in _WIDE_WORDS.findall(data))]
    words = b"\n".join(runs)
    return words.decode(errors="replace"), len(data) > SLACK and _may_be_picture(data, words, expected)


def _may_be_picture(data: bytes, words: bytes, expected: Expected) -> bool:
    values = np.frombuffer(data, np.uint8)
    if expected is Expected.NOTHING:
        return bool(values.min() != values.max())
    if expected is Expected.RECORDS and _is_compressed(values):
        return True
    return any(can_be_picture(run, shaded=True) for run in _readings(data)) or text.hidden_picture(words) is not None


def _readings(data: bytes) -> Iterator[np.ndarray]:
    """As bytes, words and floats, from each offset. From an odd one, words of the other byte order have their shape."""
    for kind in map(np.dtype, ("u1", "<u2", "<f4")):
        for offset in range(kind.itemsize):
            values = np.frombuffer(data, kind, (len(data) - offset) // kind.itemsize, offset)
            with np.errstate(invalid="ignore"):
                values = (
                    np.where(np.abs(values).clip(*_FLOAT_PIXELS) == np.abs(values), values, 0)
                    if kind.kind == "f"
                    else values
                )
            yield values


def _is_compressed(values: np.ndarray) -> bool:
    windows = np.sort(values[: len(values) // _WINDOW * _WINDOW].reshape(-1, _WINDOW), axis=1, kind="stable")
    return bool(np.any(np.count_nonzero(np.diff(windows), axis=1) > _COMPRESSED))

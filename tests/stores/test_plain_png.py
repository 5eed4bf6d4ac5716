"""The quick reader of plain PNG files gives Pillow's pixels, or leaves the file to Pillow."""

import io
import struct
import zlib

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from memscan.stores import MAX_PIXELS
from memscan.stores.decoders.plain_png import plain_png
from support.files import png
from support.pictures import texture, with_chunk


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def filtered(rows, width, colour):
    """Any bytes are a picture, once each row starts with a filter's number."""
    packed = zlib.compress(rows.tobytes())
    chunks = [
        (b"IHDR", struct.pack(">IIBB3x", width, len(rows), 8, colour)),
        (b"IDAT", packed[:9]),
        (b"IDAT", packed[9:]),
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in [*chunks, (b"IEND", b"")])


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.integers(0, 999),
    st.integers(1, 40),
    st.sampled_from([(0, 1), (2, 3), (4, 2), (6, 4)]),
    st.sampled_from([3, 256]),
)
def test_every_filter_gives_pillow_s_pixels(seed, width, layout, levels):
    rng, (colour, channels) = np.random.default_rng(seed), layout
    rows = rng.integers(0, levels, (30, 1 + width * channels), np.uint8)
    rows[:, 0] = rng.integers(0, 5, 30)
    data = filtered(rows, width, colour)
    assert np.array_equal(plain_png(data, MAX_PIXELS), np.asarray(Image.open(io.BytesIO(data))))


def test_anything_unusual_is_left_to_pillow():
    data, rows = png(texture()), np.zeros((30, 31), np.uint8)
    assert plain_png(data, MAX_PIXELS) is not None and plain_png(data, texture().size - 1) is None
    others = [data[:20], data[:-1], data[:99] + b"?" + data[100:], with_chunk(data, b"eXIf", b"MM")]
    others += [
        png(texture().astype(np.uint16)),
        filtered(rows + 5, 30, 0),
        filtered(rows, 29, 0),
        filtered(rows, 31, 0),
    ]
    assert [plain_png(other, MAX_PIXELS) for other in others] == [None] * len(others)

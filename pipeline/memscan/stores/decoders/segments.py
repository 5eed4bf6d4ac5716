"""Walk the chunks of a raster file, for the bytes that are not its pixels and for the place where it ends."""

import re
import struct
import zlib

from memscan.stores.decoders.pixels import PROFILE, Expected, Extra, RefusedError

Walked = tuple[list[Extra], int]

_MAX_INFLATED = 64 * 2**20
_PNG_PIXELS = frozenset({b"IHDR", b"IDAT", b"fdAT", b"fcTL", b"PLTE", b"tRNS"})
_PNG_TABLES = frozenset({b"sPLT", b"hIST", b"iDOT"})
_RAW_PROFILE = re.compile(rb"Raw profile type (\w+)\0\s*\w+\s+\d+\s([0-9a-f\s]+)")  # how ImageMagick keeps EXIF
_JPEG_MARKER = re.compile(rb"\xff[^\0\x01\xd0-\xd8\xff]")  # not a stuffed byte, a restart or padding
_JPEG_END, _JPEG_SCAN, _JPEG_COMMENT, _JPEG_APP0 = 0xD9, 0xDA, 0xFE, 0xE0
_WEBP_PIXELS = frozenset({b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF"})
_BOXES = frozenset({b"ftyp", b"jP  ", b"jp2h", b"jp2c", b"mdat", b"meta", b"moov"})
_BOX_NAME = re.compile(rb"[\w ]{4}")
_BMP_PLAIN = (0, 3, 6)  # compressions whose rows have one length
_BMP_HEADERS = 14 + 124 + 1024  # bytes, at most, with a palette


def walk(kind: str, data: bytes, start: int = 0) -> Walked:
    """The extras of the picture that begins at `start`, and the offset of its end."""
    return _WALKERS[kind](data, start)


def _png(data: bytes, start: int) -> Walked:
    extras, at = [], start + 8
    while at + 8 <= len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        body, at = at + 8, at + length + 12
        if name not in _PNG_PIXELS and length:
            extras.append(_png_chunk(name, data[body : body + length]))
        if name == b"IEND":
            break
    return extras, at


def _png_chunk(name: bytes, body: bytes) -> Extra:
    key, _, rest = body.partition(b"\0")
    if name == b"iCCP":
        return Extra(PROFILE, key + b"\0" + _inflated(rest[1:]), Expected.TABLE)
    if name == b"eXIf":
        return Extra("EXIF", body, Expected.RECORDS)
    if name == b"iTXt":
        *labels, text = rest[2:].split(b"\0", 2)
        text = b" ".join([*filter(None, labels), _inflated(text) if rest[0] else text])
    elif name in (b"tEXt", b"zTXt"):
        text = (_inflated(rest[1:]) if name == b"zTXt" else rest).decode("latin-1").encode()
    else:
        place = f"PNG chunk {name.decode('ascii', 'replace')}"
        return Extra(place, body, Expected.TABLE if name in _PNG_TABLES else Expected.NOTHING)
    if profile := _RAW_PROFILE.fullmatch(key + b"\0" + text):
        expected = Expected.TABLE if profile[1] in (b"icc", b"icm") else Expected.RECORDS
        return Extra("PNG profile", bytes.fromhex("".join(profile[2].decode().split())), expected)
    return Extra("PNG text", key + b": " + text + b"\n")


def _inflated(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    inflated = inflater.decompress(data, _MAX_INFLATED)
    if inflater.unconsumed_tail:
        raise RefusedError(f"a chunk unpacks to more than the limit of {_MAX_INFLATED:,} bytes")
    return inflated + inflater.unused_data


def _jpeg(data: bytes, start: int) -> Walked:
    extras, at, in_scan = [], start + 2, False
    while found := _JPEG_MARKER.search(data, at):
        if not in_scan and found.start() > at:
            extras.append(Extra("JPEG filler", data[at : found.start()]))
        if (marker := found[0][1]) == _JPEG_END:
            return extras, found.end()
        at, in_scan = found.end() + int.from_bytes(data[found.end() : found.end() + 2]), marker == _JPEG_SCAN
        if marker >= _JPEG_APP0:
            extras.append(_jpeg_segment(marker, data[found.end() + 2 : at]))
    return extras, len(data)


def _jpeg_segment(marker: int, body: bytes) -> Extra:
    if body.startswith(b"ICC_PROFILE\0"):
        return Extra(PROFILE, body, Expected.TABLE)
    if body.startswith(b"http://ns.adobe.com/"):
        return Extra("XMP", body.partition(b"\0")[2])
    if marker == _JPEG_COMMENT:
        return Extra("JPEG comment", body)
    return Extra("EXIF" if body.startswith(b"Exif") else f"JPEG APP{marker - _JPEG_APP0}", body, Expected.RECORDS)


def _webp(data: bytes, start: int) -> Walked:
    extras, at = [], start + 12
    end = min(start + 8 + struct.unpack_from("<I", data, start + 4)[0], len(data))
    known = {b"EXIF": ("EXIF", Expected.RECORDS), b"ICCP": (PROFILE, Expected.TABLE)}
    while at + 8 <= end:
        name, length = struct.unpack_from("<4sI", data, at)
        if name not in _WEBP_PIXELS:
            place, expected = known.get(name, (f"WebP chunk {name.decode('ascii', 'replace')}", Expected.NOTHING))
            extras.append(Extra(place, data[at + 8 : at + 8 + length], expected))
        at += 8 + length + length % 2
    return extras, end


def _gif(data: bytes, start: int) -> Walked:
    def after_palette(flags: int, end: int) -> int:
        return end + (3 << (data[flags] & 7) + 1 if data[flags] & 0x80 else 0)

    extras, at = [], after_palette(start + 10, start + 13)
    while data[at : at + 1] in (b"!", b","):
        is_frame, is_timing = data[at : at + 1] == b",", data[at + 1] == 0xF9
        at = after_palette(at + 9, at + 10) + 1 if is_frame else at + 2
        body = bytearray()
        while length := data[at]:
            body += b"" if is_frame else data[at + 1 : at + 1 + length]
            at += 1 + length
        at += 1
        if not is_frame and not (is_timing and len(body) == 4):
            extras.append(Extra("GIF extension", bytes(body) + b"\n"))
    return extras, at + 1


def _bmp(data: bytes, start: int) -> Walked:
    offset, header = struct.unpack_from("<II", data, start + 10)
    if header == 12:  # the oldest header, with short sides
        width, height, bits, compression, size = *struct.unpack_from("<HH2xH", data, start + 18), 0, 0
    else:
        width, height, bits, compression, size = struct.unpack_from("<ii2xHII", data, start + 18)
    if compression in _BMP_PLAIN:
        size = (width * bits + 31) // 32 * 4 * abs(height)
    return [Extra("BMP header", data[start + _BMP_HEADERS : start + offset])], start + offset + size


def _boxes(data: bytes, start: int) -> Walked:
    """AVIF and JPEG 2000."""
    if data.startswith(b"\xff\x4f", start):
        return _codestream(data, start)
    extras, at = [], start
    while at + 8 <= len(data) and _BOX_NAME.fullmatch(name := data[at + 4 : at + 8]):
        length = int.from_bytes(data[at : at + 4])
        if length == 1:
            length = int.from_bytes(data[at + 8 : at + 16])
        end = at + length if length else len(data)
        if not at + 8 <= end <= len(data):
            break
        if name == b"jp2c":
            comments, used = _codestream(data, at + 8)
            extras += [*comments, Extra("JPEG 2000 filler", data[used:end])]
        elif name not in _BOXES:
            extras.append(Extra(f"box {name.decode()}", data[at + 8 : end], Expected.RECORDS))
        at = end
    return extras, at


def _codestream(data: bytes, start: int) -> Walked:
    extras, at = [], start + 2
    while data[at] == 0xFF and data[at + 1] != 0x90:  # the main header, up to the first tile
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        if data[at + 1] == 0x64:
            extras.append(Extra("JPEG 2000 comment", data[at + 6 : end]))
        at = end
    while data.startswith(b"\xff\x90", at) and (length := int.from_bytes(data[at + 6 : at + 10])):
        at += length
    end = data.find(b"\xff\xd9", at)
    return extras, end + 2 if end >= 0 else len(data)


_WALKERS = {"png": _png, "jpeg": _jpeg, "webp": _webp, "gif": _gif, "bmp": _bmp, "avif": _boxes, "jpeg2000": _boxes}
KINDS = frozenset(_WALKERS)

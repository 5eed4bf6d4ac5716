"""Of the files that are no known image, tell those that are known to hold none from those that might."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from memscan.stores.content.numbers import MIN_NUMBERS, can_be_picture
from memscan.stores.decoders import sniff, unread
from memscan.stores.decoders.pixels import Decoded, Expected, Extra
from memscan.stores.items import ReadOptions, Status, Text

TEXT_SUFFIXES = (".txt", ".json", ".jsonl", ".csv", ".tsv", ".md", ".yaml", ".yml", ".toml", ".xml", ".log", ".cls")
_MARKERS = (".gitkeep", ".keep", ".gitignore", ".nomedia", "_success", ".lock", ".py", "$folder$", ".done")

# Text under such a name stands in for data that is missing: an error page, or a download that never happened.
_DATA_NAME = re.compile(
    r"\.(a?png|jpe?g|jp2|tiff?|bmp|webp|gif|avif|heic|dcm|dicom|ima|nii|np[yz]|h5|hdf5?|pth?|pkl|mat|mh[ad]|nrrd|raw"
    r"|safetensors|bin|mp4|tar|tgz|zip|parquet|pdf|eps|ps)(\.gz|\.bz2|\.xz)?\Z"
)
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]")
_TEXT_FORMATS = re.compile(
    rb"\s*(P[1-7fF]\s+[#\dW]|/\* XPM|#define \w+_width|%PDF|%!PS|NRRD|ObjectType *=|SIMPLE  =|version https://git-lfs)"
)
_EMBEDDED = re.compile(rb"<svg[\s>:]|data:image/|iVBORw0KGgo|/9j/[4t2][A-Za-z0-9+/]{8}|\\pict\b", re.IGNORECASE)
# Each looks behind, so that a run is tried once and the search stays linear. A list of hashes is no picture.
_ENCODED = re.compile(
    rb"(?<![\w+/\\-])[\w+/\\-]{512}|^(?:(?![0-9a-f]{64}\r?$)[A-Za-z0-9+/]{60,78}\r?\n){8}", re.MULTILINE
)
_NUMBER = re.compile(rb"(?<![\w.])-?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:[eE][-+]?\d{1,3})?(?!\w)")
_RECORD_ENDS = (b"\n", b"}", b"]")
_ESCAPE = re.compile(rb"\\+(?:x|u00)([0-9a-fA-F]{2})|\\+([0-3][0-7]{2})")  # as in a bytes literal or a JSON string
_HEX_BYTE = re.compile(rb"(?<![\w.])(?:0x|#)?((?:[0-9a-fA-F]{2}){1,4})(?![\w.])")
_HEX_LETTER = re.compile(rb"(?<![\w.])(?:0x\w|#\w{6}\b|\d[a-fA-F]\b)")
_MIN_ENCODED = 32  # escapes or hexadecimal bytes
_CHUNK = re.compile(rb".{1,4000000}[\w.+-]{0,99}", re.DOTALL)  # a piece of text that ends between numbers


def classify(name: str, data: bytes, options: ReadOptions) -> Decoded:
    name = name.lower()
    if data.startswith(b"\0\0\0\x01Bud1") or name.rpartition("/")[2] == ".ds_store":
        return _metadata("a .DS_Store file", data)
    if data.startswith(b"\0\x05\x16\x07"):
        return _metadata("an AppleDouble file", data)
    if not data:
        status = Status.SKIPPED if name.endswith(TEXT_SUFFIXES + _MARKERS) else Status.UNREADABLE
        return Decoded("empty", status=status, reason="an empty file")
    if known := unread.format_of(name, data):
        return Decoded("unknown", reason=f"its format is {known}, which memscan can't open")
    if not is_text(data):
        return Decoded("unknown", reason="not a format that memscan can open")
    if _DATA_NAME.search(name):
        return Decoded("unknown", reason="its content is not the image or data that its name promises")
    if reason := hidden_picture(data):
        return Decoded("text", reason=reason)
    texts = [Text("text", data.decode(errors="replace"))] if options.ships else []
    return Decoded("text", texts=texts, status=Status.SKIPPED, reason="text")


def _metadata(reason: str, data: bytes) -> Decoded:
    """These keep the names of files that were once beside them, and may keep a preview."""
    extras = [Extra("Finder metadata", data, Expected.RECORDS)]
    return Decoded("metadata", extras=extras, status=Status.SKIPPED, reason=reason)


def is_text(data: bytes) -> bool:
    """Raw bright pixels hold no control code, but are not UTF-8 either."""
    return not _CONTROL.search(data) and data.decode(errors="replace").count("\ufffd") <= len(data) // 5


def hidden_picture(data: bytes) -> str | None:
    """Why a text may carry a picture, if it may."""
    if _TEXT_FORMATS.match(data):
        return "text that describes or points to a picture"
    if _EMBEDDED.search(data) or _ENCODED.search(data):
        return "text with a drawing or encoded data in it"
    if len(data) < MIN_NUMBERS:
        return None
    if hides_picture(_numbers(data), _record_lengths(data)) or any(map(hides_picture, _encoded_bytes(data))):
        return "text with a run of numbers that can be a picture"
    return None


def hides_picture(values: np.ndarray, strides: Iterable[int] = ()) -> bool:
    """Whether numbers can be a picture's values, or the bytes of its file."""
    if values.size < MIN_NUMBERS // 2:
        return False
    with np.errstate(invalid="ignore"):
        as_bytes = values.astype(np.int64).astype(np.uint8).tobytes()
    return sniff.find_picture(as_bytes) is not None or can_be_picture(values, strides)


def _numbers(data: bytes) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.concatenate([np.array(_NUMBER.findall(chunk[0]), np.float32) for chunk in _CHUNK.finditer(data)])


def _record_lengths(data: bytes) -> set[int]:
    """The usual count of numbers in a line, an object and a list, a little past any header."""
    lengths = set()
    for end in _RECORD_ENDS:
        counts = Counter(_NUMBER.subn(b"", record)[1] for record in data[len(data) // 8 :].split(end, 65)[1:-1])
        lengths |= {length for length, _ in counts.most_common(2) if length}
    return lengths


def _encoded_bytes(data: bytes) -> Iterator[np.ndarray]:
    plain, escapes = _ESCAPE.subn(lambda code: bytes([int(code[1], 16) if code[1] else int(code[2], 8)]), data)
    if escapes >= _MIN_ENCODED:
        for escaped, byte in ((b"\\n", b"\n"), (b"\\r", b"\r"), (b"\\t", b"\t"), (b"\\\\", b"\\"), (b'""', b'"')):
            plain = plain.replace(b"\\" + escaped, byte).replace(escaped, byte)
        yield np.frombuffer(plain, np.uint8)
    if next(islice(_HEX_LETTER.finditer(data), _MIN_ENCODED, None), None):
        yield np.frombuffer(bytes.fromhex(b"".join(_HEX_BYTE.findall(data)).decode()), np.uint8)

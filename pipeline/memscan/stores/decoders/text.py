"""Of the files that are no known image, tell those that are known to hold none from those that might."""

import re

from memscan.stores.decoders.pixels import Decoded
from memscan.stores.items import MIN_SIDE, Status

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
# Each looks behind, so that a run is tried once and the search stays linear.
_ENCODED = re.compile(rb"(?<![\w+/\\-])[\w+/\\-]{512}|^(?:[A-Za-z0-9+/]{76}\r?\n){8}", re.MULTILINE)
_NUMERIC = rb'[-+\d.eE\s,;|\[\]()"]'
_NUMBERS = re.compile(rb"(?<!%s)%s{%d,}" % (_NUMERIC, _NUMERIC, 2 * MIN_SIDE))
_NUMBER = re.compile(rb"\d[\d.]*(?:[eE][-+]?\d+)?")


def classify(name: str, data: bytes) -> Decoded:
    name = name.lower()
    if data.startswith(b"\0\0\0\x01Bud1") or name.rpartition("/")[2] == ".ds_store":
        return Decoded("metadata", status=Status.SKIPPED, reason="a .DS_Store file")
    if data.startswith(b"\0\x05\x16\x07"):
        return Decoded("metadata", status=Status.SKIPPED, reason="an AppleDouble file")
    if not data:
        status = Status.SKIPPED if name.endswith(TEXT_SUFFIXES + _MARKERS) else Status.UNREADABLE
        return Decoded("empty", status=status, reason="an empty file")
    if _CONTROL.search(data):
        return Decoded("unknown", reason="not a format that memscan can open")
    if _DATA_NAME.search(name):
        return Decoded("unknown", reason="its content is not the image or data that its name promises")
    if reason := hidden_picture(data):
        return Decoded("text", reason=reason)
    if data.decode(errors="replace").count("\ufffd") > len(data) // 5:  # raw bright pixels hold no control code
        return Decoded("unknown", reason="not a format that memscan can open")
    return Decoded("text", status=Status.SKIPPED, reason="text")


def hidden_picture(data: bytes) -> str | None:
    """Why a text may carry a picture, if it may."""
    if _TEXT_FORMATS.match(data):
        return "text that describes or points to a picture"
    if _EMBEDDED.search(data) or _ENCODED.search(data):
        return "text with a drawing or encoded data in it"
    wide_rows = 0
    for run in _NUMBERS.finditer(data):
        numbers = _NUMBER.subn(b"", run[0])[1]
        # A long column of labels has few numbers in a line, and no brackets.
        wide = numbers > (MIN_SIDE - 2) * (run[0].strip().count(b"\n") + 1)
        # Named rows count if their values vary as pixels do, and as yes-or-no labels don't.
        wide_rows += wide and len(set(_NUMBER.findall(run[0][:4096]))) > MIN_SIDE // 2
        if wide_rows >= MIN_SIDE or (numbers >= MIN_SIDE**2 and (wide or b"[" in run[0])):
            return "text with a matrix of numbers, which can be a picture"
    return None

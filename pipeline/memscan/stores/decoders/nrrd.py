"""NRRD. pynrrd is handed bytes that are already unpacked: it would open any path, and unpack without limit."""

import io
import math
import re
import warnings
from typing import Any

import nrrd
import numpy as np

from memscan.stores.decoders import voxels
from memscan.stores.decoders.arrays import MAX_CHANNELS
from memscan.stores.decoders.pixels import Decoded, Expected, Extra, RefusedError, check_size
from memscan.stores.items import ReadOptions

_LABEL = "NRRD"
_HEADER_END = re.compile(rb"\n[ \t\r]*\n")
_COMPRESSED, _TEXT = ("gzip", "gz", "bzip2", "bz2"), ("ascii", "text", "txt")
_WIDEST_VALUE = 8  # bytes


def data_file(data: bytes) -> str | None:
    """As it is written, since pynrrd drops what isn't ASCII."""
    found = re.search(rb"^data ?file:(.*)", data[: _header_end(data)], re.MULTILINE)
    return found[1].strip().decode(errors="surrogateescape") if found else None


def decode(kind: str, data: bytes, options: ReadOptions) -> Decoded:
    written = data_file(data[: options.header_bytes])
    if written and (written.startswith("LIST") or "%" in written):
        raise RefusedError("an NRRD header whose slices are in separate files, which memscan can't open")
    text, body = voxels.parts_of(_LABEL, data, _header_end(data), bool(written), options)
    header = nrrd.read_header(io.BytesIO(text))
    sizes, encoding = header["sizes"].tolist(), header["encoding"].lower()
    steps = _steps(header, sizes)
    check_size(sizes[1:] if 0 not in steps and sizes[0] <= MAX_CHANNELS else sizes, options)
    if encoding not in ("raw", *_COMPRESSED, *_TEXT):
        raise RefusedError("an NRRD file in an encoding that memscan can't open, such as hex")

    lines, skip = (header.get(f"{unit} skip", header.get(f"{unit}skip", 0)) for unit in ("line", "byte"))
    *skipped, body = body.split(b"\n", max(lines, 0))
    extras = [voxels.as_text(_LABEL, text), Extra("NRRD data before its pixels", b"\n".join(skipped), Expected.RECORDS)]
    if encoding in _COMPRESSED:
        body, outside = voxels.unpacked(_LABEL, body, math.prod(sizes) * _WIDEST_VALUE)
        extras += outside
    layout = {name: header[name] for name in ("type", "dimension", "sizes", "endian") if name in header}
    layout |= {"encoding": "ascii" if encoding in _TEXT else "raw", "byte skip": skip}
    stream = io.BytesIO(body)
    with warnings.catch_warnings(action="error"):  # NumPy only warns of text that isn't numbers
        array = nrrd.read_data(layout, stream)
    size = len(body) - skip if encoding in _TEXT else array.nbytes
    extras += voxels.around(_LABEL, body, stream.tell() - size, size)
    return Decoded(kind, voxels.pictures_in_space(array, steps, _to_ras(header), options), extras=extras)


def _header_end(data: bytes) -> int:
    return found.end() if (found := _HEADER_END.search(data)) else len(data)


def _steps(header: dict[str, Any], sizes: list[int]) -> dict[int, np.ndarray]:
    directions = enumerate(header.get("space directions", ()))
    if steps := {axis: step for axis, step in directions if step is not None and np.isfinite(step).all()}:
        return steps
    kinds = header.get("kinds", ())
    axes = [axis for axis, kind in enumerate(kinds) if kind.lower() in ("domain", "space")]
    if len(axes) < 2:
        axes = list(range(len(sizes) > 2 and sizes[0] <= MAX_CHANNELS, len(sizes)))
    spacings = np.nan_to_num(header.get("spacings", np.ones(len(sizes))), nan=1)
    return {axis: spacings[axis] * unit for axis, unit in zip(axes, np.eye(3), strict=False)}


def _to_ras(header: dict[str, Any]) -> np.ndarray:
    """A file that names no patient's space is taken as LPS, as ITK takes it."""
    space = header.get("space", "").lower()
    if space.startswith(("right-anterior", "ras")):
        return np.eye(4)
    return np.diag([-1.0, 1, 1, 1]) if space.startswith(("left-anterior", "las")) else voxels.LPS_TO_RAS

"""What NRRD, MetaImage and Analyze share: a header, and then the values, plain or compressed."""

import bz2
import math
import zlib
from collections.abc import Sequence

import numpy as np

from memscan.stores.decoders import sniff
from memscan.stores.decoders.arrays import MAX_CHANNELS
from memscan.stores.decoders.pixels import AFTER_THE_END, Expected, Extra, Picture, RefusedError, numeric
from memscan.stores.decoders.volumes import from_volume
from memscan.stores.items import ReadOptions

LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])
_MAX_SPARE = 2**24  # bytes that a compressed stream may hold besides its values
_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32


def parts_of(label: str, data: bytes, end: int, is_detached: bool, options: ReadOptions) -> tuple[bytes, bytes]:
    """The header's bytes, which end at `end` unless they are a file of their own, and those of the data."""
    if is_detached and options.header_bytes is None:
        raise RefusedError(
            f"a detached {label} header whose data file is missing, too large, outside the header's folder or the "
            "store, or in a tar"
        )
    end = end if options.header_bytes is None else options.header_bytes
    return data[:end], data[end:]


def as_text(label: str, header: bytes) -> Extra:
    """Marked, or its first line would make it an embedded file."""
    return Extra(f"{label} header", b"# " + header)


def unpacked(label: str, data: bytes, claimed: int) -> tuple[bytes, list[Extra]]:
    """One zlib, gzip or bzip2 stream, and the bytes around it."""
    unpacker = bz2.BZ2Decompressor() if sniff.compression(data) == "bzip2" else zlib.decompressobj(_ZLIB_OR_GZIP)
    plain = unpacker.decompress(data, claimed + _MAX_SPARE)
    if not unpacker.eof:
        raise RefusedError(f"a {label} file that is truncated, or unpacks to more than its header claims")
    return plain, [Extra("gzip header", sniff.gzip_header(data)), Extra(AFTER_THE_END, unpacker.unused_data)]


def values_of(label: str, data: bytes, start: int, dtype: np.dtype, shape: Sequence[int]) -> tuple[np.ndarray, int]:
    """With the first axis running fastest, and where they start. A `start` of -1 puts them at the end of the data."""
    size = math.prod(shape) * dtype.itemsize
    start = len(data) - size if start == -1 else start
    if not 0 <= start <= len(data) - size:
        raise RefusedError(f"a truncated {label} file")
    return np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape, order="F"), start


def around(label: str, data: bytes, start: int, size: int) -> list[Extra]:
    """The bytes before and after the values."""
    return [
        Extra(f"{label} data before its pixels", data[:start], Expected.RECORDS),
        Extra(AFTER_THE_END, data[start + size :]),
    ]


def pictures_in_space(
    array: np.ndarray, steps: dict[int, np.ndarray], to_ras: np.ndarray, options: ReadOptions
) -> list[Picture]:
    """`steps` has each axis that runs through space, and its step there. A short first axis besides holds colours."""
    space = list(steps)[:3]
    colours = [0] if 0 not in space and 1 < len(array) <= MAX_CHANNELS else []
    others = [axis for axis in range(array.ndim) if axis not in space + colours]
    shape = (*[array.shape[axis] for axis in space], 1, 1, 1)[:3]
    volume = array.transpose(space + others + colours).reshape(*shape, -1, *[len(array)] * len(colours), order="F")
    affine = np.eye(4)
    for number, axis in enumerate(space):
        affine[:3, number] = (*steps[axis], 0, 0)[:3]
    if len(space) == 2:
        affine[:3, 2] = np.cross(affine[:3, 0], affine[:3, 1])
    return from_volume(numeric(volume), to_ras @ affine, options, bool(colours))

"""NumPy's own file of one array."""

import io
import math

import numpy as np

from memscan.stores.decoders.arrays import MAX_CHANNELS, Keep, decode_arrays
from memscan.stores.decoders.pixels import Decoded, Extra, RefusedError, check_size
from memscan.stores.items import ReadOptions


def _header(data: bytes, options: ReadOptions) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    stream = io.BytesIO(data)
    first_version = np.lib.format.read_magic(stream) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    if dtype.kind not in "buifcUS":
        raise RefusedError("an array of objects or records, which isn't opened")
    check_size(shape[:-1] if len(shape) > 2 and 0 < shape[-1] <= MAX_CHANNELS else shape, options)
    return shape, fortran, dtype, stream.tell()


def claimed_bytes(head: bytes, options: ReadOptions) -> int:
    shape, _, dtype, offset = _header(head, options)
    return offset + math.prod(shape) * dtype.itemsize


def decode(kind: str, data: bytes, options: ReadOptions) -> Decoded:
    decoded = decode_arrays(kind, [(None, _array(data, options))], options)
    decoded.extras.append(Extra("npy header", data[np.lib.format.MAGIC_LEN + 4 : _header(data, options)[3]]))
    return decoded


def without_rows(data: bytes, keep: Keep, options: ReadOptions) -> bytes:
    array = _array(data, options)
    rows = keep(len(array))
    return data if rows is None else to_bytes(array[rows])


def to_bytes(array: np.ndarray) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


def _array(data: bytes, options: ReadOptions) -> np.ndarray:
    shape, fortran, dtype, offset = _header(data, options)
    if len(data) != claimed_bytes(data, options):
        raise RefusedError("an npy file that is truncated, or has more data after its array")
    return np.frombuffer(data, dtype, offset=offset).reshape(shape, order="F" if fortran else "C")

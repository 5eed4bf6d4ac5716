"""NumPy's own file of one array."""

import io
import math

import numpy as np

from memscan.stores.decoders.arrays import MAX_CHANNELS, Keep, batch_of, decode_arrays
from memscan.stores.decoders.pixels import Decoded, Extra, Picture, RefusedError, check_size, numeric
from memscan.stores.items import BatchRows, ReadOptions


def header_of(data: bytes, options: ReadOptions) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """The shape, whether it is in Fortran's order, the type, and where the values start."""
    stream = io.BytesIO(data)
    first_version = np.lib.format.read_magic(stream) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    if dtype.kind not in "buifcUS":
        raise RefusedError("an array of objects or records, which isn't opened")
    check_size(shape[:-1] if len(shape) > 2 and 0 < shape[-1] <= MAX_CHANNELS else shape, options)
    return shape, fortran, dtype, stream.tell()


def claimed_bytes(head: bytes, options: ReadOptions) -> int:
    shape, _, dtype, offset = header_of(head, options)
    return offset + math.prod(shape) * dtype.itemsize


def decode(kind: str, data: bytes, options: ReadOptions) -> Decoded:
    if options.rows:
        decoded = Decoded(kind, _some_rows(data, options.rows, options))
    else:
        decoded = decode_arrays(kind, [(None, _array(data, options))], options)
    decoded.extras.append(Extra("npy header", data[np.lib.format.MAGIC_LEN + 4 : header_of(data, options)[3]]))
    return decoded


def without_rows(data: bytes, keep: Keep, options: ReadOptions) -> bytes:
    array = _array(data, options)
    rows = keep(len(array))
    return data if rows is None else to_bytes(array[rows])


def to_bytes(array: np.ndarray) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


def filled(array: np.ndarray, fill: tuple[float, float] | None) -> np.ndarray:
    """As `numeric` would leave these rows of a batch whose finite values have this range."""
    return np.nan_to_num(array, nan=fill[0], neginf=fill[0], posinf=fill[1]) if fill else array


def _some_rows(data: bytes, rows: BatchRows, options: ReadOptions) -> list[Picture]:
    shape, _, dtype, offset = header_of(data, options)
    array = np.frombuffer(data, dtype, offset=offset).reshape(rows.length, *(side for side in shape[1:] if side > 1))
    array = numeric(filled(array, rows.fill))
    pictures = batch_of(np.moveaxis(array, 1, -1) if rows.channels_first else array, options, has_rows=True)
    for picture in pictures:
        picture.row, picture.rows = rows.first + (picture.row or 0), shape[0]
    return pictures


def _array(data: bytes, options: ReadOptions) -> np.ndarray:
    shape, fortran, dtype, offset = header_of(data, options)
    if len(data) != claimed_bytes(data, options):
        raise RefusedError("an npy file that is truncated, or has more data after its array")
    return np.frombuffer(data, dtype, offset=offset).reshape(shape, order="F" if fortran else "C")

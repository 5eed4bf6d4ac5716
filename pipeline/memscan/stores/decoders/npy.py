"""NumPy arrays, whose axes have no names: the layout is told from the shape."""

import io
import math

import numpy as np

from memscan.stores.decoders.pixels import Decoded, RefusedError, check_size, numeric, other_views, slices, usable_plane
from memscan.stores.items import ReadOptions

_MAX_CHANNELS = 4


def _header(data: bytes, options: ReadOptions) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    stream = io.BytesIO(data)
    first_version = np.lib.format.read_magic(stream) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    if dtype.kind not in "buifc":
        raise RefusedError("an array of objects, records or text, which isn't opened")
    check_size(shape[:-1] if len(shape) > 2 and 0 < shape[-1] <= _MAX_CHANNELS else shape, options)
    return shape, fortran, dtype, stream.tell()


def claimed_bytes(head: bytes, options: ReadOptions) -> int:
    shape, _, dtype, offset = _header(head, options)
    return offset + math.prod(shape) * dtype.itemsize


def decode(kind: str, data: bytes, options: ReadOptions) -> Decoded:
    shape, fortran, dtype, offset = _header(data, options)
    if len(data) != claimed_bytes(data, options):
        raise RefusedError("an npy file that is truncated, or has more data after its array")
    array = numeric(np.frombuffer(data, dtype, offset=offset).reshape(shape, order="F" if fortran else "C").squeeze())
    if array.ndim < 2:
        raise RefusedError("an array of one dimension, which may be a flattened picture")
    colour = array.ndim > 2 and array.shape[-1] <= _MAX_CHANNELS
    axes = range(array.ndim - colour)
    # The last two axes are the picture, except in H×H×N.
    slices_last = len(axes) == 3 and array.shape[0] == array.shape[1] != array.shape[2]
    plane = (0, 1) if slices_last else tuple(axes[-2:])
    if len(axes) == 3 and options.slice_axis != "axial":  # the other two ways to slice it, in the order of the axes
        across = plane[options.slice_axis == "sagittal"]
        plane = tuple(axis for axis in axes if axis != across)
    plane = usable_plane(array.shape, plane, axes)
    extra_views = other_views(array, plane, axes, colour) if options.all_axes else []
    return Decoded(kind, slices(array, plane, colour), extra_views)

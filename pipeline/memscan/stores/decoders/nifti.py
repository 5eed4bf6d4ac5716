"""NIfTI-1 and NIfTI-2, turned to one anatomical orientation before slicing."""

import io
import math
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from memscan.stores.decoders.pixels import (
    AFTER_THE_END,
    Decoded,
    Expected,
    Extra,
    RefusedError,
    check_size,
    numeric,
    other_views,
    rescaled,
    slices,
    usable_plane,
    volume_of,
)
from memscan.stores.items import ReadOptions

# The volume is held as time × z × y × x.
_PLANES = {"axial": (2, 3), "coronal": (1, 3), "sagittal": (1, 2)}
_SPACE = (1, 2, 3)
_MAX_HEADER_BYTES = 256 * 2**20


def _header(data: bytes, options: ReadOptions) -> Any:
    kind = nibabel.Nifti2Header if data[4:7] == b"n+2" else nibabel.Nifti1Header
    header = kind(io.BytesIO(data).read(kind.sizeof_hdr), check=False)
    check_size(header.get_data_shape(), options)
    if header.get_data_offset() > _MAX_HEADER_BYTES:
        raise RefusedError("a nifti file with more than 256 MB before its pixels")
    return header


def _offset(header: Any) -> int:
    return max(header.get_data_offset(), header.single_vox_offset)


def claimed_bytes(head: bytes, options: ReadOptions) -> int:
    header = _header(head, options)
    return _offset(header) + math.prod(header.get_data_shape()) * header.get_data_dtype().itemsize


def decode(kind: str, data: bytes, options: ReadOptions) -> Decoded:
    header = _header(data, options)
    if len(data) < claimed_bytes(data, options):
        raise RefusedError("a truncated nifti file")
    shape = header.get_data_shape()
    volume = np.frombuffer(data, header.get_data_dtype(), math.prod(shape), _offset(header))
    volume = volume.reshape((*(*shape, 1, 1)[:3], -1), order="F")
    volume = nibabel.orientations.apply_orientation(volume, _orientation(header)).T
    if colour := volume.dtype.names is not None:
        volume = structured_to_unstructured(volume)
    else:
        volume = rescaled(numeric(volume), float(header["scl_slope"]), float(np.nan_to_num(header["scl_inter"])))
    plane = usable_plane(volume.shape, _PLANES[options.slice_axis], _SPACE)
    extra_views = other_views(volume, plane, _SPACE, colour) if options.all_axes else []
    # Anterior or superior goes on top.
    images = volume_of([image[::-1] for image in slices(volume, plane, colour)], [view[::-1] for view in extra_views])
    extras = [
        *(Extra(f"NIfTI {name}", header[name].tobytes()) for name in header if header[name].dtype.kind == "S"),
        Extra("NIfTI extension", data[header.single_vox_offset : _offset(header)], Expected.RECORDS),
        Extra(AFTER_THE_END, data[claimed_bytes(data, options) :]),
    ]
    return Decoded(kind, images, extras=extras)


def _orientation(header: Any) -> np.ndarray:
    """How to reach RAS. A header that doesn't say leaves the axes as they are stored."""
    as_stored = nibabel.orientations.axcodes2ornt("RAS")
    if not header["sform_code"] and not header["qform_code"]:
        return as_stored
    try:
        orientation = nibabel.orientations.io_orientation(header.get_best_affine())
    except (ValueError, nibabel.spatialimages.HeaderDataError):
        return as_stored
    return orientation if np.isfinite(orientation).all() else as_stored

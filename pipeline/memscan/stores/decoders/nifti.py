"""NIfTI-1 and NIfTI-2, turned to one anatomical orientation before slicing."""

import io
import math
from contextlib import suppress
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
    rescaled,
)
from memscan.stores.decoders.volumes import from_volume, is_usable
from memscan.stores.items import ReadOptions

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
    if colour := volume.dtype.names is not None:
        volume = structured_to_unstructured(volume)
    else:
        volume = rescaled(numeric(volume), float(header["scl_slope"]), float(np.nan_to_num(header["scl_inter"])))
    images = from_volume(volume, _affine(header), options, colour)
    extras = [
        *(Extra(f"NIfTI {name}", header[name].tobytes()) for name in header if header[name].dtype.kind == "S"),
        Extra("NIfTI extension", data[header.single_vox_offset : _offset(header)], Expected.RECORDS),
        Extra(AFTER_THE_END, data[claimed_bytes(data, options) :]),
    ]
    return Decoded(kind, images, extras=extras)


def _affine(header: Any) -> np.ndarray:
    """A header that gives no orientation leaves the axes as they are stored, and still gives their spacing."""
    if header["sform_code"] or header["qform_code"]:
        with suppress(ValueError, nibabel.spatialimages.HeaderDataError):
            if is_usable(affine := header.get_best_affine()):
                return affine
    return np.diag([*np.abs(header["pixdim"][1:4]), 1])

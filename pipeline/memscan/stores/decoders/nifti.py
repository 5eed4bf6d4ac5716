"""NIfTI-1, NIfTI-2 and Analyze, which they grew out of, turned to one anatomical orientation before slicing."""

import io
import math
import re
from contextlib import suppress
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from memscan.stores.decoders import sniff, voxels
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
_HEADERS: dict[bytes, Any] = {
    rb"....n[+i]2": nibabel.Nifti2Header,
    rb".{344}n[+i]1": nibabel.Nifti1Header,
    rb"": nibabel.Spm99AnalyzeHeader,
}


def _header(data: bytes, options: ReadOptions) -> Any:
    kind = next(kind for magic, kind in _HEADERS.items() if re.match(magic, data, re.DOTALL))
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
    label = "NIfTI" if "magic" in header else "Analyze"
    extras = [Extra(f"{label} {name}", header[name].tobytes()) for name in header if header[name].dtype.kind == "S"]
    shape, dtype = header.get_data_shape(), header.get_data_dtype()
    if kind == "analyze":  # or NIfTI as a pair of files
        text, data = voxels.parts_of(label, data, 0, True, options)
        start, size = header.get_data_offset(), math.prod(shape) * dtype.itemsize
        if sniff.compression(data) and len(data) != start + size:
            data, outside = voxels.unpacked(label, data, start + size)
            extras += outside
        extension = text[header.sizeof_hdr :] + data[:start]
    else:
        start = _offset(header)
        extension = data[header.single_vox_offset : start]
    volume, _ = voxels.values_of(kind, data, start, dtype, shape)
    extras += [
        Extra(f"{label} extension", extension, Expected.RECORDS),
        Extra(AFTER_THE_END, data[start + volume.nbytes :]),
    ]
    volume = volume.reshape((*(*shape, 1, 1)[:3], -1), order="F")
    if colour := volume.dtype.names is not None:
        volume = structured_to_unstructured(volume)
    else:
        intercept = float(np.nan_to_num(header.get("scl_inter", 0)))
        volume = rescaled(numeric(volume), float(header["scl_slope"]), intercept)
    return Decoded(kind, from_volume(volume, _affine(header), options, colour), extras=extras)


def _affine(header: Any) -> np.ndarray:
    """A header that gives no orientation leaves the axes as they are stored, and still gives their spacing."""
    if "magic" not in header:
        return header.get_base_affine()
    if header["sform_code"] or header["qform_code"]:
        header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1  # the standard reads 0 as 1, and nibabel refuses it
        header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
        with suppress(ValueError, nibabel.spatialimages.HeaderDataError):
            if is_usable(affine := header.get_best_affine()):
                return affine
    return np.diag([*np.abs(header["pixdim"][1:4]), 1])

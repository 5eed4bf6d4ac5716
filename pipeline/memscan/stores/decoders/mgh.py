"""FreeSurfer's MGH, which is MGZ once it is compressed."""

import math
from typing import Any

import numpy as np
from nibabel.freesurfer import mghformat

from memscan.stores.decoders import voxels
from memscan.stores.decoders.pixels import Decoded, Expected, Extra, check_size, numeric
from memscan.stores.decoders.volumes import from_volume
from memscan.stores.items import ReadOptions

_FIELDS = mghformat.header_dtype.itemsize  # bytes. The rest of the header is unused


def _header(data: bytes, options: ReadOptions) -> Any:
    header = mghformat.MGHHeader(data[:_FIELDS], check=False)
    check_size(header.get_data_shape(), options)
    return header


def claimed_bytes(head: bytes, options: ReadOptions) -> int:
    header = _header(head, options)
    return mghformat.DATA_OFFSET + math.prod(map(int, header.get_data_shape())) * header.get_data_dtype().itemsize


def decode(kind: str, data: bytes, options: ReadOptions) -> Decoded:
    header = _header(data, options)
    shape = list(map(int, header.get_data_shape()))
    volume, start = voxels.values_of("MGH", data, mghformat.DATA_OFFSET, header.get_data_dtype(), shape)
    # The tags after the values keep the commands that made the file, with their paths.
    tags = Extra("MGH tags", data[_FIELDS:start] + data[start + volume.nbytes :], Expected.RECORDS)
    affine = header.get_affine() if header["goodRASFlag"] else np.eye(4)
    return Decoded(kind, from_volume(numeric(volume), affine, options), extras=[tags])

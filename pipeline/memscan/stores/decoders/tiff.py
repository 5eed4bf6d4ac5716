"""TIFF: every page and sub-page, at any depth."""

import io
import math
import struct
from contextlib import suppress
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from memscan.stores.decoders.pixels import (
    Decoded,
    Expected,
    Extra,
    RefusedError,
    check_size,
    inverted,
    numeric,
    outside,
    upright,
)
from memscan.stores.decoders.volumes import from_frames
from memscan.stores.items import ReadOptions

_ORIENTATION = 274
_CODES = tifffile.TIFF.TAGS
_LAYOUT = {
    _CODES[name]
    for name in ("StripOffsets", "StripByteCounts", "TileOffsets", "TileByteCounts", "ColorMap", "JPEGTables")
}
_TABLES = {_CODES[name] for name in ("InterColorProfile", "TransferFunction", "IJMetadata")}
_DIRECTORIES = {_CODES[name] for name in ("ExifTag", "GPSTag")}
_KIND = tifffile.PHOTOMETRIC
_JPEG = (tifffile.COMPRESSION.OJPEG, tifffile.COMPRESSION.JPEG)


def decode(kind: str, data: bytes, options: ReadOptions) -> Decoded:
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        pages: list[Any] = [page.aspage() for page in file.pages]
        pages += [inner.aspage() for page in pages for inner in page.pages or ()]
        # tifffile ends quietly at a page that lies past the end of the file, and fills missing strips with zeros.
        following = struct.unpack_from(file.tiff.offsetformat, data, file.pages.next_page_offset or 0)[0]
        ends = (sum(strip) for page in pages for strip in zip(page.dataoffsets, page.databytecounts, strict=True))
        if following or max(ends) > len(data):
            raise RefusedError("a truncated tiff file")
        check_size([sum(page.size // min(page.samplesperpixel, 4) for page in pages)], options)
        for page in pages:
            check_size(page.chunks[:2], options)
        if len(pages) == 1 and file.series[0].size > pages[0].size:  # ImageJ describes only a stack's first page
            check_size([file.series[0].size], options)
            blocks = [(pages[0], block) for block in file.series[0].asarray().reshape(-1, *pages[0].shaped)]
        elif len(pages) < (file.imagej_metadata or {}).get("images", 0):
            raise RefusedError("a truncated tiff file")
        else:
            blocks = [(page, page.asarray(squeeze=False, maxworkers=1)) for page in pages]
        frames = [frame for page, block in blocks for frame in _frames(page, block)]
        extras = _extras(file, pages, data) if options.ships else []
        return Decoded(
            kind, from_frames(frames, options, may_be_batch=True, affine=_affine(file, pages[0])), extras=extras
        )


def _affine(file: Any, page: Any) -> np.ndarray:
    """From (page, row, column). Only ImageJ says how far apart its pages lie: others' are a pixel apart."""
    steps = np.ones(4)
    if spacing := (file.imagej_metadata or {}).get("spacing"):
        with suppress(ValueError, TypeError, ZeroDivisionError):
            across, down = page.resolution  # pixels in a unit
            steps[:3] = 1 / across, 1 / down, spacing
    return np.diag(steps)[:, [2, 1, 0, 3]]


def _extras(file: Any, pages: list[Any], data: bytes) -> list[Extra]:
    """The tags that can hold text or data, and the bytes that no page or tag points to."""
    extras, used = [], []
    if len(pages) == 1 and file.series[0].dataoffset is not None:
        used.append((file.series[0].dataoffset, file.series[0].nbytes))
    for page in pages:
        used += zip(page.dataoffsets, page.databytecounts, strict=True)
        used.append((page.offset, file.tiff.tagnosize + len(page.tags) * file.tiff.tagsize))
        for tag in page.tags.values():
            if tag.code not in _DIRECTORIES:
                used.append((tag.valueoffset, tag.valuebytecount))
            if tag.code not in _LAYOUT and (tag.valuebytecount > 8 or tag.dtype == tifffile.DATATYPE.ASCII):
                value = data[tag.valueoffset : tag.valueoffset + tag.valuebytecount].rstrip(b"\0") + b"\n"
                extras.append(
                    Extra(f"TIFF {tag.name}", value, Expected.TABLE if tag.code in _TABLES else Expected.RECORDS)
                )
    return [*extras, Extra("TIFF data outside its pages", outside(data, used), Expected.RECORDS)]


def _frames(page: Any, block: np.ndarray) -> list[np.ndarray]:
    """`block` is separate samples × depth × H × W × interleaved samples."""
    samples = math.prod(block.shape[::4])
    stack = np.moveaxis(block, 0, -1).reshape(*block.shape[1:4], samples)
    if page.photometric == _KIND.PALETTE:
        stack = np.concatenate([page.colormap.T[stack[..., 0].astype(np.uint16)], stack[..., 1:]], axis=-1)
    stack = numeric(stack)
    if page.photometric == _KIND.MINISWHITE:
        stack = np.concatenate([inverted(stack[..., :1]), stack[..., 1:]], axis=-1)
    frames = list(stack)
    if stack.dtype == np.uint8:
        # JPEG's own decoder has already left YCbCr.
        if page.photometric == _KIND.YCBCR and samples == 3 and page.compression not in _JPEG:
            frames = [_to_rgb(frame, "YCbCr") for frame in frames]
        elif page.photometric == _KIND.SEPARATED and samples == 4:
            frames = [_to_rgb(frame, "CMYK") for frame in frames]
    if stack.shape[-1] == 1 or stack.shape[-1] > 4:  # more than four samples are slices, not colours
        frames = [frame[..., channel] for frame in frames for channel in range(stack.shape[-1])]
    return [upright(frame, page.tags.valueof(_ORIENTATION)) for frame in frames]


def _to_rgb(frame: np.ndarray, mode: str) -> np.ndarray:
    return np.asarray(Image.frombytes(mode, frame.shape[1::-1], frame.tobytes()).convert("RGB"))

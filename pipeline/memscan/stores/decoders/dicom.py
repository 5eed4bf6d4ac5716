"""DICOM: the stored values of every frame. Display windows clip nothing, since all stored values ship."""

import io
import warnings
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import apply_color_lut, get_decoder
from pydicom.pixels.utils import as_pixel_options, get_expected_length, get_nr_frames

from memscan.stores.decoders import dicom_codecs, dicom_geometry, dicom_headers, sniff
from memscan.stores.decoders.pixels import (
    AFTER_THE_END,
    MAX_IMAGES,
    MAX_PACKING_RATIO,
    Decoded,
    Extra,
    Picture,
    RefusedError,
    check_size,
    inverted,
    numeric,
    rescaled,
)
from memscan.stores.decoders.volumes import from_frames, square_shape
from memscan.stores.items import MOSAIC, NO_DISPLAY, SLACK, SQUARE_PIXELS, Display, ReadOptions, Status

_OPAQUE_BYTES = 2**16  # a binary element of this size, in a file without pixels, may be a picture
_MAX_INFLATED = 256 * 2**20
_INFLATE_CHUNK = 2**14  # small, since deflate can expand it a thousandfold
_META_GROUP = 2
_UNDEFINED_LENGTH = 0xFFFFFFFF


def decode(kind: str, data: bytes, options: ReadOptions) -> Decoded:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pydicom's warnings quote header values, which are patient data
        _check_deflated(data, options)
        dataset = pydicom.dcmread(io.BytesIO(data), force=True)
        has_pixels = any(name in dataset for name in dicom_headers.PIXELS)
        if not has_pixels:
            _check_pixelless(dataset, len(data))
        elif "TransferSyntaxUID" not in dataset.file_meta:
            implicit = dataset.original_encoding[0]
            dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        syntax = dataset.file_meta.get("TransferSyntaxUID", uid.ExplicitVRLittleEndian)
        header = dicom_headers.read_header(dataset, len(data)) if options.ships else dicom_headers.Header()
        decoded = Decoded(
            kind, extras=header.extras, texts=header.texts, identifiers=dicom_headers.identifiers(dataset)
        )
        if has_pixels:
            _add_images(decoded, dataset, _frames(dataset, syntax, options), options)
            decoded.display = _display(dataset)
            decoded.extras += _beyond_the_pixels(dataset, syntax) if options.ships else []
        else:
            _check_for_documents(dataset, options)
            decoded.status, decoded.reason = Status.SKIPPED, "a DICOM file without pixels"
        if header.unread > SLACK:
            decoded.parts.append(Picture(None, AFTER_THE_END, f"{header.unread:,} bytes outside its DICOM elements"))
        for item in header.icons:
            encapsulated = "PixelData" in item and item["PixelData"].is_undefined_length
            own = syntax if encapsulated or not syntax.is_compressed else uid.ExplicitVRLittleEndian
            decoded.parts += _beside("DICOM icon", partial(_frames, item, own, options))
        for item, group in header.overlays:
            decoded.parts += _beside("DICOM overlay", partial(_overlay, item, group, options))
        return decoded


def _add_images(decoded: Decoded, dataset: Any, frames: list[np.ndarray], options: ReadOptions) -> None:
    """A generator may have seen a lone frame as it is stored or as a viewer shows it, so both are compared."""
    current = options.format_version > 1
    tiles = dicom_geometry.mosaic_slices(dataset, frames[0]) if current and len(frames) == 1 else []
    if len(slices := tiles or frames) > 1:
        decoded.images = from_frames(slices, options, affine=dicom_geometry.affine_of(dataset, len(slices)))
        if tiles:
            decoded.images.append(Picture(frames[0], MOSAIC, frames=decoded.images[0].frames, accounted_for=True))
        return
    picture = Picture(frames[0], placement=dicom_geometry.placement_of(dataset))
    decoded.images = [picture]
    if current and (shape := square_shape(picture)):
        shown = replace(picture, part=SQUARE_PIXELS, part_of=0, resampled_to=shape, extra_view=True)
        decoded.parts.append(shown)
    named = dict(decoded.identifiers)
    if "SeriesInstanceUID" in named and dicom_geometry.position_of(dataset) is not None:
        picture.series = f"{named['SeriesInstanceUID']} {named.get('PatientID', '')}"
        picture.instance = dicom_geometry.instance_of(dataset)


def _display(dataset: Any) -> Display:
    """In the units of the rescaled frames. An inverted frame has others."""
    if dataset.get("PhotometricInterpretation") != "MONOCHROME2":
        return NO_DISPLAY
    try:
        holder = dicom_geometry.frame_group(dataset, 0, "FrameVOILUTSequence")
        centres, widths = (np.array(holder.get(name, ()), float, ndmin=1) for name in ("WindowCenter", "WindowWidth"))
        windows = [
            (float(middle - width / 2), float(middle + width / 2))
            for middle, width in zip(centres, widths, strict=False)
        ]
        (slope, intercept), padding = _rescale(dataset, 0), dataset.get("PixelPaddingValue")
        return Display(windows, float(np.float32(padding * slope + intercept)) if isinstance(padding, int) else None)
    except (TypeError, ValueError):  # a damaged window is no reason to refuse the pixels
        return NO_DISPLAY


def _beside(part: str, read: Callable[[], list[np.ndarray]]) -> list[Picture]:
    try:
        return [Picture(frame, part) for frame in read()]
    except (AttributeError, KeyError, ValueError, RuntimeError, RefusedError):
        return [Picture(None, part, f"a {part} that can't be decoded")]


def _overlay(dataset: Any, group: int, options: ReadOptions) -> list[np.ndarray]:
    check_size([8 * len(dataset[group, dicom_headers.OVERLAY_DATA].value)], options)
    bits = dataset.overlay_array(group)
    return list(numeric(bits.astype(bool)).reshape(-1, *bits.shape[-2:]))


def _beyond_the_pixels(dataset: Any, syntax: uid.UID) -> list[Extra]:
    """What a decoder passes over in the pixel data: bytes after the last frame, and the bits above BitsStored."""
    if syntax.is_compressed or "PixelData" not in dataset:
        return []
    data, stored = dataset.PixelData, dataset.get("BitsStored")
    frame = get_expected_length(dataset) // get_nr_frames(dataset, warn=False)
    whole = len(data) - len(data) % frame if dataset.BitsAllocated > 1 else get_expected_length(dataset)
    extras = [Extra(AFTER_THE_END, data[whole:])]
    if dataset.BitsAllocated == 16 and stored and stored < 16 and not dataset.get("PixelRepresentation"):
        words = np.frombuffer(data, "<u2" if syntax.is_little_endian else ">u2", whole // 2)
        if words.max() >> stored:
            extras.append(Extra("DICOM bits above BitsStored", (words >> stored).astype(np.uint8).tobytes()))
    return extras


def _check_deflated(data: bytes, options: ReadOptions) -> None:
    """pydicom inflates a deflated file whole, so its size is counted first, without keeping it."""
    if uid.DeflatedExplicitVRLittleEndian.encode() not in data[: sniff.HEAD_BYTES]:
        return
    stream = io.BytesIO(data)
    pydicom.filereader.read_preamble(stream, force=True)
    pydicom.filereader.read_dataset(stream, False, True, stop_when=lambda tag, vr, length: tag.group != _META_GROUP)
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    limit = min(options.max_bytes, max(_MAX_INFLATED, MAX_PACKING_RATIO * len(data)))
    while not inflater.eof and (chunk := stream.read(_INFLATE_CHUNK)):
        if (size := size + len(inflater.decompress(chunk))) > limit:
            raise RefusedError(f"it unpacks to more than the limit of {limit:,} bytes")


def _check_pixelless(dataset: Any, size: int) -> None:
    """pydicom reads a truncated file without complaint, and it then looks like one that never had pixels."""
    if not len(dataset):
        raise RefusedError("a truncated dicom file")
    last = dataset.get_item(max(dataset.keys()), keep_deferred=True)
    deflated = dataset.file_meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian
    if last.is_raw and last.length != _UNDEFINED_LENGTH and not deflated and last.value_tell + last.length != size:
        raise RefusedError("a truncated dicom file")


def _check_for_documents(dataset: Any, options: ReadOptions) -> None:
    """In a release, overlays and large elements are examined one by one instead."""
    for element in dataset.iterall():
        large = isinstance(element.value, bytes) and len(element.value) >= _OPAQUE_BYTES
        if element.keyword == "EncapsulatedDocument" or (
            (large or element.keyword == "OverlayData") and not options.ships
        ):
            raise RefusedError("a DICOM file with a document or other data that may hold a picture")


def _frames(dataset: Any, syntax: uid.UID, options: ReadOptions) -> list[np.ndarray]:
    layout = as_pixel_options(dataset)
    shape = (layout["rows"], layout["columns"])
    check_size((layout["number_of_frames"], *shape), options)
    if layout["number_of_frames"] > MAX_IMAGES:
        raise RefusedError(f"it holds more than {MAX_IMAGES:,} images")
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise RefusedError("a DICOM file in a transfer syntax that memscan can't decode, such as video") from None
    if syntax.is_compressed:
        dicom_codecs.check_frames(dataset, options)
    # Frames beyond NumberOfFrames ship too, and pydicom returns them.
    array, properties = decoder.as_array(dataset, decoding_plugin=dicom_codecs.plugin_for(syntax))
    samples = int(properties["samples_per_pixel"])
    stack = numeric(array).reshape(-1, *shape, *([samples] if samples > 1 else []))
    photometric = dataset.get("PhotometricInterpretation")
    if photometric == "PALETTE COLOR":
        return list(numeric(apply_color_lut(stack, dataset)))
    table = dataset.get("ModalityLUTSequence")
    if (photometric == "MONOCHROME1") != bool(table and _descends(table[0])):
        stack = inverted(stack)
    return [rescaled(frame, *_rescale(dataset, number)) for number, frame in enumerate(stack)]


def _descends(table: Any) -> bool:
    """Only a lookup table's direction is used: applying it could clip stored values."""
    values = np.frombuffer(table.LUTData, "<u2") if isinstance(table.LUTData, bytes) else np.ravel(table.LUTData)
    return bool(values[0] > values[-1])


def _rescale(dataset: Any, number: int) -> tuple[float, float]:
    """The slope and intercept of a frame."""
    holder = dicom_geometry.frame_group(dataset, number, "PixelValueTransformationSequence")
    return float(holder.get("RescaleSlope") or 1), float(holder.get("RescaleIntercept") or 0)

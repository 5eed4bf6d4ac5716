"""What a DICOM header holds at any depth: text, other bytes, icons and overlays, and the patient's identifiers."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pydicom import datadict, uid
from pydicom.tag import Tag
from pydicom.valuerep import STR_VR

from memscan.stores.decoders.pixels import Expected, Extra
from memscan.stores.items import SLACK, Identifier, Text

PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
OVERLAY_DATA = 0x3000  # the element, in each even group from 0x6000

_PIXEL_TAGS = frozenset(int(Tag(name)) for name in PIXELS)
_IDENTIFYING = {
    name: Tag(name)
    for name in (
        *("PatientID", "OtherPatientIDs", "PatientName", "OtherPatientNames", "PatientBirthName", "AccessionNumber"),
        *("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID"),
    )
}
_SMALL_NUMBERS = frozenset({"US", "SS", "UL", "SL", "FL", "FD", "AT"})
_PREAMBLE = 132  # bytes
_ELEMENT_HEADER, _ITEM_HEADER = 12, 16  # bytes, at most


@dataclass
class Header:
    texts: list[Text] = field(default_factory=list)
    extras: list[Extra] = field(default_factory=list)
    icons: list[Any] = field(default_factory=list)  # nested items with pixels
    overlays: list[tuple[Any, int]] = field(default_factory=list)  # a dataset, and the overlay's group in it
    size: int = _PREAMBLE  # of the bytes that were met, at most
    unread: int = 0  # bytes, at least: pydicom keeps only the last of a repeated tag, and stops at garbage


def read_header(dataset: Any, file_size: int) -> Header:
    """Call it before the values are used: pydicom converts each on first use, which is slow and loses its bytes."""
    header = Header(extras=[Extra("DICOM preamble", dataset.preamble or b"")])
    for each in (dataset.file_meta, dataset):
        _walk(each, header, nested=False)
    deflated = dataset.file_meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian
    header.unread = 0 if deflated else file_size - header.size
    return header


def identifiers(dataset: Any) -> list[Identifier]:
    found = []
    for item in (dataset, *(dataset.get("OtherPatientIDsSequence") or ())):
        for name, tag in _IDENTIFYING.items():
            if tag in item:
                values = _text(item, item.get_item(tag)).split("\\")
                found += [Identifier(name, value.strip()) for value in values if value.strip()]
    return found


def _walk(dataset: Any, header: Header, nested: bool) -> None:
    for element in list(dataset.values()):
        tag, raw = int(element.tag), element.value if isinstance(element.value, bytes) else None
        place, kind = _described(tag, element.VR)
        header.size += _ELEMENT_HEADER
        if kind == "SQ":
            for item in dataset[tag].value:
                header.size += _ITEM_HEADER
                _walk(item, header, nested=True)
            continue
        header.size += len(str(element.value) if raw is None else raw)
        if tag in _PIXEL_TAGS:
            header.icons += [dataset] if nested else []
        elif place == "DICOM OverlayData":
            header.overlays.append((dataset, element.tag.group))
        elif kind in STR_VR and (raw is None or len(raw) <= SLACK):
            header.texts.append(Text(place, _text(dataset, element)))
        elif raw and (kind not in _SMALL_NUMBERS or len(raw) > SLACK):
            is_table = "LUT" in place or "LookupTable" in place or place == "DICOM ICCProfile" or kind in _SMALL_NUMBERS
            header.extras.append(Extra(place, raw, Expected.TABLE if is_table else Expected.RECORDS))


@lru_cache(4096)
def _described(tag: int, kind: str | None) -> tuple[str, str]:
    """An element's place in words, and its value representation, which a file may leave to the dictionary."""
    try:
        known, *_, keyword = datadict.get_entry(tag)
    except KeyError:
        known, keyword = "UN", ""
    return f"DICOM {keyword or Tag(tag)}", kind if kind and kind != "UN" else known


def _text(dataset: Any, element: Any) -> str:
    value = element.value
    if isinstance(value, bytes) and value.isascii() and b"\x1b" not in value:
        return value.decode().rstrip("\0 ")
    converted = dataset[element.tag]  # in the file's character set
    return "\\".join(map(str, converted.value)) if converted.VM > 1 else str(converted.value or "")

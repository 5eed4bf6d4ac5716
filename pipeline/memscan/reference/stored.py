"""index.json, which is written last and makes a folder an index. docs/indexes.md describes the files beside it."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from memscan.core.errors import InputError
from memscan.embedding.card import ModelCard
from memscan.embedding.weights import Weights
from memscan.reference.layout import DESCRIPTORS, HEADS, HOLDOUT, MODEL, PEOPLE, PLANES, TABLES, Layout
from memscan.storage.location import Location

INDEX_FILE = "index.json"
INDEX_FORMAT_VERSION = 2
INDEX_NAMES = (TABLES, PLANES, DESCRIPTORS, HEADS, PEOPLE, MODEL, HOLDOUT, INDEX_FILE)


class Parts(BaseModel):
    units: int
    parts: dict[str, int]


class Overlap(BaseModel):
    """What a holdout has that must be nowhere else."""

    digests: list[int] = []
    subjects: list[str] = []
    matched_rows: list[int] = []  # of the reference


class IndexRecord(Parts):
    format_version: int = INDEX_FORMAT_VERSION
    fingerprint: str
    reference: str
    listing_hash: str
    files: int
    weights_hash: str
    card: ModelCard | None
    settings: dict[str, Any]  # those that shaped it
    changed: list[str]  # files that changed while it was built
    same_scan: float | None = None  # None in format 1, and without any image
    decoded_in: str | None = None  # the index whose tables and planes this one was made from
    holdout_hash: str | None = None  # of its listing
    holdout_parts: Parts | None = None
    holdout: Overlap = Overlap()  # format 1 kept only this of a holdout


@dataclass(frozen=True)
class StoredIndex:
    folder: Location
    record: IndexRecord

    @property
    def is_current(self) -> bool:
        """An earlier format lacks descriptors that a scan needs. They are made anew from its pixels."""
        return self.record.format_version == INDEX_FORMAT_VERSION

    @property
    def layout(self) -> Layout:
        decoded_in = Location.of(self.record.decoded_in) if self.record.decoded_in else None
        return Layout(self.folder, self.record.units, self.record.parts, decoded_in)

    @property
    def layouts(self) -> dict[str, Layout]:
        """The reference's and, if it has one with images, the holdout's."""
        held = self.record.holdout_parts
        holdout = {"holdout": Layout(self.folder / HOLDOUT, held.units, held.parts)} if held else {}
        return {"reference": self.layout} | holdout

    @property
    def weights(self) -> Weights:
        return Weights(self.folder / MODEL, self.record.card)

    def save(self) -> None:
        (self.folder / INDEX_FILE).write_bytes(self.record.model_dump_json().encode())


def open_index(folder: Location) -> StoredIndex:
    try:
        values = json.loads((folder / INDEX_FILE).read_bytes())
        if values["format_version"] > INDEX_FORMAT_VERSION:
            raise InputError(f"the index in {folder} was written by a newer memscan: upgrade to use it")
        return StoredIndex(folder, IndexRecord.model_validate(values))
    except FileNotFoundError as error:
        raise InputError(f"{folder} is not a finished index: it has no {INDEX_FILE}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{INDEX_FILE} in {folder} is damaged") from error

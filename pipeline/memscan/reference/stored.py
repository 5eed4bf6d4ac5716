"""index.json, which is written last and makes a folder an index. docs/indexes.md describes the files beside it."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from memscan.core.errors import InputError
from memscan.embedding.card import ModelCard
from memscan.embedding.weights import Weights
from memscan.reference.layout import DESCRIPTORS, HEADS, MODEL, PEOPLE, PLANES, TABLES, Layout
from memscan.storage.location import Location
from memscan.verdict.calibration import Calibration

INDEX_FILE = "index.json"
INDEX_FORMAT_VERSION = 1
INDEX_NAMES = (TABLES, PLANES, DESCRIPTORS, HEADS, PEOPLE, MODEL, INDEX_FILE)


class IndexRecord(BaseModel):
    format_version: int = INDEX_FORMAT_VERSION
    fingerprint: str
    reference: str
    listing_hash: str
    files: int
    weights_hash: str
    card: ModelCard | None
    settings: dict[str, Any]  # those that shaped it
    units: int
    parts: dict[str, int]
    calibration: Calibration
    changed: list[str]  # files that changed while it was built
    holdout_hash: str | None = None  # of the listing, if the calibration is a holdout's
    holdout: dict[str, list] = {}  # what must be nowhere else: see report.tables.Holdout


@dataclass(frozen=True)
class StoredIndex:
    folder: Location
    record: IndexRecord

    @property
    def layout(self) -> Layout:
        return Layout(self.folder, self.record.units, self.record.parts)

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

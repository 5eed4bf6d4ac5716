"""Open a finished report, on this machine or on S3."""

import io
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import polars as pl
from pydantic import BaseModel

from memscan.core import schemas
from memscan.core.errors import InputError
from memscan.core.summary import Sources, Summary
from memscan.storage.location import Location

Record = TypeVar("Record", bound=BaseModel)

# Columns that are null when a report of format 1 is opened.
_ADDED_IN_VERSION_2 = {
    *("evidence", "coarse_shape", "fine_shape", "aligned_shape"),
    *("nearest_id", "other_ids", "person", "exposure"),
    *("foreign_group", *schemas.PART, "text_digests", "identifiers"),
}
_OPTIONAL = {"volume"}  # in any format


@dataclass(frozen=True)
class Report:
    location: Location
    summary: Summary

    @cached_property
    def sources(self) -> Sources:
        return _record(self.location, schemas.SOURCES_FILE, Sources)

    def pairs(self) -> pl.LazyFrame:
        return self._table(schemas.PAIRS_FILE, schemas.PAIRS)

    def images(self) -> pl.LazyFrame:
        return self._table(schemas.IMAGES_FILE, schemas.IMAGES)

    def references(self) -> pl.LazyFrame:
        return self._table(schemas.REFERENCES_FILE, schemas.REFERENCES)

    def identifiers(self) -> pl.LazyFrame:
        if self.summary.format_version == 1:
            return schemas.IDENTIFIERS.to_frame().lazy()
        return self._table(schemas.IDENTIFIERS_FILE, schemas.IDENTIFIERS)

    def volumes(self) -> pl.LazyFrame:
        if not self.summary.counts.volume_pairs:  # and format 1 has no such file
            return schemas.VOLUMES.to_frame().lazy()
        return self._table(schemas.VOLUMES_FILE, schemas.VOLUMES)

    def _table(self, name: str, schema: pl.Schema) -> pl.LazyFrame:
        try:
            table = pl.read_parquet(io.BytesIO(_read(self.location, name)))
            added = _ADDED_IN_VERSION_2 & set(schema) if self.summary.format_version == 1 else set()
            added |= _OPTIONAL & set(schema) - set(table.columns)
            return table.with_columns(pl.lit(None, schema[each]).alias(each) for each in added).select(*schema).lazy()
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{name} in {self.location} is damaged") from error


def open_report(uri: str | Path | Location) -> Report:
    location = Location.of(uri)
    return Report(location, _record(location, schemas.SUMMARY_FILE, Summary))


def _read(location: Location, name: str) -> bytes:
    try:
        return (location / name).read_bytes()
    except FileNotFoundError as error:
        raise InputError(f"{location} is not a finished report: it has no {name}") from error


def _record(location: Location, name: str, kind: type[Record]) -> Record:
    try:
        values = json.loads(_read(location, name))
        if values["format_version"] > schemas.FORMAT_VERSION:
            raise InputError(f"{location} was written by a newer memscan: upgrade to read it")
        return kind.model_validate(values)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{name} in {location} is damaged") from error

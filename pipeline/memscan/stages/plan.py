"""Check and list everything that a scan or an index build needs, before any of its work starts."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from memscan.core.errors import InputError
from memscan.core.settings import Settings
from memscan.core.summary import Sources
from memscan.embedding.weights import Weights, find_weights
from memscan.reference.layout import Layout
from memscan.reference.stored import INDEX_FORMAT_VERSION, IndexRecord, Overlap, Parts, StoredIndex, open_index
from memscan.report.write import ScanRecord
from memscan.search.sharded import ShardedIndex
from memscan.storage.location import Location, Where
from memscan.storage.outputs import keep_apart
from memscan.stores import Listing, list_store, open_store

_SHAPE_AN_INDEX = {"subject_pattern", "slice_axis", "input_size", "backbone", "model"}
_CHANGE_NO_RESULT = {"work", "device", "gpus", "wait_minutes", "shards", "batch_size", "release_name", "generator_name"}
_HASHED_AS_WEIGHTS = {"backbone", "model"}


@dataclass(frozen=True)
class Plan:
    settings: Settings
    weights: Weights
    listings: dict[str, Listing]  # "reference" unless there is an index, "synthetic" for a scan, "holdout" if given
    index: StoredIndex | None

    @property
    def ready_index(self) -> StoredIndex | None:
        """The given index, unless a new holdout or a new format calls for one that is made from its pixels."""
        if not self.index or self.listing_hashes.get("holdout") != self.index.record.holdout_hash:
            return None
        return self.index if self.index.is_current else None

    @property
    def input_size(self) -> int:
        return self.weights.card.input_size if self.weights.card else self.settings.input_size

    @property
    def reference_files(self) -> int:
        return self.index.record.files if self.index else self.listings["reference"].files

    @property
    def index_settings(self) -> dict[str, Any]:
        return self.settings.model_dump(include=_SHAPE_AN_INDEX | {"partial"})

    @property
    def listing_hashes(self) -> dict[str, str]:
        stored = (
            {"reference": self.index.record.listing_hash, "holdout": self.index.record.holdout_hash}
            if self.index
            else {}
        )
        return {name: value for name, value in stored.items() if value} | {
            name: each.hash for name, each in self.listings.items()
        }

    @cached_property
    def weights_hash(self) -> str:
        return self.index.record.weights_hash if self.index else self.weights.hash()

    @property
    def settings_hash(self) -> str:
        return fingerprint(self.settings.model_dump(exclude=_CHANGE_NO_RESULT | _HASHED_AS_WEIGHTS))

    @property
    def index_fingerprint(self) -> str:
        if self.ready_index:
            return self.ready_index.record.fingerprint
        hashes = [self.listing_hashes.get(name) for name in ("reference", "holdout")]
        return fingerprint(version("memscan"), INDEX_FORMAT_VERSION, hashes, self.weights_hash, self.settings_hash)

    @property
    def fingerprint(self) -> str:
        return fingerprint(version("memscan"), self.index_fingerprint, self.listing_hashes, self.settings_hash)

    @property
    def locations(self) -> list[Location]:
        """What every worker must be able to read."""
        return [listing.store.base for listing in self.listings.values()] + ([self.index.folder] if self.index else [])

    def index_record(self, layouts: Mapping[str, Layout], same_scan: float | None) -> IndexRecord:
        reference, holdout, given = (
            layouts["reference"],
            layouts.get("holdout"),
            self.index.record if self.index else None,
        )
        changed = [
            file for side in ("reference", "holdout") if side in self.listings for file in self.listings[side].changed()
        ]
        return IndexRecord(
            fingerprint=self.index_fingerprint,
            reference=given.reference if given else self.listings["reference"].store.uri,
            listing_hash=self.listing_hashes["reference"],
            files=self.reference_files,
            weights_hash=self.weights_hash,
            card=self.weights.card,
            settings=self.index_settings,
            units=reference.units,
            parts=reference.parts,
            same_scan=same_scan,
            decoded_in=str(reference.decoded_in) if reference.decoded_in else None,
            holdout_hash=self.listing_hashes.get("holdout"),
            holdout_parts=Parts(units=holdout.units, parts=holdout.parts) if holdout else None,
            holdout=given.holdout if given and not holdout else Overlap(),
            changed=given.changed if given else changed,
        )

    def scan_record(self, index: StoredIndex, shards: ShardedIndex, device: str, crop: int) -> ScanRecord:
        provenance = {
            "fingerprint": self.fingerprint,
            "listing_hashes": self.listing_hashes,
            "weights_hash": self.weights_hash,
            "settings_hash": self.settings_hash,
            "settings": settings_for_summary(self.settings),
            "device": device,
        }
        return ScanRecord(
            self.settings,
            index,
            self.listings,
            self._sources(index.layout.sizes()),
            shards,
            provenance,
            min(crop, self.settings.smallest_crop or crop),
        )

    def _sources(self, sizes: list[tuple[int, int]]) -> Sources:
        uris = {name: listing.store.uri for name, listing in self.listings.items()}
        settings = self.settings.model_dump()
        if self.weights.card or not self.weights.folder.is_local or Path(self.settings.backbone).is_dir():
            settings["model" if self.weights.card else "backbone"] = str(self.weights.folder)  # absolute
        return Sources(
            reference=self.index.record.reference if self.index else uris["reference"],
            synthetic=uris["synthetic"],
            holdout=uris.get("holdout"),
            settings=settings,
            sizes=sizes,
        )


@contextmanager
def make_plan(
    stores: dict[str, Where | None], index: Where | None, out: Where | None, settings: Settings
) -> Iterator[Plan]:
    if bool(stores.get("reference")) == bool(index):
        raise InputError("give either a reference or an index, not both and not neither")
    opened = {name: open_store(spec) for name, spec in stores.items() if spec is not None}
    named = {"index": index, "output": out, "work": settings.work}
    keep_apart(opened | {name: Location.of(where) for name, where in named.items() if where is not None})

    stored = open_index(Location.of(index)) if index else None
    if stored:
        settings = _fitted_to(stored, settings)
    weights = stored.weights if stored else find_weights(settings.backbone, settings.model)
    if not settings.verify and not weights.card:
        raise InputError("verify = false needs a trained model, whose thresholds then label the pairs")
    with ExitStack() as stack:
        listings = {
            name: stack.enter_context(
                list_store(store, None if name == "synthetic" else settings.subject_pattern, settings.max_pixels)
            )
            for name, store in opened.items()
        }
        yield Plan(settings, weights, listings, stored)


def fingerprint(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def settings_for_summary(settings: Settings) -> dict[str, Any]:
    """Without what may hold a path or part of an id."""
    values = settings.model_dump(exclude={"work"})
    private = {"subject_pattern", "model"} | ({"backbone"} if "/" in settings.backbone else set())
    return values | {name: "(set)" for name in private if values[name]}


def _fitted_to(index: StoredIndex, settings: Settings) -> Settings:
    """A setting that shapes an index is taken from it, unless the user asked for something else."""
    built, asked = index.record.settings, settings.model_fields_set & _SHAPE_AN_INDEX
    if settings.partial and not built["partial"]:
        raise InputError(f"the index in {index.folder} has no regions: build it again, or scan with --no-partial")
    for name in sorted(asked):
        if name in _HASHED_AS_WEIGHTS:
            renamed = name == "model" or settings.backbone != built[name]
            differs = renamed and find_weights(settings.backbone, settings.model).hash() != index.record.weights_hash
        else:
            differs = getattr(settings, name) != built[name]
        if differs:
            raise InputError(
                f"the index in {index.folder} was built with another {name} ({built[name]}): build it again"
            )
    return settings.model_copy(update={name: built[name] for name in _SHAPE_AN_INDEX})

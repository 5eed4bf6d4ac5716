"""What listing and reading hand to the rest of memscan."""

import hashlib
import json
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

import numpy as np

MIN_SIDE = 24  # pixels
MAX_PIXELS = 2**30  # in one entry, over all its slices and frames

SubjectSource = Literal["pattern", "manifest", "dicom", "file"]


class Status(StrEnum):
    SCORED = "scored"
    BLANK = "blank"
    TOO_SMALL = "too_small"
    SKIPPED = "skipped"
    UNREADABLE = "unreadable"


class Listed(NamedTuple):
    """A file as the listing saw it. `version` is its times or its ETag, and empty if it had none."""

    file: str
    size: int
    version: str
    subject: str | None = None


@dataclass(frozen=True)
class Unit:
    """Some files, or the `part`-th of `parts` shares of one large zip or Parquet file. A share may be empty."""

    number: int
    files: list[Listed]
    part: int = 0
    parts: int = 1

    @property
    def key(self) -> str:
        return hashlib.sha256(json.dumps([self.files, self.part, self.parts]).encode()).hexdigest()[:32]


@dataclass
class Item:
    """One image, or one entry that gave none."""

    id: str
    file: str
    entry: str  # the id without its slice or frame number
    sha256: str | None  # of the entry's bytes
    status: Status
    reason: str | None
    subject: str
    subject_source: SubjectSource
    frames: int  # images in this entry, extra views included
    format: str
    changed: bool = False
    extra_view: bool = False
    pixels: np.ndarray | None = field(default=None, repr=False, compare=False)  # H×W or H×W×C, if scored


@dataclass(frozen=True)
class ReadOptions:
    slice_axis: str = "axial"
    max_pixels: int = MAX_PIXELS
    subject_pattern: str | None = None
    all_axes: bool = False
    isolated: bool = False

    @property
    def max_bytes(self) -> int:
        """The most that one entry may hold or unpack to: eight bytes a pixel, and room for headers."""
        return 8 * self.max_pixels + 2**24

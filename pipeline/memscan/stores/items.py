"""What listing and reading hand to the rest of memscan."""

import math
import pickle
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

import numpy as np

MIN_SIDE = 24  # pixels
SLACK = 256  # bytes that are too few for a picture
MAX_PIXELS = 2**30  # in one entry, over all its slices and frames
ALL_AXES = "all"  # as a `slice_axis`: a reference's volumes are cut in every way
CUT, OBLIQUE_CUT = CUTS = "cut", "oblique cut"  # as an Item's `part`: across a volume's stored slices
MOSAIC, SQUARE_PIXELS = "mosaic", "square pixels"  # and a DICOM frame before it was unpacked, or after it was resampled

# The start of a Text's place, where the text is not among the bytes of its entry.
CONTAINER, COLUMN, PATH = "container ", "column ", "path"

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


class Box(NamedTuple):
    """Pixels of a decoded image, from its top left corner."""

    x: int
    y: int
    width: int
    height: int

    def of(self, image: np.ndarray) -> np.ndarray:
        return image[self.y : self.y + self.height, self.x : self.x + self.width]

    def inside(self, outer: "Box") -> "Box":
        """This box of `outer`, in the coordinates that `outer` is in."""
        return self._replace(x=self.x + outer.x, y=self.y + outer.y)


class Placement(NamedTuple):
    """Where a picture lies in its volume's space: pixel (x, y) is at `corner + x * right + y * down`."""

    right: tuple[float, ...]
    down: tuple[float, ...]
    corner: tuple[float, ...]

    @classmethod
    def of(cls, *vectors: np.ndarray) -> "Placement":
        return cls._make(tuple(vector.tolist()) for vector in vectors)

    @property
    def spacing(self) -> tuple[float, float]:
        """Between columns, and between rows."""
        return math.hypot(*self.right), math.hypot(*self.down)

    def resized(self, old: Sequence[int], new: Sequence[int]) -> "Placement":
        """From one height and width to another."""
        right, down, corner = np.array(self)
        x, y = old[1] / new[1], old[0] / new[0]
        return Placement.of(x * right, y * down, corner + (x - 1) / 2 * right + (y - 1) / 2 * down)


class Display(NamedTuple):
    """What a header says about an image's values."""

    windows: Sequence[tuple[float, float]] = ()  # the lowest and highest value that each shows
    padding: float | None = None  # the value outside the scanner's field of view


NO_DISPLAY = Display()


class Text(NamedTuple):
    place: str  # such as "DICOM StudyDescription"
    text: str


class Identifier(NamedTuple):
    kind: str  # such as "PatientID"
    value: str


class BatchRows(NamedTuple):
    """Some rows of an .npy batch, and what the whole batch says about how to read them."""

    first: int
    length: int
    fill: tuple[float, float] | None  # its least and greatest finite values, if it has others
    channels_first: bool


class Member(NamedTuple):
    """A slice of a DICOM series, as it was first read."""

    file: str
    entry: str
    sha256: str
    subject: str
    subject_source: SubjectSource


@dataclass(frozen=True)
class Unit:
    """Some files, or the `part`-th of `parts` shares of one large archive, Parquet file or batch."""

    number: int
    files: list[Listed]
    part: int = 0
    parts: int = 1
    share: bytes = b""  # a packed Share
    series: Sequence[list[Member]] = ()  # in place of files: the unit is the cuts across these

    def pack(self) -> bytes:
        """Compressed, since a driver holds every unit of a store of millions of files."""
        return zlib.compress(pickle.dumps(self), 1)

    @classmethod
    def unpack(cls, packed: bytes) -> "Unit":
        return pickle.loads(zlib.decompress(packed))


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
    frames: int  # images that share one false-flag budget: a volume's slices and extra views, or this one alone
    format: str
    changed: bool = False
    extra_view: bool = False
    pixels: np.ndarray | None = field(default=None, repr=False, compare=False)  # H×W or H×W×C, if scored
    part: str | None = None  # what it is, unless it is the entry's own image: "panel", "DICOM icon", an array's name
    part_of: str | None = None  # the id of the image that it was cut or restored from
    box: Box | None = None  # where it lies in that image
    row: int | None = None  # its place in a batch, if the batch can be written again without it
    rows: int | None = None  # the length of that batch, or of an array of labels
    accounted_for: bool = False  # other rows show what it holds, or it can't be a picture: so it is never foreign
    look: str | None = None  # of an image in a release, in a few words
    placement: Placement | None = None  # of a slice or a cut
    series: str | None = None  # what the files of one DICOM series share, if this is a single slice with a position
    instance: float | None = None  # its number in that series
    display: Display = NO_DISPLAY
    # On an entry's first Item alone:
    texts: Sequence[Text] = field(default=(), repr=False, compare=False)  # of a release
    identifiers: Sequence[Identifier] = field(default=(), repr=False, compare=False)  # from its header


@dataclass(frozen=True)
class ReadOptions:
    slice_axis: str = "axial"
    max_pixels: int = MAX_PIXELS
    subject_pattern: str | None = None
    all_axes: bool = False  # as a release is read: see `ships`
    isolated: bool = False
    sizes: Sequence[Sequence[int]] = ()  # the heights and widths that a flattened batch may have had
    format_version: int = 2  # of the report whose ids are wanted
    rows: BatchRows | None = None  # if the bytes hold only these rows of a batch
    header_bytes: int | None = None  # if the bytes are a header of this length and then its data file

    @property
    def ships(self) -> bool:
        """Whatever ships can leak, so a release's other axes, embedded pictures, spare bytes and text are read too."""
        return self.all_axes and self.format_version > 1

    @property
    def max_bytes(self) -> int:
        """The most that one entry may hold or unpack to: eight bytes a pixel, and room for headers."""
        return 8 * self.max_pixels + 2**24

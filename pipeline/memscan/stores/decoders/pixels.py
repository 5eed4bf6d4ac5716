"""What the decoders share: their result, the pixel limit, and the status of an image."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from memscan.stores.items import MIN_SIDE, NO_DISPLAY, Box, Display, Identifier, Placement, ReadOptions, Status, Text

MAX_IMAGES = 2**20  # in one entry: each is a row of the report, however few pixels it has
AFTER_THE_END, PROFILE = "data after the image's end", "colour profile"  # places of an Extra
MAX_PACKING_RATIO = 100  # a large file that unpacks to more than this many times its size is refused
_SLOPE_RANGE = 1e20  # float32 loses the stored values under a steeper or flatter slope
_MAX_OFFSET_STEPS = 2**20  # and under an intercept of more steps than this


@dataclass
class Picture:
    """H×W or H×W×C pixels, or the `problem` of something that may be a picture. Item explains the other fields."""

    pixels: np.ndarray | None
    part: str | None = None
    problem: str | None = None
    frames: int = 1
    extra_view: bool = False
    part_of: int | None = None  # a picture's number
    box: Box | None = None
    row: int | None = None
    rows: int | None = None
    accounted_for: bool = False
    placement: Placement | None = None
    resampled_to: tuple[int, int] | None = None  # done only when it is read, since `pixels` is often a mere view
    series: str | None = None
    instance: float | None = None
    spare: bool = False  # other pictures of a reference stand for it, so it is read only if its id is asked for

    def resampled(self) -> "Picture":
        import cv2

        if self.pixels is None or self.placement is None or self.resampled_to is None:
            return self
        values = self.pixels if self.pixels.dtype.char in "BHhfd" else self.pixels.astype(np.float64)  # OpenCV's types
        pixels = cv2.resize(np.ascontiguousarray(values), self.resampled_to[::-1], interpolation=cv2.INTER_LINEAR)
        placement = self.placement.resized(self.pixels.shape, self.resampled_to)
        return replace(self, pixels=pixels, placement=placement, resampled_to=None)


class Expected(Enum):
    """What ordinary files keep in a place beside their pixels."""

    NOTHING = auto()  # at most text
    RECORDS = auto()  # a header's fields, but nothing compressed
    TABLE = auto()  # numbers of any kind, such as a colour profile's


class Extra(NamedTuple):
    """Bytes of a file that are not its pixels."""

    place: str
    data: bytes
    expected: Expected = Expected.NOTHING


@dataclass
class Decoded:
    """What an entry holds. Without `images`, `status` and `reason` say why."""

    format: str
    images: list[Picture] = field(default_factory=list)
    parts: list[Picture] = field(default_factory=list)  # found in or beside the images, and numbered after them
    extras: list[Extra] = field(default_factory=list)  # still to be examined
    texts: list[Text] = field(default_factory=list)
    identifiers: list[Identifier] = field(default_factory=list)
    rows: int | None = None  # the length of its arrays, if they are labels and not images
    display: Display = NO_DISPLAY
    status: Status = Status.UNREADABLE
    reason: str | None = None


class RefusedError(Exception):
    """A file won't be decoded. The message is the reason in the report."""


def outside(data: bytes, spans: Iterable[tuple[int, int]]) -> bytes:
    """The bytes that lie in none of the spans, each an offset and a length."""
    pieces, at = [], 0
    for offset, length in sorted(spans):
        pieces.append(data[at:offset])
        at = max(at, offset + length)
    return b"".join([*pieces, data[at:]])


def check_size(shape: Iterable[int], options: ReadOptions) -> None:
    pixels = math.prod(map(int, shape))
    if pixels > options.max_pixels:
        raise RefusedError(f"it claims {pixels:,} pixels, over the limit of {options.max_pixels:,} (max_pixels)")
    if pixels <= 0:
        raise RefusedError("it has no pixels")


def numeric(array: np.ndarray) -> np.ndarray:
    """Finite real numbers in this machine's byte order. NaN becomes the least value, as a mask's background is."""
    if array.dtype.kind == "b":
        return np.where(array, np.uint8(255), np.uint8(0))
    if array.dtype.kind == "c":
        array = np.abs(array)
    if array.dtype.kind not in "uif":
        raise RefusedError("its values are not numbers")
    array = array.astype(np.float64 if array.itemsize > 8 else array.dtype.newbyteorder("="), copy=False)
    if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
        values = array[finite]
        low, high = (values.min(), values.max()) if values.size else (0, 0)
        array = np.nan_to_num(array, nan=low, neginf=low, posinf=high)
    return array


def inverted(array: np.ndarray) -> np.ndarray:
    """Black for white. Integers keep their range: an overflow in the subtraction is undone by the addition."""
    return -array if array.dtype.kind == "f" else array.max() - array + array.min()


def rescaled(array: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Apply a header's linear map. One that would flatten the stored values is ignored, since they still ship."""
    if (slope, intercept) == (1, 0) or not (1 / _SLOPE_RANGE < abs(slope) < _SLOPE_RANGE and math.isfinite(intercept)):
        return array
    result: np.ndarray = array.astype(np.float32 if array.itemsize <= 2 or array.dtype == np.float32 else np.float64)
    result *= slope
    if array.dtype.kind != "f" and abs(intercept) < abs(slope) * _MAX_OFFSET_STEPS:
        result += intercept
    return numeric(result)


def upright(image: np.ndarray, orientation: object) -> np.ndarray:
    """Apply an EXIF or TIFF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        image = image[:, ::-1]
    return image[::-1] if orientation in (3, 4, 7, 8) else image


def is_flat(image: np.ndarray) -> bool:
    """Whether every channel holds one value. Most pictures are settled by one row."""
    corner = image[0, 0]
    return not (image[len(image) // 2] != corner).any() and not (image != corner).any()


def judge(image: np.ndarray) -> tuple[Status, str | None, np.ndarray | None]:
    """The status, its reason, and the pixels if they are scored."""
    height, width = image.shape[:2]
    if min(height, width) < MIN_SIDE:
        return Status.TOO_SMALL, f"{width} × {height} px, under {MIN_SIDE} px a side", None
    if is_flat(image):
        return Status.BLANK, "one flat value", None
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[:, :, 0]
    # A slice is copied, so that keeping it doesn't keep its volume.
    return Status.SCORED, None, image if image.flags.owndata and image.flags.carray else np.array(image, order="C")

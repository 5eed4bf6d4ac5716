"""What the decoders share: their result, the pixel limit, slicing, and the status of an image."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import combinations
from typing import NamedTuple

import numpy as np

from memscan.stores.content.stacks import is_batch
from memscan.stores.items import MIN_SIDE, Box, Identifier, ReadOptions, Status, Text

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


def slices(array: np.ndarray, plane: Sequence[int], colour: bool) -> list[np.ndarray]:
    """Every image that spans the two axes in `plane`. With `colour`, the last axis holds channels."""
    kept = [*plane, array.ndim - 1] if colour else list(plane)
    stack = np.moveaxis(array, kept, range(-len(kept), 0))
    outer = stack.shape[: -len(kept)]
    if math.prod(outer) > MAX_IMAGES:
        raise RefusedError(f"it holds more than {MAX_IMAGES:,} images")
    return [stack[index] for index in np.ndindex(outer)]


def usable_plane(shape: Sequence[int], plane: Sequence[int], axes: Iterable[int]) -> tuple[int, ...]:
    """`plane`, unless its slices are too small while those of the two longest `axes` are not."""
    longest = sorted(sorted(axes, key=lambda axis: shape[axis])[-2:])
    too_small = [min(shape[axis] for axis in pair) < MIN_SIDE for pair in (plane, longest)]
    return tuple(longest if too_small == [True, False] else plane)


def other_views(array: np.ndarray, plane: Sequence[int], axes: Iterable[int], colour: bool) -> list[np.ndarray]:
    """The slices worth scoring in every plane of `axes` but `plane`."""
    long_axes = [axis for axis in axes if array.shape[axis] >= MIN_SIDE]
    planes = [pair for pair in combinations(long_axes, 2) if set(pair) != set(plane)]
    return [view for pair in planes for view in slices(array, pair, colour) if not is_flat(view)]


def volume_of(images: list[np.ndarray], extra_views: Sequence[np.ndarray] = ()) -> list[Picture]:
    frames = len(images) + len(extra_views)
    return [
        Picture(image, frames=frames, extra_view=n >= len(images)) for n, image in enumerate([*images, *extra_views])
    ]


def from_frames(frames: list[np.ndarray], options: ReadOptions, may_be_batch: bool = False) -> list[Picture]:
    """Frames or pages: separate images, or a volume's slices."""
    alike = len({(frame.shape, frame.dtype) for frame in frames}) == 1
    if len(frames) == 1 or (may_be_batch and options.format_version > 1 and (not alike or is_batch(frames))):
        return list(map(Picture, frames))
    if len(frames) >= MIN_SIDE and alike:
        plane = usable_plane((len(frames), *frames[0].shape), (1, 2), range(3))
        if options.all_axes or plane != (1, 2):
            volume, colour = np.stack(frames), frames[0].ndim == 3
            views = other_views(volume, plane, range(3), colour) if options.all_axes else []
            return volume_of(slices(volume, plane, colour), views)
    return volume_of(frames)

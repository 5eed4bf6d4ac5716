"""What the decoders share: their result, the pixel limit, slicing, and the status of an image."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from memscan.stores.items import MIN_SIDE, ReadOptions, Status

MAX_IMAGES = 2**20  # in one entry: each is a row of the report, however few pixels it has
MAX_PACKING_RATIO = 100  # a large file that unpacks to more than this many times its size is refused
_SLOPE_RANGE = 1e20  # float32 loses the stored values under a steeper or flatter slope
_MAX_OFFSET_STEPS = 2**20  # and under an intercept of more steps than this


@dataclass
class Decoded:
    """Images, H×W or H×W×C. Without any, `status` and `reason` say why."""

    format: str
    images: list[np.ndarray] = field(default_factory=list)
    extra_views: list[np.ndarray] = field(default_factory=list)
    patient: str | None = None
    status: Status = Status.UNREADABLE
    reason: str | None = None


class RefusedError(Exception):
    """A file won't be decoded. The message is the reason in the report."""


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


def from_frames(kind: str, frames: list[np.ndarray], options: ReadOptions) -> Decoded:
    """Frames or pages, which are also a volume if they are many and alike."""
    decoded = Decoded(kind, frames)
    if len(frames) >= MIN_SIDE and len({(frame.shape, frame.dtype) for frame in frames}) == 1:
        plane = usable_plane((len(frames), *frames[0].shape), (1, 2), range(3))
        if options.all_axes or plane != (1, 2):
            volume, colour = np.stack(frames), frames[0].ndim == 3
            decoded.images = slices(volume, plane, colour)
            decoded.extra_views = other_views(volume, plane, range(3), colour) if options.all_axes else []
    return decoded

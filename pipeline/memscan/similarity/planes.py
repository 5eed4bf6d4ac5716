"""Turn decoded pixels, however they were stored, into the grey planes that a scan compares."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from memscan.similarity.value_bands import find_bands, without_padding
from memscan.stores.items import NO_DISPLAY, Display

AREA = 176 * 176  # pixels in a plane; images are resized to it whole, never cropped
MAX_ASPECT = 8.0  # a longer strip is squeezed to this
_WORKING_SIDE = 1024  # a much larger image is shrunk to about this before it is copied as floats


@dataclass(frozen=True)
class Plane:
    pixels: np.ndarray  # uint8, H×W, spanning 0 to 255
    source_shape: tuple[int, int]  # of the decoded image, or of the tile
    name: str = "grey"
    origin: tuple[int, int] | None = None  # x and y in the decoded image, if it is a tile

    @property
    def pitch(self) -> float:
        """Plane pixels between two independent samples: above 1 where a small image was enlarged."""
        return max(1.0, (self.pixels.size / (self.source_shape[0] * self.source_shape[1])) ** 0.5)

    @cached_property
    def digest(self) -> int:
        """Equal for equal pixels. It seeds whatever is random about an image, so names and order don't matter."""
        return int.from_bytes(hashlib.sha256(self.pixels.tobytes()).digest()[:7])

    @property
    def from_source(self) -> np.ndarray:
        x, y = self.origin or (0, 0)
        return stretch(self.source_shape, self.pixels.shape) @ np.array([[1, 0, -x], [0, 1, -y], [0, 0, 1]])

    @property
    def geometry(self) -> tuple[int, ...]:
        return *self.pixels.shape, *self.source_shape, *(self.origin or (-1, -1))

    def at_source_size(self) -> np.ndarray:
        """Float32 in [0, 1], and no larger than the decoded image, so that changes made to it look native."""
        shape = self.source_shape if self.pitch > 1 else self.pixels.shape
        return resize(self.pixels.astype(np.float32) / 255, shape)


def pack_planes(planes: Sequence[Plane]) -> dict[str, np.ndarray]:
    pixels = np.zeros((len(planes), AREA), np.uint8)
    for row, plane in zip(pixels, planes, strict=True):
        row[: plane.pixels.size] = plane.pixels.ravel()
    return {"pixels": pixels, "shapes": np.array([plane.geometry for plane in planes])}


def unpack_planes(arrays: Mapping[str, np.ndarray]) -> Iterator[Plane]:
    for row, (height, width, *source) in zip(arrays["pixels"], arrays["shapes"].tolist(), strict=True):
        origin = tuple(source[2:]) if source[2:] and source[2] >= 0 else None  # format 1 stored none
        yield Plane(row[: height * width].reshape(height, width), tuple(source[:2]), origin=origin)


def stretch(source: tuple[int, ...], target: tuple[int, ...]) -> np.ndarray:
    """The 3×3 map of pixel centres (x, y) that resizing one shape to another makes."""
    x, y = target[1] / source[1], target[0] / source[0]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def resize(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize without aliasing."""
    while image.shape[0] >= 2 * shape[0] and image.shape[1] >= 2 * shape[1]:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)  # the fast whole-factor path
    shrink = max(image.shape[0] / shape[0], image.shape[1] / shape[1])
    method = cv2.INTER_AREA if shrink > 1.2 else cv2.INTER_CUBIC
    return cv2.resize(image, (shape[1], shape[0]), interpolation=method)


def to_planes(pixels: np.ndarray, display: Display = NO_DISPLAY) -> list[Plane]:
    """The grey picture, then each further picture that the values hold. Empty if every channel is flat.

    Whatever ships can leak, so a colour or alpha channel that differs from the grey picture is a plane too, and so is
    a narrow band of values that shows much of the anatomy, such as soft tissue in a CT.
    """
    source_shape = (pixels.shape[0], pixels.shape[1])
    shape = _plane_shape(source_shape)
    deep = pixels.dtype.itemsize > 1
    pixels = _workable(pixels)
    if deep and pixels.ndim == 2:
        pixels = without_padding(pixels, display.padding)
    channels = [_without_outliers(channel) for channel in np.moveaxis(np.atleast_3d(pixels), 2, 0)]
    colours = channels[:3] if len(channels) >= 3 else channels[:1]
    found = {"grey": colours[0] if len(colours) == 1 else cv2.cvtColor(cv2.merge(colours), cv2.COLOR_RGB2GRAY)}
    if len(channels) > 1:
        found |= {f"channel_{number}": channel for number, channel in enumerate(channels)}

    planes: list[Plane] = []
    for name, values in found.items():
        low, high = cv2.minMaxLoc(values)[:2]
        if low == high:
            continue
        plane = Plane(_to_bytes(resize(values, shape), low, high), source_shape, name)
        if any(_same_picture(plane.pixels, earlier.pixels) for earlier in planes):
            continue
        planes.append(plane)
        source, windows = (pixels, display.windows) if pixels.ndim == 2 else (values, ())  # in the header's units
        for label, band in find_bands(source, windows).items() if deep else ():
            planes.append(Plane(_banded(source, shape, *band), source_shape, f"{name}_{label}"))
    return planes


def as_plane(image: np.ndarray) -> Plane:
    """A grey image in [0, 1] that memscan made itself, through 8 bits as if it had been saved."""
    saved = cv2.convertScaleAbs(image.clip(0, 1), alpha=255)
    shape = (image.shape[0], image.shape[1])
    return next(iter(to_planes(saved)), Plane(np.zeros(_plane_shape(shape), np.uint8), shape))


def _plane_shape(shape: tuple[int, int]) -> tuple[int, int]:
    aspect = min(max(shape[0] / shape[1], 1 / MAX_ASPECT), MAX_ASPECT)
    return int((AREA * aspect) ** 0.5), int((AREA / aspect) ** 0.5)


def _workable(pixels: np.ndarray) -> np.ndarray:
    factor = min(pixels.shape[:2]) // _WORKING_SIDE
    if factor < 2 or pixels.dtype not in (np.uint8, np.uint16, np.int16):
        return pixels
    return cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def _without_outliers(channel: np.ndarray) -> np.ndarray:
    """Float32, with the few values that lie far outside the picture's range replaced by their neighbours'."""
    if channel.dtype.itemsize >= 4:
        # Before float32 drops an offset's low digits. Each value counts once, so that a fill value sets no scale.
        levels = np.unique(channel[::4, ::4]).astype(np.float64)
        channel = channel - (middle := levels[len(levels) // 2])
        unit = np.median(np.abs(levels - middle)) or np.abs(channel).max() or 1
        channel = (channel / unit).clip(-1e7, 1e7)
    values = np.ascontiguousarray(channel, dtype=np.float32)
    sample = np.sort(values.ravel()[:: values.size // 4096 | 1])
    spare = max(2, len(sample) // 500)
    low, high = float(sample[spare]), float(sample[-1 - spare])
    low, high = low - (high - low), high + (high - low)
    least, most = cv2.minMaxLoc(values)[:2]
    if low == high or (low <= least and most <= high):
        return values
    return np.where((values < low) | (values > high), cv2.medianBlur(values, 3).clip(low, high), values)


def _to_bytes(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return cv2.convertScaleAbs(cv2.max(values - np.float32(low), 0), alpha=255 / (high - low))


def _banded(values: np.ndarray, shape: tuple[int, int], low: float, high: float) -> np.ndarray:
    exact = np.result_type(values, np.float32).type  # float32 would drop the low digits of wider values
    shown = values.clip(exact(low), exact(high))
    shown -= low
    shown /= high - low
    return _to_bytes(resize(shown.astype(np.float32, copy=False), shape), 0, 1)


def _same_picture(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the fine detail of two planes agrees in every part of the image where the first has any."""
    a, b = (cv2.Laplacian(cv2.pyrDown(image), cv2.CV_32F) for image in (first, second))
    aa, bb, ab = (cv2.resize(product, (8, 8), interpolation=cv2.INTER_AREA) for product in (a * a, b * b, a * b))
    return bool(np.all((aa < 4) | (ab * ab > 0.6 * aa * bb)))

"""The narrow bands of a deep image's values that show a picture of their own, as a CT's windows do.

A plane matches a copy whose window was up to about twice as wide or narrow as its own. So a few bands stand for every
usual window: one for soft tissue, one for lungs, and the grey plane, without the scanner's padding, for bone.
"""

import re
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from memscan.stores.items import Display

Band = tuple[float, float]  # its lowest and highest value

_MOST_BANDS = 2  # each costs as much as an image
_SAMPLES = 8192
_WINDOW_NAME = re.compile(r"_window_(\S+)_(\S+)\Z")
_NARROW = 0.4  # a header's window gets a plane if it is under this share of the image's range
_LEAST_SHARE = 0.01  # of the frame, that padding, a body or a window's content must fill

# In Hounsfield units. A CT that is stored in others is measured by its step from air to soft tissue.
_AIR, _TISSUE = (-1100, -900), (-200, 200)
_STEP = 1030
_CROWDED = 50  # a third of a CT's tissue lies within this, and not of an MRI's
_REACH = (45, 180)  # half the width of the band for a brain, and of that for a body
_LUNG_BAND = (-350, 1150)  # above air
_LUNG_SHARE = 0.12  # of the body: more than sinuses or bowel gas


def without_padding(pixels: np.ndarray, padding: float | None) -> np.ndarray:
    """One channel, with its padding as dark as air: the header's value, or a lowest one that lies far below air."""
    ordered = np.sort(_sample(pixels), axis=None)
    if padding is not None and padding == ordered[-1] > ordered[0]:  # a negative number that was stored as unsigned
        return without_padding(np.where(pixels == padding, pixels.min(), pixels), None)
    # Cubic resampling overshoots, so that padding is then not quite the lowest value.
    for level in dict.fromkeys([ordered[0], ordered[len(ordered) // 25]]):
        if (air := _air_above(ordered, level)) is not None:
            return np.maximum(pixels, pixels.dtype.type(air))
    if padding == ordered[0] < ordered[-1]:
        return np.maximum(pixels, pixels.dtype.type(ordered[np.searchsorted(ordered, ordered[0], "right")]))
    return pixels


def _air_above(ordered: np.ndarray, level: float) -> float | None:
    """The value of a flat background, if nearly all that lies far below it has this one `level`."""
    rounding = 1e-5 * abs(level)
    above = ordered[np.searchsorted(ordered, level + rounding, "right") :]
    if len(above) < _LEAST_SHARE * len(ordered):
        return None
    air = float(above[len(above) // 20])  # resampling leaves a rim between padding and air
    near = 0.04 * (_range_of(above)[1] - air)
    is_background = air - level > 5 * near > 0 and _count_in(above, air, air + near) > len(above) / 8
    is_one_value = _count_in(ordered, level - rounding, level + rounding) > 2 / 3 * np.searchsorted(ordered, air - near)
    return air if is_background and is_one_value else None


def find_bands(pixels: np.ndarray, windows: Sequence[Band] = ()) -> dict[str, Band]:
    """Of one channel, by name. No `band_N` changes its number with the header's `windows`."""
    sample = _sample(pixels)
    ordered = np.sort(sample, axis=None)
    low, high = _range_of(ordered)
    own = _ct_bands(sample, low, high) or _crowded_bands(ordered, high - low)
    found = [(f"band_{number}", band) for number, band in enumerate(own)]
    given = [
        (f"window_{start!r}_{end!r}", (start, end))
        for start, end in windows
        if 0 < end - start < _NARROW * (high - low) and _count_in(ordered, start, end) > _LEAST_SHARE * len(ordered)
    ]
    named: dict[str, Band] = {}
    for name, band in [*given[:1], *found, *given[1:]]:
        if len(named) < _MOST_BANDS and not any(_are_alike(band, other) for other in named.values()):
            named[name] = band
    return named


def display_of(plane: str | None) -> Display:
    """What `find_bands` needs to give the plane of this name again."""
    found = _WINDOW_NAME.search(plane or "")
    return Display([(float(found[1]), float(found[2]))] if found else ())


def _sample(pixels: np.ndarray) -> np.ndarray:
    step = 1 + int((pixels.size / _SAMPLES) ** 0.5)
    return pixels[::step, ::step].astype(np.float64)


def _ct_bands(sample: np.ndarray, air: float, highest: float) -> list[Band]:
    """Soft tissue's and any lungs', if this is a body in air whose soft tissue is nearly all of one value."""
    solid = sample > air + 0.2 * (highest - air)
    outlines = cv2.findContours(solid.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    filled = cv2.drawContours(np.zeros(sample.shape, np.uint8), outlines, -1, (1,), cv2.FILLED)
    body = cv2.morphologyEx(filled, cv2.MORPH_OPEN, np.ones((3, 3))) > 0  # without a table and blankets
    tissue = np.sort(sample[body & solid])
    if len(tissue) < max(_LEAST_SHARE * sample.size, 16):
        return []
    middle, width = _densest(tissue, len(tissue) // 3)
    in_hounsfield_units = _AIR[0] < air < _AIR[1] and _TISSUE[0] < middle < _TISSUE[1]
    unit = 1 if in_hounsfield_units else (middle - air) / _STEP
    if not (in_hounsfield_units or unit / 2 < width < _CROWDED * unit):  # narrower still, the "air" is a fill value
        return []
    soft = tissue[np.abs(tissue - middle) < _TISSUE[1] * unit]
    lower, upper = float(soft[len(soft) // 4]), float(soft[3 * len(soft) // 4])  # the upper is never fat
    reach = min(max(3 * (upper - lower), _REACH[0] * unit), _REACH[1] * unit)
    has_lungs = np.count_nonzero(body & ~solid) > _LUNG_SHARE * np.count_nonzero(body)
    lungs = [(air + _LUNG_BAND[0] * unit, air + _LUNG_BAND[1] * unit)] if has_lungs else []
    return [(upper - reach, upper + reach), *lungs]


def _crowded_bands(ordered: np.ndarray, span: float) -> Iterator[Band]:
    """Narrow bands that hold a sixth of the image each, and would get only a few of the 256 levels across `span`."""
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    counts = np.diff(starts, append=len(ordered))
    count, varied = len(ordered) // 6, counts < len(ordered) / 10
    varied[[0, -1]] = False  # a fill value and a constant background are no part of any band
    sample = ordered[np.repeat(varied, counts)]
    for _ in range(_MOST_BANDS):
        dark = np.searchsorted(sample, 0.98 * sample[0] + 0.02 * sample[-1]) if len(sample) else 0  # air and its noise
        if len(sample) - dark <= count:
            return
        middle, width = _densest(sample[dark:], count)
        if not 0 < width < 0.012 * span:
            return
        reach = max(6 * width, min(0.03 * span, 30 * width))
        yield middle - reach, middle + reach
        sample = sample[np.abs(sample - middle) > reach]


def _densest(ordered: np.ndarray, count: int) -> tuple[float, float]:
    """The middle and the width of the narrowest run of so many values."""
    widths = ordered[count:] - ordered[: len(ordered) - count]
    start = int(widths.argmin())
    return float(ordered[start + count // 2]), float(widths[start])


def _range_of(ordered: np.ndarray) -> Band:
    """Hot and dead pixels aside."""
    spare = len(ordered) // 500
    return float(ordered[spare]), float(ordered[-1 - spare])


def _count_in(ordered: np.ndarray, low: float, high: float) -> int:
    return int(np.searchsorted(ordered, high, "right") - np.searchsorted(ordered, low))


def _are_alike(first: Band, second: Band) -> bool:
    """Whether they share half of the range that they cover together."""
    shared = min(first[1], second[1]) - max(first[0], second[0])
    return 2 * shared > max(first[1], second[1]) - min(first[0], second[0])

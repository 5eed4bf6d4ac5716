"""Arrays whose axes have no names: images, a batch, a volume, a flattened batch, or numbers that are no picture."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from memscan.stores.content.numbers import MIN_NUMBERS, neighbour_likeness
from memscan.stores.content.stacks import are_channels, is_batch, is_picture
from memscan.stores.decoders.pixels import (
    MAX_IMAGES,
    Decoded,
    Expected,
    Extra,
    Picture,
    RefusedError,
    numeric,
)
from memscan.stores.decoders.text import hides_picture
from memscan.stores.decoders.volumes import Volume, pictures_of
from memscan.stores.identifiers.words import LONG_NUMBER
from memscan.stores.items import MIN_SIDE, ReadOptions, Status, Text

# For the length of an array's first axis: the rows to keep, or None for all.
Keep = Callable[[int], list[int] | None]

MAX_CHANNELS = 4
_MIN_TINY_SIDE = 8  # a narrower array is a table, not a tiny picture
_RESHAPED = 0.1  # the least `neighbour_likeness` between the rows of a reshaped picture


def decode_arrays(kind: str, arrays: Iterable[tuple[str | None, np.ndarray]], options: ReadOptions) -> Decoded:
    """The images of all the named arrays of a file, one array after another."""
    decoded, lengths = Decoded(kind), set()
    for name, array in arrays:
        lengths.add(len(array) if array.ndim else None)
        if array.dtype.kind in "USO":
            cells = (cell if isinstance(cell, bytes) else str(cell).encode() for cell in array.flat)
            decoded.extras.append(Extra(f"array {name or ''}".strip(), b"\n".join(cells)))
        elif array.size:
            _add(decoded, name, array, options)
        if len(decoded.images) > MAX_IMAGES:
            raise RefusedError(f"it holds more than {MAX_IMAGES:,} images")
    if not decoded.images and decoded.parts:
        return Decoded(kind, reason=decoded.parts[0].problem)
    if not decoded.images:
        decoded.status, decoded.reason = Status.SKIPPED, "numbers or text that can't be a picture"
    if all(picture.accounted_for for picture in decoded.images) and len(lengths := lengths - {None}) == 1:
        decoded.rows = lengths.pop()
    return decoded


def _add(decoded: Decoded, name: str | None, stored: np.ndarray, options: ReadOptions) -> None:
    array = numeric(stored).squeeze()
    if options.format_version == 1:
        decoded.images += _volume(array, options)
        return
    pictures = _reshaped(array, options) or _pictures(array, options, has_rows=stored.ndim > 2 and len(stored) > 1)
    label = f"array {name or ''}".strip()
    if pictures:
        for picture in pictures:
            picture.part = picture.part or name
        decoded.images += pictures
        return
    hiding = hides_picture(array, [array.size // len(array), array.shape[-1]] if array.ndim > 1 else [])
    wide = array.ndim == 2 and min(array.shape) >= MIN_SIDE
    if wide:  # such as latent vectors, or a picture of pure noise: compared all the same
        decoded.images.append(Picture(array, name, accounted_for=array.dtype != np.uint8 or bool(array.max() <= 1)))
    if hiding and (options.ships or not wide):
        decoded.parts.append(Picture(None, name, "numbers that can be a picture, in no size that the reference has"))
    elif options.ships and not wide:
        numbers = np.unique(array[(array >= LONG_NUMBER) & (array % 1 == 0)])
        decoded.texts.append(Text(label, " ".join(str(int(number)) for number in numbers)))
        if array.dtype == np.uint8:  # text or a packed file, as bytes
            labels = array.max() < np.iinfo(np.uint8).max  # packed bytes take every value
            decoded.extras.append(Extra(label, array.tobytes(), Expected.TABLE if labels else Expected.RECORDS))


def _pictures(array: np.ndarray, options: ReadOptions, has_rows: bool) -> list[Picture]:
    """Empty if the array is not laid out as pictures."""
    if array.ndim < 2:
        return []
    if has_channels_first(array):
        has_rows, array = has_rows and array.ndim > 3, np.moveaxis(array, -3, -1)
    colour = array.ndim > 2 and array.shape[-1] <= MAX_CHANNELS
    axes = array.ndim - colour
    if sorted(array.shape[:axes])[-2] < _MIN_TINY_SIDE:
        return []
    if axes == 2:
        large_in_colour = colour and min(array.shape[:2]) >= MIN_SIDE
        return [Picture(array)] if large_in_colour or is_picture(array) else []
    for axis in (0, 2) if axes == 3 else (0,):
        if is_batch(rows := np.moveaxis(array, axis, 0)):
            return batch_of(rows, options, has_rows and axis == 0)
    return _volume(array, options)


def has_channels_first(array: np.ndarray) -> bool:
    """N×3×H×W is in colour. Alone, 3×H×W may as well be three grey images."""
    if array.ndim < 3 or array.shape[-1] <= MAX_CHANNELS or array.shape[-3] not in (3, 4):
        return False
    if array.ndim == 4 and array.shape[1] == 3:
        return True
    return (
        array.ndim in (3, 4)
        and min(array.shape[-2:]) >= MIN_SIDE
        and are_channels(array[0] if array.ndim == 4 else array)
    )


def batch_of(array: np.ndarray, options: ReadOptions, has_rows: bool) -> list[Picture]:
    if len(array) > MAX_IMAGES:
        raise RefusedError(f"it holds more than {MAX_IMAGES:,} images")
    pictures = []
    for row, values in enumerate(array):
        for picture in _volume(values, options):
            picture.row, picture.rows = (row, len(array)) if has_rows else (None, None)
            pictures.append(picture)
    return sorted(pictures, key=lambda picture: picture.extra_view)


def _volume(array: np.ndarray, options: ReadOptions) -> list[Picture]:
    colour = array.ndim > 2 and array.shape[-1] <= MAX_CHANNELS
    axes = range(array.ndim - colour)
    if len(axes) == 2:
        return [Picture(array)]
    # The last two axes are the picture, except in H×H×N.
    slices_last = len(axes) == 3 and array.shape[0] == array.shape[1] != array.shape[2]
    plane = (0, 1) if slices_last else tuple(axes[-2:])
    if len(axes) == 3 and options.slice_axis in ("coronal", "sagittal"):  # in the order of the axes
        across = plane[options.slice_axis == "sagittal"]
        plane = tuple(axis for axis in axes if axis != across)
    return pictures_of(Volume(array, colour), plane, axes, options)


def _reshaped(array: np.ndarray, options: ReadOptions) -> list[Picture]:
    """A flattened batch, in the known size that makes its rows most alike. The shape is a guess, so it has no rows."""
    flat_colour = array.ndim == 3 and array.shape[2] <= MAX_CHANNELS
    if (array.ndim not in (1, 2) and not flat_colour) or max(array.shape, default=0) < MIN_NUMBERS:
        return []
    best, likeness = (
        None,
        max(_RESHAPED, 0 if array.ndim == 1 else min(neighbour_likeness(array, axis) for axis in (0, 1))),
    )
    for batch in _shapes(array, options):
        sample = batch[:: 1 + len(batch) // 8]
        found = float(np.mean([min(neighbour_likeness(image, axis) for axis in (0, 1)) for image in sample]))
        if found > likeness:
            best, likeness = batch, found + _RESHAPED / 2  # of two readings as good, the first is the plainer
    return [] if best is None else [Picture(image, "reshaped") for image in best[: MAX_IMAGES + 1]]


def _shapes(array: np.ndarray, options: ReadOptions) -> Iterator[np.ndarray]:
    """Each way to read the array as N×H×W or N×H×W×C."""
    sizes = dict.fromkeys(size for height, width in options.sizes for size in ((height, width), (width, height)))
    tables = [array[None]] if array.ndim == 1 else [array, array.swapaxes(0, 1)]
    for table in tables:
        length = table[0].size
        for height, width in sizes:
            channels, left = divmod(length, height * width)
            if left:
                continue
            if array.ndim == 1 or channels == 1:
                yield table.reshape(-1, height, width)
            for count in (3, 4) if array.ndim == 1 else (channels,):
                if count in (3, 4) and channels % count == 0:
                    yield table.reshape(-1, height, width, count)
                    yield np.moveaxis(table.reshape(-1, count, height, width), 1, -1)

"""Tell a batch of separate images from a volume, in an array whose axes have no names."""

import numpy as np

from memscan.stores.content.numbers import neighbour_likeness
from memscan.stores.items import MIN_SIDE

MIN_VOLUME = 5  # slices: fewer can't show an order
_SAMPLE = 24  # places in the stack that are compared
_THUMBNAIL = 32  # pixels a side
_ORDERED = 0.9  # in a volume, the longer of two steps is under this share of the distance that they cover together
_ALIKE = 0.05  # the least `neighbour_likeness` of a picture
_DEVIATIONS = 3  # by which it must exceed chance


def is_picture(image: np.ndarray) -> bool:
    """Whether neighbours are alike both down and across. `image` is H×W or H×W×C."""
    return _alike(image) or (min(image.shape[:2]) >= 2 * _THUMBNAIL and _alike(_thumbnail(image)))  # through noise


def _alike(image: np.ndarray) -> bool:
    chance = _DEVIATIONS / (image.shape[0] * image.shape[1]) ** 0.5
    return min(neighbour_likeness(image, 0), neighbour_likeness(image, 1)) > max(_ALIKE, chance)


def is_batch(stack: "np.ndarray | list[np.ndarray]") -> bool:
    """Whether these are pictures in no order: a volume's slices drift further apart with each step, and these don't."""
    count = len(stack)
    sample = [middle_image(stack[index]) for index in _landmarks(count)]
    if min(sample[0].shape[:2]) < MIN_SIDE or not any(map(is_picture, sample)):
        return False
    return count < MIN_VOLUME or not is_ordered(stack)


def is_ordered(stack: "np.ndarray | list[np.ndarray]") -> bool:
    for step, starts in _starts(len(stack)).items():
        shares = []
        for start in starts:
            first, second, third = (_thumbnail(stack[start + steps * step]) for steps in range(3))
            if across := np.abs(third - first).mean():
                shares.append(max(np.abs(second - first).mean(), np.abs(third - second).mean()) / across)
        if shares and np.median(shares) < _ORDERED:
            return True
    return False


def compared_places(count: int) -> set[int]:
    """The only places of a stack at which `is_batch` looks, and there only at the `middle_image`."""
    triples = (range(start, start + 3 * step, step) for step, starts in _starts(count).items() for start in starts)
    return _landmarks(count).union(*triples)


def _landmarks(count: int) -> set[int]:
    return {0, count // 3, count // 2, count - 1}


def _starts(count: int) -> dict[int, list[int]]:
    """By the step. Thin slices differ mostly by their noise, so a longer one is tried too."""
    steps = {1, max(1, count // 16)}
    return {step: np.unique(np.linspace(0, count - 1 - 2 * step, _SAMPLE).astype(int)).tolist() for step in steps}


def are_channels(stack: np.ndarray) -> bool:
    """Whether the images of C×H×W share their fine detail, as the colours of one picture do."""
    first, second = (np.diff(np.diff(image.astype(np.float64), axis=0)) for image in stack[:2])
    return bool((first * second).sum() > 0.5 * np.sqrt(np.square(first).sum() * np.square(second).sum()))


def middle_image(row: np.ndarray) -> np.ndarray:
    while row.ndim > 3 or (row.ndim == 3 and row.shape[2] > 4):
        row = row[len(row) // 2]
    return row


def _thumbnail(row: np.ndarray) -> np.ndarray:
    image = np.atleast_3d(middle_image(row))
    down, across = (max(1, side // _THUMBNAIL) for side in image.shape[:2])
    height, width = len(image) // down, image.shape[1] // across
    return image[: height * down, : width * across].reshape(height, down, width, -1).mean(axis=(1, 3), dtype=np.float64)

"""Undo a cast to uint8 of values outside 0 to 255, such as samples in [-1, 1] that were multiplied by 255."""

import numpy as np

_JUMP = 224  # levels between two neighbours that a picture seldom has, and a wrapped one has all along a contour
_MIN_JUMP_SHARE = 0.002
_CALM = 0.5  # of the steps are small in a picture, once a jump counts as the short way round
_SAME_JUMP = 0.6  # of the jumps
_MAX_PIXELS = 2**20  # unwrapping takes about 500 bytes for each
_MOST_WRAPS = 2  # once below 0 and once above 255
_MIN_BACKGROUND = 0.15  # of the image
_COST_UNIT = 16  # levels: coarse costs make the cut quick


def unwrapped(image: np.ndarray) -> np.ndarray | None:
    """The picture as it was before the cast, as wider integers, or None if it shows no sign of one."""
    import cv2

    if image.dtype != np.uint8 or image.shape[2:] not in ((), (3,)) or image.shape[0] * image.shape[1] > _MAX_PIXELS:
        return None
    rows = image[:: max(1, len(image) // 16)]
    if cv2.norm(rows[:, 1:], rows[:, :-1], cv2.NORM_INF) < _JUMP:
        return None
    channels = np.moveaxis(np.atleast_3d(image), 2, 0).astype(np.int16)
    steps = np.abs(np.diff(channels))
    is_jump = steps >= _JUMP
    all_jumps = np.count_nonzero(is_jump)
    is_jump &= np.count_nonzero(is_jump, axis=1, keepdims=True) < len(image) / 2  # not a border, or a gutter
    jumps = steps[is_jump]
    # Masks and text jump too, but between the same two levels.
    if len(jumps) < _MIN_JUMP_SHARE * steps.size or np.bincount(jumps).max() > _SAME_JUMP * len(jumps):
        return None
    if np.mean(np.minimum(steps, 256 - steps) < 2 * _COST_UNIT) < _CALM:  # noise
        return None
    restored = np.stack([_unwrap(channel) for channel in channels])
    if np.count_nonzero(np.abs(np.diff(restored)) >= _JUMP) > all_jumps / 4:
        return None
    return np.stack([_with_dark_background(channel) for channel in restored], axis=2).reshape(image.shape)


def _unwrap(values: np.ndarray) -> np.ndarray:
    """Phase unwrapping by graph cuts (Bioucas-Dias and Valadão): add 256 wherever that makes neighbours differ less."""
    number = np.arange(values.size).reshape(values.shape)
    first, second = np.r_[number[:-1].flat, number[:, :-1].flat], np.r_[number[1:].flat, number[:, 1:].flat]
    flat = values.ravel().astype(np.int32)
    for _ in range(_MOST_WRAPS):
        flat = flat + 256 * _best_to_raise(flat[first] - flat[second], first, second, flat.size)
    return flat.astype(np.int32).reshape(values.shape)


def _with_dark_background(values: np.ndarray) -> np.ndarray:
    """An object's sharp outline hides how often it wrapped, so a flat background is put below the object."""
    import cv2

    regions = cv2.connectedComponents((np.abs(values - values[0, 0]) <= _COST_UNIT).astype(np.uint8))[1]
    background = regions == regions[0, 0]
    if not _MIN_BACKGROUND < background.mean() < 1:
        return values
    return values - 256 * background * (np.percentile(values[~background], 25) < values[0, 0] + 2 * _COST_UNIT)


def _best_to_raise(steps: np.ndarray, first: np.ndarray, second: np.ndarray, pixels: int) -> np.ndarray:
    """The pixels whose rise by 256 leaves the least sum of `steps`, each from a `first` pixel to a `second`."""
    from scipy import sparse
    from scipy.sparse import csgraph

    as_is, first_raised, second_raised = (np.abs(steps + rise) // _COST_UNIT for rise in (0, 256, -256))
    # Of two neighbours, raising one alone may pay. That gain is moved to the pixels, since an edge can't be negative.
    gain = np.minimum(first_raised - as_is, 0) - np.minimum(second_raised - as_is, 0)
    own = (np.bincount(first, gain, pixels) - np.bincount(second, gain, pixels)).astype(np.int32)
    source, sink, every = pixels, pixels + 1, np.arange(pixels)
    starts = np.r_[first, second, np.where(own < 0, source, every)]
    ends = np.r_[second, first, np.where(own < 0, every, sink)]
    costs = np.r_[first_raised - as_is - gain, second_raised - as_is + gain, np.abs(own)].clip(min=0).astype(np.int32)
    graph = sparse.csr_array((costs, (starts, ends)), shape=(pixels + 2,) * 2)
    spare = graph - csgraph.maximum_flow(graph, source, sink).flow
    spare.eliminate_zeros()
    return np.isin(every, csgraph.breadth_first_order(spare, source, return_predecessors=False))

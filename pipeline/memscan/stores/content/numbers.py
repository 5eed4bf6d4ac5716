"""Whether a run of numbers can be a picture, with no knowledge of its layout.

In a picture's values, the rises and falls along one row come again in the next row, and fade over later ones. So their
autocorrelation has a peak at the row's length. Noise, labels and smooth curves have no such peak, and that of a counter
or a cyclic schedule doesn't fade.
"""

from collections.abc import Iterable

import numpy as np

from memscan.stores.items import MIN_SIDE

MIN_NUMBERS = MIN_SIDE**2
CHANNEL_STRIDES = (1, 2, 3, 4)  # a picture may be every n-th number: a channel, a byte of a word, or `y,x,value`

_MIN_ROW = 16  # numbers
_MIN_ROWS = 12
_WINDOWS = (2**12, 2**15, 2**18, 2**21)  # so that a picture is not diluted by the numbers around it
_MIN_PEAK = 0.06  # of the autocorrelation
_DEVIATIONS = 5  # by which a peak must exceed chance
_FADED = 0.75  # of the peak, four or more rows later
_NEIGHBOUR_SHARE = 0.9  # the most that neighbours may differ, as a share of what values further apart do
_SHADED, _MOSTLY = 0.2, 0.6  # the shares of all steps, and of all changes, that are small changes
_SUDDEN = 0.055  # the share of all steps that may be large: outlines have few, and records one in twelve or more
_STRETCH, _UNREPEATED = 6, 0.8  # of the stretches of so many values, this share occur once
_SMOOTHING = 4  # numbers that are averaged for a second look, which sees through noise


def can_be_picture(values: np.ndarray, strides: Iterable[int] = (), shaded: bool = False) -> bool:
    """`strides` are further lengths of a record, such as a table's columns: each column is then tested alone.

    With `shaded`, most values must also differ a little from the last, and few stretches may repeat. That tells a
    picture from a binary header, which is like records, with runs of zeros between sudden values.
    """
    values = values.ravel()
    for stride in sorted({*CHANNEL_STRIDES, *strides}):
        length = len(values) // stride
        if length >= MIN_NUMBERS and _any_has_rows(values[: length * stride].reshape(length, stride).T, shaded):
            return True
    return False


def neighbour_likeness(image: np.ndarray, axis: int) -> float:
    """0 where neighbours along `axis` differ as much as values four steps apart, and up to 0.75 in a smooth picture."""
    lines = np.moveaxis(image, axis, 0)
    lines = lines[:, :: max(1, lines.shape[1] // 64)].astype(np.float64)
    if len(lines) <= 4:
        return 0.0
    near, far = (np.abs(lines[step:] - lines[:-step]).mean(axis=0) for step in (1, 4))
    # The median of the lines, so that one column of a table, such as its counter, doesn't decide.
    return float(1 - np.median(near[far > 0] / far[far > 0])) if far.any() else 0.0


def _any_has_rows(runs: np.ndarray, shaded: bool) -> bool:
    """`runs` is columns × numbers."""
    length = runs.shape[1]
    for window in sorted({min(window, length) for window in _WINDOWS}):
        together = max(1, _WINDOWS[-1] // window)
        for first in range(0, len(runs), together):
            columns = runs[first : first + together]
            starts = sorted({*range(0, length - window, window), length - window})
            step = max(1, together // len(columns))
            for index in range(0, len(starts), step):
                pieces = np.concatenate([columns[:, start : start + window] for start in starts[index : index + step]])
                pieces = np.nan_to_num(pieces.astype(np.float64), posinf=0, neginf=0)
                if _has_rows(pieces[_is_shaded(pieces)] if shaded else pieces):
                    return True
    return False


def _is_shaded(pieces: np.ndarray) -> np.ndarray:
    changes = np.abs(np.diff(pieces))
    spread = pieces.std(axis=1, keepdims=True)
    small = (changes > 0) & (changes < spread / 2)
    shaded = (small.mean(axis=1) > _SHADED) & (small.sum(axis=1) > _MOSTLY * np.count_nonzero(changes, axis=1))
    shaded &= (changes > 1.5 * spread).mean(axis=1) < _SUDDEN
    for piece in np.flatnonzero(shaded):
        # Weighted so that only equal stretches give equal sums.
        stretches = np.convolve(pieces[piece], np.pi ** np.arange(_STRETCH), "valid")
        changing = stretches[changes[piece, : len(stretches)] > 0]
        shaded[piece] = len(np.unique(changing)) > _UNREPEATED * len(changing)
    return shaded


def _has_rows(pieces: np.ndarray) -> bool:
    with np.errstate(all="ignore"):  # huge values overflow
        last = pieces.shape[1] - _SMOOTHING + 1
        smoothed = np.sum([pieces[:, shift : last + shift] for shift in range(_SMOOTHING)], axis=0)
        return _has_peak(_wavering(pieces, 1), 1) or _has_peak(_wavering(smoothed, _SMOOTHING), _SMOOTHING)


def _distance(pieces: np.ndarray, lag: int) -> np.ndarray:
    return np.abs(pieces[..., lag:] - pieces[..., :-lag]).mean(axis=-1)


def _neighbours_alike(pieces: np.ndarray, step: int) -> np.ndarray:
    return _distance(pieces, step) < _NEIGHBOUR_SHARE * _distance(pieces, 4 * step)


def _wavering(pieces: np.ndarray, step: int) -> np.ndarray:
    """The pieces whose neighbours are alike, and that both rise and fall."""
    pieces = pieces[_neighbours_alike(pieces, step)]
    # A table read across its columns fails this: its values are most alike a whole record apart.
    pieces = pieces[_distance(pieces, step) < np.min([_distance(pieces, n * step) for n in range(2, 9)], axis=0)]
    changes = pieces[:, step:] - pieces[:, :-step]
    fewer, more = np.sort([(changes > 0).sum(axis=1), (changes < 0).sum(axis=1)], axis=0)
    return pieces[(fewer >= _MIN_ROWS) & (fewer >= more / 4)]


def _has_peak(pieces: np.ndarray, step: int) -> bool:
    from scipy import fft

    if not len(pieces):
        return False
    changes = np.sign(pieces[:, step:] - pieces[:, :-step]).astype(np.float32)
    length = changes.shape[1]
    longest_row = length // _MIN_ROWS
    lags = 8 * longest_row
    size = fft.next_fast_len(length + lags, real=True)
    spectrum = np.abs(fft.rfft(changes - changes.mean(axis=1, keepdims=True), size)) ** 2
    correlation = fft.irfft(spectrum, size)[:, :lags] / (length - np.arange(lags))
    correlation /= correlation[:, :1]
    chance = max(_MIN_PEAK, _DEVIATIONS * (step / length) ** 0.5)
    row = _MIN_ROW
    while row < longest_row:  # row lengths, an octave at a time
        end = min(2 * row, longest_row)
        peak = correlation[:, row:end].max(axis=1)
        within_a_row = np.median(correlation[:, row // 4 : row], axis=1).clip(min=0)
        rows_later = correlation[:, 4 * end : 8 * end].max(axis=1)
        for piece in np.flatnonzero((peak - within_a_row > chance) & (rows_later < _FADED * peak)):
            # Many slow curves side by side have such a peak too, but each changes without regard to the next.
            lag = 4 * (row + int(correlation[piece, row:end].argmax()))
            if _neighbours_alike(pieces[piece, lag:] - pieces[piece, :-lag], step):
                return True
        row = end
    return False

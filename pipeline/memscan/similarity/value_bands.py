"""The narrow bands of a deep image's values that show a picture of their own, as a CT's windows do."""

from collections.abc import Iterator

import numpy as np

_MOST_BANDS = 2


def crowded_bands(values: np.ndarray, span: float) -> Iterator[tuple[float, float]]:
    """Narrow bands that hold a sixth of the image each, and would get only a few of the 256 levels across `span`."""
    step = 1 + int((values.size / 4096) ** 0.5)
    levels, counts = np.unique(values[::step, ::step], return_counts=True)
    count, varied = counts.sum() // 6, counts < counts.sum() / 10
    varied[[0, -1]] = False  # padding, a fill value and a constant background are no part of any band
    sample = np.repeat(levels[varied], counts[varied])
    for _ in range(_MOST_BANDS):
        dark = np.searchsorted(sample, 0.98 * sample[0] + 0.02 * sample[-1]) if len(sample) else 0  # air and its noise
        if len(sample) - dark <= count:
            return
        widths = sample[dark + count :] - sample[dark:-count]
        start = int(widths.argmin())
        width, middle = float(widths[start]), float(sample[dark + start + count // 2])
        if not 0 < width < 0.012 * span:
            return
        reach = max(6 * width, min(0.03 * span, 30 * width))
        yield middle - reach, middle + reach
        sample = sample[np.abs(sample - middle) > reach]

"""What an image looks like, in a few words. Foreign images that share them are reviewed together."""

import numpy as np

MASK = "masks or drawings in a few flat tones"

_SAMPLE = 16  # lines each way, at least
_FEW_TONES = 24
_MOSTLY = 0.8
_LONG = 1.6  # sides in this ratio are no longer roughly square


def look_of(image: np.ndarray) -> str:
    """Coarse on purpose: masks of any shape, size and class must fall in one group, and apart from all pictures."""
    height, width = image.shape[:2]
    down, across = max(height // _SAMPLE, 1), max(width // _SAMPLE, 1)
    grey = image if image.ndim == 2 else image[..., min(1, image.shape[2] - 2)]
    sample = grey[down // 2 :: down, across // 2 : -1 : across]
    values = sample.ravel().tolist()
    tones = set(values)
    if len(tones) <= _FEW_TONES or values.count(values[0]) > _MOSTLY * len(values):
        flat = np.count_nonzero(sample == grey[down // 2 :: down, across // 2 + 1 :: across]) > _MOSTLY * len(values)
        if flat and len(np.unique(grey[:: max(down // 8, 1), :: max(across // 8, 1)])) <= _FEW_TONES:
            return MASK
    low, high = min(tones), max(tones)
    corners = (values[0] + values[-1] + values[sample.shape[1] - 1] + values[-sample.shape[1]]) / 4
    ground = (
        " on dark" if corners <= low + (high - low) / 8 else " on white" if corners >= high - (high - low) / 8 else ""
    )
    colour = image.ndim == 3 and image.shape[2] > 2 and (image[::down, ::across, 0] != image[::down, ::across, 2]).any()
    shape = "wide " if width > _LONG * height else "tall " if height > _LONG * width else ""
    size = 1 << (max(height, width) - 1).bit_length()
    return f"{shape}{'colour' if colour else 'grey'} pictures{ground}, up to {size:,} px"

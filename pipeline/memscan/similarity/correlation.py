"""Correlation inside windows, which no change of brightness or contrast can lower."""

import math
from numbers import Real

import torch
from torch import Tensor

from memscan.similarity.windows import (
    DEFAULT_CHANNEL_REDUCTION,
    DEFAULT_WINDOW_SIDE_LENGTH,
    ChannelReduction,
    check_choice,
    checked_pair,
    checked_stride,
    window_moments,
)

DEFAULT_MIN_VARIANCE = 1e-6

# Rounding the mean leaves a flat float32 window with a variance of up to about 1e-14, and two such correlate fully.
_ROUNDING_VARIANCE = 1e-12


def mean_window_correlation(
    first: Tensor, second: Tensor, side: int, stride: int, channel_reduction: ChannelReduction, min_variance: float
) -> Tensor:
    """The score for checked float32 images. Windows that hold a NaN are left out, like flat ones."""
    first_variance, second_variance, covariance = window_moments(first, second, side, stride)
    kept = torch.minimum(first_variance, second_variance) >= max(min_variance, _ROUNDING_VARIANCE)
    # The inner `where` keeps the root of zero out of the gradient.
    spread = torch.where(kept, first_variance * second_variance, 1).sqrt()
    correlation = torch.where(kept, covariance.abs() / spread, 0).clamp(max=1)
    channels = kept.sum(1)  # (N, rows, columns)
    windows = correlation.amax(1) if channel_reduction == "max" else correlation.sum(1) / channels.clamp(min=1)
    return windows.sum() / channels.count_nonzero().clamp(min=1)


def local_normalized_cross_correlation(
    noisy_01: Tensor,
    clean_01: Tensor,
    *,
    window_side_length: int = DEFAULT_WINDOW_SIDE_LENGTH,
    stride: int | None = None,
    channel_reduction: ChannelReduction = DEFAULT_CHANNEL_REDUCTION,
    min_variance: float = DEFAULT_MIN_VARIANCE,
) -> Tensor:
    """The mean absolute correlation of two (N, C, H, W) images over square windows: a float32 scalar in [0, 1].

    A window's channel is left out if either image's variance there is below `min_variance`. With nothing left the
    result is 0. Gradients reach `noisy_01` only.
    """
    noisy, clean = checked_pair(noisy_01, clean_01)
    stride = checked_stride(window_side_length, stride)
    check_choice("channel_reduction", channel_reduction, ChannelReduction)
    if not (isinstance(min_variance, Real) and 0 <= min_variance < math.inf):
        raise ValueError(f"min_variance is {min_variance!r}; use a finite number of at least 0")
    height, width = noisy.shape[-2:]
    if window_side_length > min(height, width):
        raise ValueError(
            f"a {window_side_length} px window doesn't fit a {height}×{width} image; "
            f"use a window_side_length of at most {min(height, width)}"
        )
    score = mean_window_correlation(noisy, clean, window_side_length, stride, channel_reduction, min_variance)
    # A NaN must show even if it lies in no window that counts.
    return score + 0 * (noisy.detach().sum() + clean.sum())

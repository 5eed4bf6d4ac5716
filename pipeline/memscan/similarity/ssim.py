"""The SSIM map, and scores made from its windows."""

from collections.abc import Callable
from functools import cache
from typing import Any, NotRequired, TypedDict

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from memscan.similarity.correlation import DEFAULT_MIN_VARIANCE, mean_window_correlation
from memscan.similarity.windows import (
    DEFAULT_CHANNEL_REDUCTION,
    DEFAULT_WINDOW_SIDE_LENGTH,
    BoundaryPolicy,
    ChannelReduction,
    check_choice,
    check_count,
    checked_pair,
    checked_stride,
    reflect,
    reflected_indices,
    tiled_pair,
    window_means,
    window_variances,
)

DEFAULT_TAIL_WINDOWS = 4
DEFAULT_NUM_LEVELS = 1
DEFAULT_BOUNDARY: BoundaryPolicy = "error"

_RADIUS = 5
_TAPS = 2 * _RADIUS + 1
_SIGMA, _K1, _K2 = 1.5, 0.01, 0.03  # SSIM's usual values
_GAUSSIAN = np.exp(-0.5 * (np.arange(-_RADIUS, _RADIUS + 1) / _SIGMA) ** 2)
_WEIGHTS = (_GAUSSIAN / _GAUSSIAN.sum()).astype(np.float32)
# Typed, so that the compiled loop stays in float32. _C1 and _C2 are twice SSIM's usual constants.
_ONE, _HALF, _C1, _C2 = map(np.float32, (1, 0.5, 2 * _K1**2, 2 * _K2**2))


class WindowedSsimTailResult(TypedDict):
    total: Tensor  # scalar
    level_scores: NotRequired[Tensor]  # (N, levels)
    window_scores: NotRequired[tuple[Tensor, ...]]  # (N, rows, columns) for each level
    clean_window_variances: NotRequired[tuple[Tensor, ...]]  # the same


def _moments(x: Any, y: Any) -> tuple[Any, Any, Any, Any]:
    """What is blurred, for tensors or single pixels.

    The sum and the difference need four blurs where x and y need five. Centring the sum makes its variance cancel less.
    """
    total, difference = x + y - _ONE, x - y
    return total, difference, total * total, difference * difference


def _ssim(total: Any, difference: Any, total_square: Any, difference_square: Any) -> Any:
    """SSIM from the blurred `_moments`. In this form it is never above 1, and exactly 1 for equal images."""
    shift = difference * difference
    brightness = (total + _ONE) * (total + _ONE)
    noise = difference_square - shift
    noise = (noise + abs(noise)) * _HALF  # at least 0, and a NaN stays one
    signal = total_square - total * total
    return (_ONE - (shift + shift) / (brightness + shift + _C1)) * (_ONE - (noise + noise) / (signal + noise + _C2))


def _ssim_rows(first: np.ndarray, second: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, (planes, H, W) like the images, in one pass that holds only 11 blurred rows, so it stays in cache.

    `rows` and `columns` list the pixels of the reflected image.
    """
    planes, _, width = first.shape
    line = np.empty((4, width + 2 * _RADIUS), np.float32)
    recent = np.empty((_TAPS, 4 * width), np.float32)  # a ring of rows, blurred along x
    blurred = np.empty(4 * width, np.float32)
    for plane in range(planes):
        for step in range(len(rows)):
            x, y = first[plane, rows[step]], second[plane, rows[step]]
            for i in range(width):
                j = i + _RADIUS
                line[0, j], line[1, j], line[2, j], line[3, j] = _moments(x[i], y[i])
            for moment in range(4):
                source, target = line[moment], recent[step % _TAPS, moment * width :]
                for i in range(_RADIUS):
                    source[i] = source[_RADIUS + columns[i]]
                    source[-1 - i] = source[_RADIUS + columns[-1 - i]]
                for i in range(width):
                    value = np.float32(0)
                    for tap in range(_TAPS):
                        value += _WEIGHTS[tap] * source[i + tap]
                    target[i] = value
            if step < 2 * _RADIUS:
                continue
            for i in range(4 * width):
                value = np.float32(0)
                for tap in range(_TAPS):
                    value += _WEIGHTS[tap] * recent[(step + 1 + tap) % _TAPS, i]
                blurred[i] = value
            result = out[plane, step - 2 * _RADIUS]
            a, b, c, d = blurred, blurred[width:], blurred[2 * width :], blurred[3 * width :]
            for i in range(width):
                result[i] = _ssim(a[i], b[i], c[i], d[i])


@cache
def _compiled_ssim_rows() -> Callable[..., None]:
    import numba.extending  # here, so that work on a GPU needs only torch

    for function in (_moments, _ssim):
        numba.extending.register_jitable(error_model="numpy", forceinline=True)(function)
    # Full fastmath would assume that there is no NaN.
    return numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})(_ssim_rows)


class _Blur(torch.autograd.Function):
    """The Gaussian over the last two axes, which each lose 10 px.

    Shifted sums, since a convolution would run in TF32 on CUDA, or in 16 bits under autocast.
    """

    @staticmethod
    def forward(ctx: Any, images: Tensor) -> Tensor:
        first, *others = _WEIGHTS.tolist()
        for axis in (-2, -1):
            size = images.shape[axis] - 2 * _RADIUS
            blurred = images.narrow(axis, 0, size) * first
            for offset, weight in enumerate(others, 1):
                blurred.add_(images.narrow(axis, offset, size), alpha=weight)
            images = blurred
        return images

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _Blur.apply(functional.pad(gradient, [2 * _RADIUS] * 4))  # the kernel is symmetric


def ssim_map(a: Tensor, b: Tensor) -> Tensor:
    """The float32 SSIM at each pixel of two (N, C, H, W) images in [0, 1]. Gradients reach `a` only.

    An 11 px Gaussian of sigma 1.5, k1 0.01, k2 0.03 and reflected edges.
    """
    a, b = checked_pair(a, b)
    height, width = a.shape[-2:]
    if a.device.type != "cpu" or (a.requires_grad and torch.is_grad_enabled()):
        padded = (reflect(image, height + 2 * _RADIUS, width + 2 * _RADIUS) for image in (a, b))
        return _ssim(*map(_Blur.apply, _moments(*padded)))
    first, second = (image.detach().contiguous().view(-1, height, width).numpy() for image in (a, b))
    rows, columns = (reflected_indices(size, _RADIUS, _RADIUS) for size in (height, width))
    out = np.empty(first.shape, np.float32)
    _compiled_ssim_rows()(first, second, rows, columns, out)
    return torch.from_numpy(out).view(a.shape)


def _tail_mean(scores: Tensor, count: int) -> Tensor:
    """The mean of the highest along the last axis. topk ranks a NaN highest, so it shows."""
    return scores.topk(min(count, scores.shape[-1])).values.mean(-1)


def windowed_ssim_tail_mean(
    noisy_01: Tensor,
    clean_01: Tensor,
    *,
    window_side_length: int = DEFAULT_WINDOW_SIDE_LENGTH,
    stride: int | None = None,
    num_levels: int = DEFAULT_NUM_LEVELS,
    tail_windows: int = DEFAULT_TAIL_WINDOWS,
    channel_reduction: ChannelReduction = DEFAULT_CHANNEL_REDUCTION,
    boundary: BoundaryPolicy = DEFAULT_BOUNDARY,
    return_level_scores: bool = False,
    return_window_diagnostics: bool = False,
) -> WindowedSsimTailResult:
    """The mean SSIM of the `tail_windows` most similar windows of two (N, C, H, W) images in [0, 1].

    A mean over the image would hide one small copied region. Each further level halves the images and keeps the
    window's size. The results are float32, and gradients reach `noisy_01` only.
    """
    noisy, clean = checked_pair(noisy_01, clean_01)
    side, stride = window_side_length, checked_stride(window_side_length, stride)
    check_count("tail_windows", tail_windows)
    check_choice("channel_reduction", channel_reduction, ChannelReduction)
    noisy, clean = tiled_pair(noisy, clean, side, stride, num_levels, boundary)

    scores, variances = [], []
    for level in range(num_levels):
        if level:
            noisy, clean = functional.avg_pool2d(noisy, 2), functional.avg_pool2d(clean, 2)
        by_channel = window_means(ssim_map(noisy, clean), side, stride)
        scores.append(by_channel.amax(1) if channel_reduction == "max" else by_channel.mean(1))
        if return_window_diagnostics:
            variance = window_variances(clean, side, stride)
            # Under "max" it is the winning channel's: one flat channel is enough to fill the tail.
            winner = by_channel.argmax(1, keepdim=True)
            variances.append(variance.gather(1, winner)[:, 0] if channel_reduction == "max" else variance.mean(1))

    level_scores = torch.stack([_tail_mean(level.flatten(1), tail_windows) for level in scores], dim=1)
    result: WindowedSsimTailResult = {"total": level_scores.mean()}
    if return_level_scores:
        result["level_scores"] = level_scores
    if return_window_diagnostics:
        result["window_scores"] = tuple(scores)
        result["clean_window_variances"] = tuple(variances)
    return result


def pair_statistics(a: np.ndarray, b: np.ndarray, mask: np.ndarray | None = None) -> tuple[float, float, float]:
    """Mean SSIM, the windowed SSIM tail and the local correlation of two aligned H×W images in [0, 1].

    Nothing outside the boolean `mask` has any effect, so SSIM counts from 5 px inside its edge. If no window fits
    there the tail is the mean SSIM, and if no pixel does, both are 0.
    """
    side, stride = DEFAULT_WINDOW_SIDE_LENGTH, checked_stride(DEFAULT_WINDOW_SIDE_LENGTH, None)
    inside = np.ones(a.shape, bool) if mask is None else mask
    if a.ndim != 2 or min(a.shape) < side or not a.shape == b.shape == inside.shape:
        raise ValueError(
            f"the images and the mask must share one H×W shape of at least {side} px a side, "
            f"not {a.shape}, {b.shape} and {inside.shape}; align the images first"
        )
    images = [np.where(inside, image, image.dtype.type(0)) for image in (a, b)]
    if not np.isfinite(images).all():
        return np.nan, np.nan, np.nan
    # From here a NaN marks the outside, and spreads to just those pixels and windows that it would have changed.
    checked = checked_pair(*(torch.from_numpy(image)[None, None] for image in images))
    first, second = (image.masked_fill(torch.from_numpy(np.logical_not(inside)), np.nan) for image in checked)
    pixels = ssim_map(first, second)
    windows = window_means(pixels, side, stride)
    windows = windows[~windows.isnan()]
    values = pixels.numpy()[~np.isnan(pixels.numpy())]
    ssim = float(values.mean()) if values.size else 0.0
    tail = float(_tail_mean(windows, DEFAULT_TAIL_WINDOWS)) if len(windows) else ssim
    return ssim, tail, float(mean_window_correlation(first, second, side, stride, "max", DEFAULT_MIN_VARIANCE))

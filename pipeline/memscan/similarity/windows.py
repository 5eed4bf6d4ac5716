"""Square windows over images: argument checks, tiling and moments.

Nothing here is a convolution or a matrix product, so neither autocast nor TF32 can lower the precision.
"""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

BoundaryPolicy = Literal["error", "pad"]
ChannelReduction = Literal["max", "mean"]

DEFAULT_WINDOW_SIDE_LENGTH = 16
DEFAULT_CHANNEL_REDUCTION: ChannelReduction = "max"

MAX_LEVELS = 16
# Padding may reach this many pixels a side, or this many times the image's side if that is more.
MAX_PADDED_SIDE = 2048
MAX_PADDED_GROWTH = 4

# A network's output may overshoot [0, 1] here and there. An image with a mean beyond this is on another scale.
_MAX_MEAN = 4

# Overlapping windows repeat each pixel (side / stride)² times, so they are copied out this many values at a time.
_BAND_VALUES = 2**20


def checked_pair(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Both images as float32 in [0, 1], the second cut off from the gradient."""
    if not (isinstance(first, Tensor) and isinstance(second, Tensor)):
        kinds = f"{type(first).__name__} and {type(second).__name__}"
        raise ValueError(f"the images must be tensors, not {kinds}; convert them with torch.as_tensor")
    if first.shape != second.shape:
        shapes = f"{tuple(first.shape)} and {tuple(second.shape)}"
        raise ValueError(f"the images must have the same shape, not {shapes}; resize or crop one of them")
    if first.ndim != 4:
        raise ValueError(
            f"the images must have shape (N, C, H, W), not {tuple(first.shape)}; "
            "for one grey image, pass image[None, None]"
        )
    if not first.numel():
        raise ValueError(f"the images are empty, with shape {tuple(first.shape)}; pass at least one pixel")
    if first.device != second.device:
        raise ValueError(f"the images are on {first.device} and {second.device}; move them to one device")
    return _in_unit_range(first), _in_unit_range(second.detach())


def _in_unit_range(image: Tensor) -> Tensor:
    """SSIM's constants assume values in [0, 1]. On another scale it is near 0 even for a copy."""
    if image.dtype == torch.uint8:
        return image.float() / torch.iinfo(torch.uint8).max
    if not (image.is_floating_point() or image.dtype == torch.bool):
        raise ValueError(f"an image of {image.dtype} has no known range; scale it to floats in [0, 1]")
    image = image.float()
    if _MAX_MEAN < abs(mean := float(image.detach().mean())) < np.inf:
        raise ValueError(f"an image's mean is {mean:.3g}, far outside [0, 1]; scale it, such as by dividing by 255")
    return image


def check_count(name: str, value: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise ValueError(f"{name} is {value!r}; use a whole number of at least 1")


def check_choice(name: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise ValueError(f"{name} is {value!r}; use {' or '.join(map(repr, get_args(choices)))}")


def checked_stride(side: int, stride: int | None) -> int:
    check_count("window_side_length", side)
    if stride is None:
        return max(side // 2, 1)
    check_count("stride", stride)
    if stride > side:
        raise ValueError(f"stride {stride} would leave gaps between {side} px windows; use at most {side}")
    return stride


def reflected_indices(size: int, before: int, after: int) -> np.ndarray:
    """Positions along an axis that is extended by reflection, as often as it takes: ... 2 1 | 0 1 2 ..."""
    positions = np.arange(-before, size + after) % max(2 * size - 2, 1)
    return np.minimum(positions, 2 * size - 2 - positions)


def reflect(images: Tensor, height: int, width: int) -> Tensor:
    """Grow the last two axes to this size, centred. An odd pixel goes to the bottom or the right."""
    for axis, target in ((-1, width), (-2, height)):
        size = images.shape[axis]
        if extra := target - size:
            indices = reflected_indices(size, extra // 2, extra - extra // 2)
            images = images.index_select(axis, torch.as_tensor(indices, device=images.device))
    return images


def _tiling_size(size: int, side: int, stride: int, levels: int) -> int:
    """The smallest length from `size` up that halves evenly and that the windows tile at every level."""
    scale = 2 ** (levels - 1)
    start = max(side, -(-size // scale))
    for coarsest in range(start, start + stride):  # the remainders repeat after `stride` steps
        if all((coarsest * 2**level - side) % stride == 0 for level in range(levels)):
            return coarsest * scale
    raise ValueError(
        f"{side} px windows at stride {stride} tile no image at all {levels} levels; "
        "use a stride that divides window_side_length, or num_levels=1"
    )


def tiled_pair(
    first: Tensor, second: Tensor, side: int, stride: int, levels: int, boundary: BoundaryPolicy
) -> tuple[Tensor, Tensor]:
    """Both images at a size that the windows tile at every level."""
    check_choice("boundary", boundary, BoundaryPolicy)
    check_count("num_levels", levels)
    if levels > MAX_LEVELS:
        raise ValueError(f"num_levels is {levels}; use at most {MAX_LEVELS}")
    height, width = first.shape[-2:]
    if side * 2 ** (levels - 1) > max(MAX_PADDED_GROWTH * min(height, width), MAX_PADDED_SIDE):
        raise ValueError(
            f"a {height}×{width} image is far too small for {side} px windows at {levels} level(s); "
            "lower window_side_length or num_levels"
        )
    tiled = _tiling_size(height, side, stride, levels), _tiling_size(width, side, stride, levels)
    if tiled != (height, width) and boundary == "error":
        raise ValueError(
            f"{side} px windows at stride {stride} don't tile a {height}×{width} image at {levels} level(s); "
            f"pass boundary='pad', or resize to {tiled[0]}×{tiled[1]}"
        )
    # A constant fill would match on both sides and look like a leak.
    return reflect(first, *tiled), reflect(second, *tiled)


def window_means(images: Tensor, side: int, stride: int) -> Tensor:
    """(N, C, H, W) -> (N, C, rows, columns). One axis at a time, which is several times faster than pooling."""
    return images.unfold(2, side, stride).sum(-1).unfold(3, side, stride).sum(-1) / side**2


def _centred_bands(images: Tensor, side: int, stride: int) -> Iterator[Tensor]:
    """Each window less its mean, as (N, C, some rows, columns, side²)."""
    windows = images.unfold(2, side, stride).unfold(3, side, stride)
    for band in windows.split(max(_BAND_VALUES // windows[:, :, 0].numel(), 1), dim=2):
        values = band.flatten(-2)
        yield values - values.mean(-1, keepdim=True)


def window_variances(images: Tensor, side: int, stride: int) -> Tensor:
    """(N, C, H, W) -> (N, C, rows, columns)."""
    return torch.cat([band.square().mean(-1) for band in _centred_bands(images, side, stride)], dim=2)


def window_moments(first: Tensor, second: Tensor, side: int, stride: int) -> tuple[Tensor, ...]:
    """The first's variance, the second's and their covariance, each (N, C, rows, columns)."""
    bands = zip(_centred_bands(first, side, stride), _centred_bands(second, side, stride), strict=True)
    moments = [torch.stack([(x * x).mean(-1), (y * y).mean(-1), (x * y).mean(-1)]) for x, y in bands]
    return torch.cat(moments, dim=3).unbind()

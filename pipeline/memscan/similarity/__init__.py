"""Alignment and window statistics.

The public names load on first use, so that the modules of this package that don't need torch don't pay for it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from memscan.similarity.correlation import DEFAULT_MIN_VARIANCE as DEFAULT_MIN_VARIANCE
    from memscan.similarity.correlation import local_normalized_cross_correlation as local_normalized_cross_correlation
    from memscan.similarity.ssim import DEFAULT_BOUNDARY as DEFAULT_BOUNDARY
    from memscan.similarity.ssim import DEFAULT_NUM_LEVELS as DEFAULT_NUM_LEVELS
    from memscan.similarity.ssim import DEFAULT_TAIL_WINDOWS as DEFAULT_TAIL_WINDOWS
    from memscan.similarity.ssim import WindowedSsimTailResult as WindowedSsimTailResult
    from memscan.similarity.ssim import pair_statistics as pair_statistics
    from memscan.similarity.ssim import ssim_map as ssim_map
    from memscan.similarity.ssim import windowed_ssim_tail_mean as windowed_ssim_tail_mean
    from memscan.similarity.windows import DEFAULT_CHANNEL_REDUCTION as DEFAULT_CHANNEL_REDUCTION
    from memscan.similarity.windows import DEFAULT_WINDOW_SIDE_LENGTH as DEFAULT_WINDOW_SIDE_LENGTH
    from memscan.similarity.windows import BoundaryPolicy as BoundaryPolicy
    from memscan.similarity.windows import ChannelReduction as ChannelReduction

_MODULE_OF = {
    "DEFAULT_MIN_VARIANCE": "correlation",
    "local_normalized_cross_correlation": "correlation",
    "DEFAULT_BOUNDARY": "ssim",
    "DEFAULT_NUM_LEVELS": "ssim",
    "DEFAULT_TAIL_WINDOWS": "ssim",
    "WindowedSsimTailResult": "ssim",
    "pair_statistics": "ssim",
    "ssim_map": "ssim",
    "windowed_ssim_tail_mean": "ssim",
    "DEFAULT_CHANNEL_REDUCTION": "windows",
    "DEFAULT_WINDOW_SIDE_LENGTH": "windows",
    "BoundaryPolicy": "windows",
    "ChannelReduction": "windows",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

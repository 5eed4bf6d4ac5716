"""Audit a synthetic image release for copies of the real images behind it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from memscan.core.errors import InputError, MemscanError
from memscan.core.platforms import require_linux

if TYPE_CHECKING:
    from memscan.api import index, scan
    from memscan.review.comparison import compare
    from memscan.stages.train import train

__all__ = ["InputError", "MemscanError", "compare", "index", "scan", "train"]

# Imported on first use, so that `memscan --help` and `memscan.similarity` don't pay for the rest.
_HOMES = {"scan": "api", "index": "api", "compare": "review.comparison", "train": "stages.train"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'memscan' has no attribute '{name}'")
    require_linux()
    return getattr(import_module(f"memscan.{_HOMES[name]}"), name)

"""Measure a report against labelled pairs.

`evaluate` loads on first use, so that importing `thresholds` loads neither scikit-learn nor Matplotlib.
"""

from typing import TYPE_CHECKING, Any

from memscan.evaluation.figures import Evaluation

if TYPE_CHECKING:
    from memscan.evaluation.run import evaluate

__all__ = ["Evaluation", "evaluate"]


def __getattr__(name: str) -> Any:
    if name != "evaluate":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from memscan.evaluation.run import evaluate

    return evaluate

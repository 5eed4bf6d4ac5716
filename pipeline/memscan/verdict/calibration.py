"""Turn what unrelated images score into thresholds, and any measure into a chance."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl

from memscan.core.settings import Settings
from memscan.embedding.shape import BANDS
from memscan.verdict.measurements import DETAILS, MEASURES

MIN_SUBJECTS = 20  # with fewer, what strangers score can't be measured
CERTAIN_AGREEMENT = 0.9  # is flagged whatever strangers score
DEFAULT_DEVIATION = 0.25
_TAIL_SHARE = 0.15  # of unrelated images lie in the fitted tail
_FEWEST_SCORES = 60  # to fit a tail to
_PRIOR_SCORES = 15  # a small sample's scale is drawn towards the least one, as if by this many scores
_BUDGET_SHARES = {"texture": 0.1, "region": 0.3, "coarse": 0.2, "fine": 0.25, "aligned": 0.15}


class Tail(NamedTuple):
    """Of unrelated images, `_TAIL_SHARE` score above `start`, and e times fewer for each `scale` beyond."""

    start: float
    scale: float

    @classmethod
    def fit(cls, values: np.ndarray, least: "Tail") -> Self:
        """The top 2% count only as lying at least that high, so a few unmarked repeats can't stretch the tail."""
        start, cut = np.quantile(values, [1 - _TAIL_SHARE, 0.98])
        excess = np.minimum(values[values > start], cut) - start
        scale = (excess.sum() + _PRIOR_SCORES * least.scale) / (np.count_nonzero(excess < cut - start) + _PRIOR_SCORES)
        return cls(float(start), max(float(scale), least.scale))

    def value_at(self, rate: float) -> float:
        return self.start + self.scale * math.log(_TAIL_SHARE / rate)

    def rate_at(self, value: float) -> float:
        return min(1.0, _TAIL_SHARE * math.exp(min((self.start - value) / self.scale, 10)))

    def at_least(self, other: "Tail") -> "Tail":
        return Tail(max(self.start, other.start), max(self.scale, other.scale))


# Texture's tails are in Fisher's z. A sample can understate a tail, but no real set has a tighter one than these.
LEAST_TAILS = {
    "texture": Tail(0.07, 0.03),
    "region": Tail(3.0, 1.4),
    "coarse": Tail(1.3, 0.3),
    "fine": Tail(0.9, 0.24),
    "aligned": Tail(0.15, 0.055),
}
# Margins over the reference's own people have longer tails. And every real image is in the fit of the shape heads, so
# as a stranger its fine margin is lower than a new image's would be.
_FITTED_STRANGER = {"fine": 0.7}
_LEAST_WITHOUT_CONTROL = LEAST_TAILS | {"coarse": Tail(1.4, 0.38), "fine": Tail(2.2, 0.45)}
# Fine margins that are mere noise have a tail this tight. A wider one comes from look-alikes, such as children in one
# collimator frame, and bends up further out than a sample shows. So the excess counts twice.
_NOISE_SCALE = 0.3
# For want of a sample: wide enough for every kind of image that was tried, and still far below a copy.
FALLBACK_TAILS = {
    "texture": Tail(0.33, 0.045),
    "region": Tail(12.0, 4.0),
    "coarse": Tail(2.0, 0.5),
    "fine": Tail(3.0, 0.6),
    "aligned": Tail(0.35, 0.12),
}


@dataclass(frozen=True)
class Calibration:
    """What chance reaches, under the user's budget."""

    settings: Settings
    source: Literal["holdout", "reference", "fallback"]
    subjects: int
    tails: dict[str, dict[str, Tail]]  # by level of detail, then by measure
    deviation: float  # above it a whole copy is near, not exact
    reference_sharpness: float
    novelty: float = 1.0  # above it an image is of another kind than the reference

    @classmethod
    def cautious(cls, settings: Settings) -> Self:
        """For when nothing could be measured."""
        deviation = DEFAULT_DEVIATION if settings.thresholds.deviation is None else settings.thresholds.deviation
        return cls(settings, "fallback", 0, dict.fromkeys(DETAILS, FALLBACK_TAILS), deviation, 0.0)

    def thresholds(self, detail: str) -> dict[str, float]:
        """For a file of one plane, in the units of the tails."""
        return _thresholds(self.tails[detail], self.settings)

    def chance_rate(self, detail: str) -> float:
        """The share of unrelated files that reach a threshold. It is the budget, unless one was fixed or capped."""
        tails, thresholds = self.tails[detail], self.thresholds(detail)
        return min(1.0, sum(tails[name].rate_at(thresholds[name]) for name in budget_shares(self.settings)))

    def table(self) -> pl.DataFrame:
        """For each `detail` and measure: `*_threshold`, and `*_zero` and `*_scale`, which give a value's chance.

        `(zero - value) / scale` is the log of the rate at which a stranger does as well by any measure.
        """
        shares, rows = budget_shares(self.settings), []
        for detail, tails in self.tails.items():
            row: dict[str, object] = {"detail": detail}
            for name, threshold in self.thresholds(detail).items():
                zero = tails[name].value_at(shares.get(name, 1))
                row |= {f"{name}_threshold": threshold, f"{name}_zero": zero, f"{name}_scale": tails[name].scale}
            rows.append(row)
        return pl.DataFrame(rows)


def budget_shares(settings: Settings) -> dict[str, float]:
    shares = {name: share for name, share in _BUDGET_SHARES.items() if settings.partial or name != "region"}
    return {name: share / sum(shares.values()) for name, share in shares.items()}


@cache
def screens(settings: Settings, holdout_is_control: bool) -> dict[str, float]:
    """For each measure, the lowest value that any calibration could flag. Less than that needs no closer look."""
    lowest = _thresholds(LEAST_TAILS if holdout_is_control else _LEAST_WITHOUT_CONTROL, settings)
    return lowest | {"texture": math.tanh(lowest["texture"])}


def in_tail_units(name: str) -> pl.Expr:
    value = pl.col(name).cast(pl.Float64)
    return value.clip(-0.999, 0.999).arctanh() if name == "texture" else value


def fit_tails(
    strangers: pl.DataFrame, controls: pl.DataFrame | None, rows_per_control: float = 1.0
) -> dict[str, dict[str, Tail]]:
    """`strangers` has a `detail` and the best value of each measure for some unrelated real images.

    `controls`, if the holdout is the control, has a `detail` and each band's best margin in the holdout for some
    images of the release. The reference has `rows_per_control` times the rows, and so that many more chances.
    """
    tails: dict[str, dict[str, Tail]] = {detail: {} for detail in DETAILS}
    for name in MEASURES:
        by_control = controls is not None and name in BANDS
        sample = (controls if controls is not None and by_control else strangers).drop_nulls(name).drop_nans(name)
        least = (LEAST_TAILS if by_control else _LEAST_WITHOUT_CONTROL)[name]
        fitted = {}
        for (detail,), own in sample.group_by("detail"):
            if len(own) >= _FEWEST_SCORES:
                tail = Tail.fit(own.select(in_tail_units(name)).to_series().to_numpy(), least)
                if by_control and name == "fine":
                    tail = tail._replace(scale=tail.scale + max(tail.scale - _NOISE_SCALE, 0))
                shift = tail.scale * math.log(rows_per_control) if by_control else _FITTED_STRANGER.get(name, 0)
                fitted[detail] = tail._replace(start=tail.start + shift).at_least(least)
        widest = Tail(*np.max(list(fitted.values()), axis=0)) if fitted else FALLBACK_TAILS[name]
        for detail in DETAILS:  # chance reaches furthest in small images, so other levels' tails won't do for those
            unmeasured = widest.at_least(FALLBACK_TAILS[name]) if detail in ("small", "tiny") else widest
            tails[detail][name] = fitted.get(detail, unmeasured)
    return tails


def deviation_threshold(exact: np.ndarray, near: np.ndarray) -> float:
    """Midway, by ratio, between the worst exact copies and the best near ones, and never far into the exact ones."""
    if not len(exact) or not len(near):
        return DEFAULT_DEVIATION
    high, low = max(float(np.quantile(exact, 0.95)), 0.03), float(np.quantile(near, 0.1))
    return max(high, math.sqrt(high * max(low, 0)))


def _thresholds(tails: dict[str, Tail], settings: Settings) -> dict[str, float]:
    shares, fixed = budget_shares(settings), settings.thresholds
    values = {name: tails[name].value_at(settings.false_flag_rate * shares.get(name, 1)) for name in MEASURES}
    return values | {
        "texture": math.atanh(fixed.agreement or min(math.tanh(values["texture"]), CERTAIN_AGREEMENT)),
        "region": fixed.region_evidence or values["region"],
    }

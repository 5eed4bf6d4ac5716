"""Turn what unrelated images and planted copies score into thresholds, and any score into a chance."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from memscan.core.settings import Settings

MIN_SUBJECTS = 20  # with fewer, what strangers score can't be measured
_TAIL_SHARE = 0.15  # of unrelated images lie in the fitted tail
_CERTAIN_AGREEMENT = 0.9  # is flagged whatever strangers score


def fisher(correlation: float) -> float:
    return math.atanh(min(max(correlation, -0.999), 0.999))


class Tail(BaseModel):
    """Of unrelated images, `_TAIL_SHARE` score above `start`, and e times fewer for each `scale` beyond."""

    median: float
    start: float
    scale: float

    @classmethod
    def fit(cls, values: np.ndarray, least: "Tail") -> Self:
        """The top 2% count only as lying at least that high, so a few unmarked repeats can't stretch the tail."""
        median, start, cut = np.quantile(values, [0.5, 1 - _TAIL_SHARE, 0.98])
        excess = np.minimum(values[values > start], cut) - start
        scale = excess.sum() / max(np.count_nonzero(excess < cut - start), 1)
        return cls(median=median, start=max(start, least.start), scale=max(scale, least.scale))

    def log_rate(self, value: float) -> float:
        return math.log(_TAIL_SHARE) - (value - self.start) / self.scale

    def value_at(self, rate: float) -> float:
        return self.start + self.scale * math.log(_TAIL_SHARE / rate)

    def through(self, value: float, rate: float) -> "Tail":
        """Moved, so that `value` is reached at `rate`."""
        return self.model_copy(update={"start": self.start + value - self.value_at(rate)})


# A sample can understate a tail but no real set of images has a tighter one than these.
_LEAST_WHOLE, _LEAST_REGION = Tail(median=0, start=0.08, scale=0.033), Tail(median=0, start=3, scale=1.65)
# For want of a sample: wide enough for every kind of image that was tried, and still far below a copy.
_FALLBACK_WHOLE, _FALLBACK_REGION = Tail(median=0.2, start=0.35, scale=0.05), Tail(median=5, start=12, scale=4)


class Strangers(BaseModel):
    """What unrelated real images score against the reference."""

    source: Literal["holdout", "reference", "fallback"]
    subjects: int
    agreements: list[float]
    evidence: list[float]

    @classmethod
    def of(cls, source: Literal["holdout", "reference"], subjects: int, scores: np.ndarray, same_scan: float) -> Self:
        """From `score_strangers`. A probe that met its own person is no stranger."""
        agreements, evidence = scores[scores[:, 0] < same_scan, :2].T.round(4).tolist()
        enough = min(subjects, len(agreements)) >= MIN_SUBJECTS
        return cls(source=source if enough else "fallback", subjects=subjects, agreements=agreements, evidence=evidence)

    def tails(self) -> tuple[Tail, Tail]:
        if self.source == "fallback":
            return _FALLBACK_WHOLE, _FALLBACK_REGION
        whole = Tail.fit(np.array([fisher(value) for value in self.agreements]), _LEAST_WHOLE)
        return whole, Tail.fit(np.array(self.evidence), _LEAST_REGION)


class Calibration(BaseModel):
    strangers: Strangers
    same_scan: float  # the agreement from which two real images are taken for one person
    deviation: float  # above it a whole copy is near, not exact
    novelty: float  # above it an image is of another kind than the reference


NO_STRANGERS = Strangers(source="fallback", subjects=0, agreements=[], evidence=[])
UNCALIBRATED = Calibration(strangers=NO_STRANGERS, same_scan=0.6, deviation=0.25, novelty=1e9)


def deviation_threshold(exact: np.ndarray, near: np.ndarray) -> float:
    """Midway, by ratio, between the worst exact copies and the best near ones, and never far into the exact ones."""
    exact, near = exact[~np.isnan(exact)], near[~np.isnan(near)]
    if not len(exact) or not len(near):
        return UNCALIBRATED.deviation
    high, low = max(float(np.quantile(exact, 0.95)), 0.03), float(np.quantile(near, 0.1))
    return max(high, math.sqrt(high * max(low, 0)))


@dataclass(frozen=True)
class Bars:
    """What one image must reach to be flagged."""

    agreement: float
    evidence: float


@dataclass(frozen=True)
class Yardstick:
    """A calibration under the user's budget. Whole copies and regions share the budget equally."""

    whole: Tail
    region: Tail
    rate: float
    kinds: int
    deviation: float
    same_scan: float

    @classmethod
    def of(cls, calibration: Calibration, settings: Settings) -> Self:
        (whole, region), fixed = calibration.strangers.tails(), settings.thresholds
        kinds = 1 + settings.partial
        share = settings.false_flag_rate / kinds
        if fixed.agreement:
            whole = whole.through(fisher(fixed.agreement), share)
        if fixed.region_evidence:
            region = region.through(fixed.region_evidence, share)
        if not fixed.agreement and whole.value_at(share) > fisher(_CERTAIN_AGREEMENT):
            whole = whole.through(fisher(_CERTAIN_AGREEMENT), share)
        deviation = calibration.deviation if fixed.deviation is None else fixed.deviation
        return cls(whole, region, settings.false_flag_rate, kinds, deviation, calibration.same_scan)

    def bars(self, trials: int = 1) -> Bars:
        """`trials` is the number of planes in the image's file, which share that file's budget."""
        share = self.rate / self.kinds / trials
        single = self.whole.value_at(self.rate / self.kinds)
        whole = min(self.whole.value_at(share), max(single, fisher(_CERTAIN_AGREEMENT)))
        return Bars(math.tanh(whole), self.region.value_at(share))

    def score(self, agreement: float, evidence: float) -> float:
        """-log10 of the chance that an unrelated image does as well, by the better of the two measures."""
        log_rate = math.log(self.kinds) + min(self.whole.log_rate(fisher(agreement)), self.region.log_rate(evidence))
        if log_rate < -20:
            return -log_rate / math.log(10)
        return -math.log10(-math.expm1(-math.exp(min(log_rate, 20))))


def chance_rate(calibration: Calibration, yardstick: Yardstick) -> float:
    """The rate at which unrelated files reach the bars. It is the budget, unless a threshold was fixed or capped."""
    (whole, region), bars = calibration.strangers.tails(), yardstick.bars()
    rates = [whole.log_rate(fisher(bars.agreement)), region.log_rate(bars.evidence)][: yardstick.kinds]
    return min(1.0, sum(math.exp(min(rate, 0)) for rate in rates))

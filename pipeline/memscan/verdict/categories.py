"""Name a match that agrees as a whole."""

import math

from memscan.core.schemas import Category
from memscan.similarity.agreement import Region, agreement, anatomy_share
from memscan.similarity.pair import WholeMatch
from memscan.verdict.calibration import Bars, Yardstick


def whole_category(match: WholeMatch, region: Region, deviation: float, yardstick: Yardstick, bars: Bars) -> Category:
    """A large region can carry the median alone. It is a partial copy if the rest agrees no better than a stranger.

    `region` and `deviation` are taken without the residual flow, which would make a deformed copy look like a region.
    """
    if deviation <= yardstick.deviation and match.agreement >= 0.6:
        return Category.EXACT
    if region.evidence > 2 * bars.evidence and anatomy_share(match.windows, region) < 0.7:
        rest = agreement(match.windows, outside=region)
        return Category.PARTIAL if rest < min(math.tanh(yardstick.whole.start), 0.2) else Category.NEAR
    return Category.NEAR

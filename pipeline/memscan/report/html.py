"""report.html, and the template engine that every page goes through."""

from dataclasses import dataclass
from datetime import UTC
from functools import cache
from math import ceil, log10
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from memscan.core.schemas import FLAGGED, Category
from memscan.core.summary import Summary
from memscan.report import wording


def render_report(summary: Summary) -> str:
    """One offline page. It is made from the summary alone, so it can hold no id or pixel."""
    scores, membership = summary.scores, summary.membership
    chart = _chart(scores.edges, {"unrelated": scores.unrelated, "release": scores.release}, summary.thresholds.score)
    people = membership and _chart(membership.edges, {"unrelated": membership.holdout, "release": membership.reference})
    return render("report.html", summary=summary, chart=chart, membership_chart=people)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("memscan.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(words=wording, Category=Category, FLAGGED=FLAGGED)
    environment.filters.update(
        number="{:,}".format,
        percent=wording.percent,
        count_of=wording.count_of,
        moment=lambda time: f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC",
    )
    return environment


@dataclass(frozen=True)
class Bar:
    series: str
    left: float
    width: float
    height: float
    label: str


@dataclass(frozen=True)
class Chart:
    """Positions run from 0 to 1 across the plot, and from 0 to 1 up it."""

    bars: list[Bar]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    threshold: float | None


def _chart(edges: list[float], series: dict[str, list[int]], threshold: float | None = None) -> Chart | None:
    """Each bin's share of its series, on a log scale: one copy among a million images must still show."""
    largest = max(sum(counts) for counts in series.values())
    if not largest:
        return None
    bins = len(edges) - 1
    decades = ceil(log10(largest) + 0.3)
    bars = [
        Bar(
            series=name,
            left=(index + 0.08 + 0.42 * side) / bins,
            width=0.42 / bins,
            height=1 + log10(count / sum(counts)) / decades,
            label=f"{count:,} scored {edges[index]:g} "
            + ("or more" if index == bins - 1 else f"to {edges[index + 1]:g}"),
        )
        for side, (name, counts) in enumerate(series.items())
        for index, count in enumerate(counts)
        if count
    ]
    return Chart(
        bars=bars,
        x_ticks=[(index / bins, f"{edges[index]:g}") for index in range(0, bins, ceil(bins / 12))] + [(1, "more")],
        y_ticks=[(1 - decade / decades, f"1 in {10**decade:,}" if decade else "all") for decade in range(decades)],
        threshold=None if threshold is None else float(np.interp(threshold, edges, np.linspace(0, 1, bins + 1))),
    )

"""Slices that are each too weak for their volume's budget, and add up only if they agree."""

import numpy as np
import polars as pl
import pytest

from memscan.core.schemas import ALIGNMENT_COLUMNS
from memscan.core.settings import Settings
from memscan.report.volumes import match_volumes
from memscan.verdict.findings import CONTROL, Findings, Population
from support.measurements import measured

SAME_PLACE = dict(zip(ALIGNMENT_COLUMNS, (1, 0, 0, 0, 1, 0), strict=True))


def axial(depths):
    return pl.Series("placement", [[1, 0, 0, 0, 1, 0, 0, 0, depth] for depth in depths], pl.List(pl.Float32))


@pytest.mark.parametrize(
    ("depths", "rows", "measure", "flagged"),
    [
        ([10, 30, 50], [15, 35, 55], {"texture": 0.62}, 3),
        ([10, 30, 50], [15, 55, 25], {"texture": 0.62}, 0),  # out of order
        ([10, 11, 12], [15, 16, 17], {"texture": 0.62}, 0),  # neighbours
        ([10, 30, 50], [15, 35, 55], {"coarse": 6.0}, 0),  # a look-alike
    ],
)
def test_weak_matches_add_up(depths, rows, measure, flagged):
    table = measured(*({"planes_in_file": 300, "rows": {row: measure | SAME_PLACE}} for row in rows))
    table = table.with_columns(pl.lit(None, kind).alias(name) for name, kind in CONTROL.items())
    table = table.with_columns(axial(depths), volume=pl.lit("copy"), height=100, width=100)
    findings = Findings(
        lambda: [table], table.clear(), Population(np.zeros(60, int), None, False, 0.6, 0), Settings(), None
    )
    matches = match_volumes(findings, axial(range(60)).to_frame().with_columns(volume=pl.lit("real")))
    assert next(findings.chunks()).pairs.is_empty()
    assert len(next(findings.chunks(matches.supported)).pairs) == flagged
    if flagged:
        assert matches.poses.select("agreeing", "pose_z0").row(0) == (3, pytest.approx(5))

"""Add up the matches between the slices of two volumes, to one finding with a 3-D pose."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from memscan.core import schemas
from memscan.core.schemas import ALIGNMENT_COLUMNS, POSE_COLUMNS, Evidence
from memscan.similarity.agreement import fisher_z
from memscan.verdict.decide import flagged_pairs, judge_candidates
from memscan.verdict.findings import Findings
from memscan.verdict.poses import FEWEST_INDEPENDENT, Pose, fit_pose

VOLUME_PAIR = ("synthetic_volume", "reference_volume")
_SQUARE = np.array([[0.3, 0.3], [0.7, 0.3], [0.3, 0.7], [0.7, 0.7]])  # where in a slice its match is sampled
_LEAST_AGREEMENT = 0.2  # that a match is weighed by
_IN_VOLUME = pl.col("volume").is_not_null() & pl.col("placement").is_not_null()
_POSES = {name: schemas.VOLUMES[name] for name in (*VOLUME_PAIR, *schemas.VOLUME_POSE)}


class VolumeMatches(NamedTuple):
    poses: pl.DataFrame  # by VOLUME_PAIR
    supported: pl.DataFrame | None  # the `id` and reference `row` of each match that enough others agree with


def match_volumes(findings: Findings, rows: pl.DataFrame) -> VolumeMatches:
    """`rows` has the `volume` and `placement` of each row of the reference."""
    real = rows.with_row_index("row").filter(_IN_VOLUME)
    real = real.select("row", reference_volume="volume", reference_placement="placement")
    if real.is_empty() or not findings.settings.verify:
        return VolumeMatches(pl.DataFrame(schema=_POSES), None)
    matches = pl.concat(_matches(measured, findings).join(real, on="row") for measured in findings.release())
    poses, supported = [], [matches.clear()]
    for names, own in matches.sort("plain_agreement", "id", "row", descending=True).group_by(VOLUME_PAIR):
        best = own.unique("id", keep="first", maintain_order=True)
        if pose := _pose_of(best):
            values = dict(zip(POSE_COLUMNS, pose.matrix.ravel().tolist(), strict=True)) | pose.in_words()
            poses.append(dict(zip(VOLUME_PAIR, names, strict=True)) | values | {"agreeing": int(pose.agrees.sum())})
        # A look-alike has the same shape in every slice, so only fine detail adds up.
        fine = best.filter(pl.col("evidence") != Evidence.SHAPE)
        if (pose := pose if len(fine) == len(best) else _pose_of(fine)) and pose.independent >= FEWEST_INDEPENDENT:
            supported.append(fine.filter(pose.agrees))
    return VolumeMatches(pl.DataFrame(poses, _POSES), pl.concat(supported).select("id", "row"))


def volume_table(pairs: Iterable[pl.DataFrame], poses: pl.DataFrame) -> pl.DataFrame:
    """volumes.parquet, from the flagged pairs of slices with their VOLUME_PAIR and `severity`."""
    ranked = pl.concat(pairs).sort("severity", "score", "synthetic_id", descending=[False, True, False])
    strongest = pl.col("synthetic_id", "reference_id", "subject", "category", "score").first()
    table = ranked.group_by(VOLUME_PAIR, maintain_order=True).agg(strongest, slices=pl.col("synthetic_id").n_unique())
    return table.join(poses, on=VOLUME_PAIR, how="left", maintain_order="left")


def _matches(measured: pl.DataFrame, findings: Findings) -> pl.DataFrame:
    """The pairs that would be flagged if each slice were a file, with a budget of its own."""
    slices = measured.filter(_IN_VOLUME).with_columns(planes_in_file=1)
    pairs = flagged_pairs(slices, judge_candidates(slices, findings.calibration), findings.calibration)
    own = slices.select("placement", "height", "width", synthetic_volume="volume")[pairs["number"]]
    return pairs.select("id", "row", "plain_agreement", "evidence", *ALIGNMENT_COLUMNS).hstack(own).drop_nulls()


def _pose_of(matches: pl.DataFrame) -> Pose | None:
    if len(matches) < 2:
        return None
    pixels = _SQUARE * matches.select("width", "height").to_numpy()[:, None]
    pixels = np.concatenate([pixels, np.ones((*pixels.shape[:2], 1))], axis=2)
    matched = pixels @ matches.select(ALIGNMENT_COLUMNS).to_numpy().reshape(-1, 2, 3).swapaxes(1, 2)
    matched = np.concatenate([matched, pixels[..., 2:]], axis=2)
    own, other = (np.reshape(matches[name].to_list(), (-1, 3, 3)) for name in ("placement", "reference_placement"))
    # Two planes that only cross also match, along that line, and must not outvote two that coincide.
    weights = fisher_z(matches["plain_agreement"].to_numpy().clip(_LEAST_AGREEMENT)) ** 3
    return fit_pose(pixels @ own, matched @ other, weights)

"""The stages that measure what strangers and copies score."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from memscan.reference.layout import PLANES, Layout
from memscan.reference.parts import to_bytes, unpack_planes
from memscan.reference.subjects import Roster
from memscan.report.tables import Holdout
from memscan.stages.plan import Plan
from memscan.stages.reference import read_store
from memscan.stages.runner import Runner, in_jobs, join_arrays
from memscan.verdict.calibration import NO_STRANGERS, UNCALIBRATED, Calibration, Strangers, deviation_threshold
from memscan.verdict.examine import Examiner
from memscan.verdict.probes import measure_copies, score_strangers, spread_over_people

_PROBES_PER_CANARY = 4  # the least number of probes; a small set is used several times, changed anew each time
_MOST_PROBES = 30_000
_FOREIGN = 1.3  # times the novelty that the reference's own images seldom pass
_OVERLAP = 0.65  # the agreement from which a holdout image shows a person of the reference


def calibrate(runner: Runner, plan: Plan, examiner: Examiner | None) -> tuple[Calibration, Holdout]:
    if not examiner:
        return UNCALIBRATED, Holdout()
    examiner = _verifying(examiner)
    rows = _views(examiner, 2 * plan.settings.canaries)
    copies = [(row, rows[number - 1][0], view) for number, (row, view) in enumerate(rows)]
    exact, near, novelty = join_arrays(runner.run("measure_copies", partial(_copies, examiner), in_jobs(copies, 25))).T
    calibration = Calibration(
        strangers=NO_STRANGERS,
        same_scan=examiner.same_scan,
        deviation=deviation_threshold(exact, near),
        novelty=_FOREIGN * np.quantile(novelty, 0.9),
    )
    holdout = Holdout()
    if "holdout" in plan.listings:
        calibration, holdout = with_holdout(runner, plan, examiner, calibration)
    if calibration.strangers.source == "fallback":
        calibration = calibration.model_copy(update={"strangers": _from_reference(runner, examiner)})
    return calibration, holdout


def with_holdout(
    runner: Runner, plan: Plan, examiner: Examiner | None, calibration: Calibration
) -> tuple[Calibration, Holdout]:
    """Every holdout image is examined, so that any overlap shows. Too small a holdout doesn't calibrate."""
    layout = read_store(runner, plan, "holdout", runner.folder / "holdout")
    if not examiner or not layout.rows:
        return calibration, Holdout()
    rows = Roster(layout.tables, placeholder=False).rows("subject", "named", "digest")  # it may be one patient
    views = math.ceil(_PROBES_PER_CANARY * plan.settings.canaries / layout.rows)
    task = partial(_from_holdout, _verifying(examiner), layout, views)
    scores = join_arrays(runner.run("calibrate_on_holdout", task, layout.parts))
    strangers = Strangers.of("holdout", rows["subject"].n_unique(), scores, calibration.same_scan)
    if strangers.source != "fallback":
        calibration = calibration.model_copy(update={"strangers": strangers})
    matched = np.unique(scores[scores[:, 0] >= max(calibration.same_scan, _OVERLAP), 2].astype(int))
    return calibration, Holdout(
        rows["digest"].to_list(), rows.filter("named")["subject"].unique().to_list(), matched.tolist()
    )


def _from_reference(runner: Runner, examiner: Examiner) -> Strangers:
    """Each probe is searched without its own person's rows."""
    settings, people = examiner.settings, len(np.unique(examiner.people))
    enough = min(math.ceil(3 / settings.false_flag_rate), _MOST_PROBES)  # people, for the budget not to be extrapolated
    count = max(min(people, enough), _PROBES_PER_CANARY * settings.canaries)
    probes = _views(examiner, count)
    scores = join_arrays(runner.run("calibrate", partial(_strangers, examiner), in_jobs(probes, 64)))
    return Strangers.of("reference", min(people, count), scores, examiner.same_scan)


def _verifying(examiner: Examiner) -> Examiner:
    return replace(examiner, settings=examiner.settings.model_copy(update={"verify": True}))


def _views(examiner: Examiner, count: int) -> list[tuple[int, int]]:
    """`count` pairs of a row and which view of it to take."""
    rows = spread_over_people(examiner.people, examiner.digests, count)
    return [(int(rows[number % len(rows)]), number // len(rows)) for number in range(count)]


def _copies(examiner: Examiner, copies: list[tuple[int, int, int]]) -> bytes:
    return to_bytes({"values": measure_copies(examiner, copies)})


def _strangers(examiner: Examiner, probes: list[tuple[int, int]]) -> bytes:
    images = examiner.reference.images(row for row, _ in probes)
    scores = score_strangers(examiner, [(images[row].plane, view, examiner.people[row]) for row, view in probes])
    return to_bytes({"values": scores})


def _from_holdout(examiner: Examiner, layout: Layout, views: int, part: str) -> bytes:
    planes = unpack_planes(layout.load(f"{PLANES}/{part}"))
    return to_bytes(
        {"values": score_strangers(examiner, [(each, view, None) for each in planes for view in range(views)])}
    )

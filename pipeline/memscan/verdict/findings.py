"""Decide a whole scan from its tables of measurements, a chunk at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from memscan.core.schemas import Category
from memscan.core.settings import Settings
from memscan.embedding.card import ModelCard
from memscan.embedding.shape import BANDS
from memscan.verdict.calibration import MIN_SUBJECTS, Calibration, deviation_threshold, fit_tails
from memscan.verdict.controls import STRANGER
from memscan.verdict.decide import closest_rows, cosine_category, flagged_pairs, judge_candidates
from memscan.verdict.measurements import MEASURED, MEASURES, detail_of, rows_of
from memscan.verdict.membership import MembershipTest
from memscan.verdict.sensitivity import canary_outcomes, sensitivity

# What a table of controls has beside MEASURED.
CONTROL = {"kind": pl.String, "grade": pl.Float64, "source": pl.UInt32, "in_holdout": pl.Boolean, "empty": pl.Boolean}

_OVERLAP = 0.65  # the agreement from which a holdout image shows a person of the reference
_REPEAT = 0.45  # and from which a stranger is left out of the calibration, as a likely repeat
_WHOLE_CANARY = 0.3  # the agreement from which a canary's deviation counts
_UNUSUAL = 0.62  # a novelty that a few ordinary images pass. If most of a release does, it is of another kind
_PLAIN_MARGIN = 6.0  # of shape
_CONTROLS_KEPT = 50_000  # of the release's planes, for each level of detail


@dataclass(frozen=True)
class Population:
    """What deciding needs to know of the real images."""

    people: np.ndarray  # of each reference row
    holdout_people: np.ndarray | None
    holdout_is_control: bool
    same_scan: float
    sharpness: float  # the reference's median
    tiles: int = 0  # rows of the reference that have no shape


class Decided(NamedTuple):
    """One chunk of the release."""

    images: pl.DataFrame  # a row for each, with the measured table's other columns
    pairs: pl.DataFrame  # the flagged ones, by `id` and reference `row`
    candidates: pl.DataFrame  # the `row` and `score` of all


class Findings:
    def __init__(
        self,
        release: Callable[[], Iterable[pl.DataFrame]],
        controls: pl.DataFrame,
        real: Population,
        settings: Settings,
        card: ModelCard | None,
    ) -> None:
        """`release` gives tables of MEASURED that split no image. It is read twice: to calibrate, then to decide."""
        self.release, self.real, self.settings, self.card = release, real, settings, card
        strangers, canaries = controls.filter(kind=STRANGER), controls.filter(pl.col("kind") != STRANGER)
        self.details, shape_controls, counts = _survey(release(), real.sharpness)
        self.dismissed = counts["dismissed"] / max(self.details.total(), 1)
        self.calibration = calibrate(strangers, canaries, shape_controls, real, settings)
        if 2 * counts["unusual"] > self.details.total():
            self.calibration = replace(self.calibration, novelty=_UNUSUAL)
        judged = judge_candidates(canaries, self.calibration, card)
        self.sensitivity = sensitivity(canary_outcomes(canaries, judged, real.people))
        unrelated = judge_candidates(_unrelated(strangers, real), self.calibration, card)
        self.stranger_scores = unrelated.group_by("id").agg(pl.col("score").max())["score"].drop_nulls().to_numpy()
        in_holdout = rows_of(strangers.filter("in_holdout"), "candidates")
        self.rows_in_holdout = in_holdout.filter(pl.col("texture") >= max(real.same_scan, _OVERLAP))["row"].to_list()
        self.search_recall: Any = canaries["search_agrees"].mean()  # None unless the search is approximate
        self.membership = None
        if real.holdout_people is not None and len(real.people):
            self.membership = MembershipTest(int(real.people.max()) + 1, int(real.holdout_people.max()) + 1)

    def chunks(self, supported: pl.DataFrame | None = None) -> Iterator[Decided]:
        """`membership` is complete once these have all been taken."""
        for measured in self.release():
            decided = decide(measured, self.calibration, self.real.people, self.card, supported)
            if self.membership:
                self.membership.add(decided.images)
            yield decided


def calibrate(
    strangers: pl.DataFrame, canaries: pl.DataFrame, shape_controls: pl.DataFrame, real: Population, settings: Settings
) -> Calibration:
    calibration = replace(Calibration.cautious(settings), reference_sharpness=real.sharpness)
    if settings.thresholds.deviation is None:  # blur hides deviations, and must not make a recollection exact
        own = rows_of(canaries.filter(detail_of(real.sharpness) != "blurry"), "pairs", "kind", "source").filter(
            (pl.col("row") == pl.col("source")) & (pl.col("plain_agreement") > _WHOLE_CANARY)
        )
        exact, near = (own.filter(kind=kind.value)["deviation"].to_numpy() for kind in (Category.EXACT, Category.NEAR))
        calibration = replace(calibration, deviation=deviation_threshold(exact, near))

    by_holdout = bool(strangers["in_holdout"].all()) and real.holdout_people is not None
    people = real.holdout_people if real.holdout_people is not None and by_holdout else real.people
    unrelated = _unrelated(strangers.filter(in_holdout=by_holdout), real)
    subjects = len(np.unique(people[unrelated["source"].to_numpy()]))
    if subjects < MIN_SUBJECTS:
        return replace(calibration, subjects=subjects)
    scores = unrelated.select(detail_of(real.sharpness), *map(_best, MEASURES)).with_columns(
        pl.col("region").fill_null(0)
    )
    tails = fit_tails(
        scores, shape_controls if real.holdout_is_control else None, (len(real.people) - real.tiles) / len(people)
    )
    return replace(calibration, source="holdout" if by_holdout else "reference", subjects=subjects, tails=tails)


def decide(
    measured: pl.DataFrame,
    calibration: Calibration,
    people: np.ndarray,
    card: ModelCard | None,
    supported: pl.DataFrame | None = None,
) -> Decided:
    candidates = judge_candidates(measured, calibration, card, supported)
    pairs = flagged_pairs(measured, candidates, calibration, card)
    closest = closest_rows(candidates, people)
    images = measured.group_by("id", maintain_order=True).agg(
        pl.exclude(*MEASURED, *CONTROL).first(),
        pl.col("closest_people", "novelty").first(),
        pl.col("embedding_similarity").max(),
        pl.col("matches_cut").any(),
    )
    flagged = pl.col("id").is_in(pairs["id"].implode())
    images = images.join(closest, on="id", how="left", maintain_order="left").with_columns(
        flagged=flagged,
        foreign=~flagged & (pl.col("novelty") > calibration.novelty).fill_null(False),
        embedding_category=cosine_category(pl.col("embedding_similarity"), card),
    )
    # A slice along another axis than the one asked for has a row only if it was flagged.
    images = images.filter(pl.col("flagged") | ~pl.col("extra_view"))
    return Decided(images, pairs, candidates.select("row", "score"))


def _best(measure: str) -> pl.Expr:
    return pl.col("candidates").list.eval(pl.element().struct.field(measure)).list.max().alias(measure)


def _unrelated(strangers: pl.DataFrame, real: Population) -> pl.DataFrame:
    """One that met its own person under another name is no stranger."""
    return strangers.filter(_best("texture").fill_null(0) < max(real.same_scan, _REPEAT))


def _survey(release: Iterable[pl.DataFrame], sharpness: float) -> tuple[Counter[str], pl.DataFrame, Counter[str]]:
    """The release's planes by level of detail, a sample of their margins in the holdout, and two counts of them."""
    details: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    kept = pl.DataFrame(schema={"detail": pl.String, **dict.fromkeys(BANDS, pl.Float32)})
    is_copy = (pl.max_horizontal(map(_best, BANDS)) >= _PLAIN_MARGIN).fill_null(False)
    for measured in release:
        planes = measured.drop_nulls("pitch").select(
            detail_of(sharpness), is_copy=is_copy, **{band: f"{band}_control" for band in BANDS}
        )
        details.update(dict(planes["detail"].value_counts().rows()))
        counts.update(unusual=int((measured["novelty"] > _UNUSUAL).sum()), dismissed=int(measured["dismissed"].sum()))
        # The budget is for unrelated images. A plain copy is none, and resembles the holdout as its source does.
        planes = planes.filter(~pl.col("is_copy")).drop("is_copy")
        # The hash of the values draws the same sample whatever the order of the files.
        kept = pl.concat([kept, planes]).sort(pl.struct(*BANDS).hash()).group_by("detail").head(_CONTROLS_KEPT)
    return details, kept, counts

"""Retrieval and verification on phantoms, judged at the lowest thresholds of any scan or at cautious ones."""

from dataclasses import replace

import cv2
import numpy as np
import polars as pl
import pytest

from memscan.verdict.calibration import LEAST_TAILS, Calibration
from memscan.verdict.decide import flagged_pairs, judge_candidates
from memscan.verdict.dismissal import HIGHEST_CUTS, NO_CUTS, Cuts, Leads, fit_cuts, leads_of
from memscan.verdict.measurements import DETAILS, rows_of
from memscan.verdict.membership import MembershipTest
from memscan.verdict.retrieval import calibrate_cuts
from support import disguises
from support.audits import phantoms
from support.in_process import SETTINGS, build_context, measure

PEOPLE, HOLDOUT, STRANGERS = phantoms(10, 64), phantoms(11, 64), phantoms(12, 24)
LOWEST = Calibration(SETTINGS, "holdout", 64, dict.fromkeys(DETAILS, LEAST_TAILS), 0.25, 0)
CAUTIOUS = Calibration.cautious(SETTINGS)


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    return build_context(tmp_path_factory.mktemp("index"), PEOPLE, HOLDOUT)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def flags(context, images, calibration=LOWEST):
    """{image: (row, category, evidence)} of each flagged image's best pair."""
    measured = measure(context, images)
    pairs = flagged_pairs(measured, judge_candidates(measured, calibration), calibration).sort("score")
    return {int(image): tuple(rest) for image, *rest in pairs.select("id", "row", "category", "evidence").rows()}


def test_a_blurry_recollection_is_a_near_duplicate_by_its_shape(context, rng):
    recalled = [disguises.recall(rng, image, PEOPLE, 0.4) for image in PEOPLE[:8]]
    found = flags(context, [*recalled, recalled[0][:, ::-1]], CAUTIOUS)
    assert context.holdout_is_control
    assert found == {n: (n % 8, "near_duplicate", "shape") for n in range(9)}


def test_a_recollection_that_was_turned_and_relit_is_found_by_alignment(context, rng):
    measured = measure(context, [disguises.shift(rng, disguises.recall(rng, image, PEOPLE)) for image in PEOPLE[:8]])
    best = rows_of(measured, "candidates", "id").sort("aligned", nulls_last=False).unique("id", keep="last").sort("id")
    assert best["row"].to_list() == list(range(8))
    assert best["aligned"].min() > LOWEST.thresholds("sharp")["aligned"]


def test_recollections_of_other_people_and_averages_of_many_are_not_flagged(context, rng):
    unseen = [disguises.recall(rng, image, STRANGERS) for image in STRANGERS[:12]]
    assert flags(context, unseen + [disguises.average(rng, PEOPLE, 40) for _ in range(12)], CAUTIOUS) == {}


@pytest.mark.parametrize("side", [28, 48])
def test_small_copies_are_told_from_small_strangers(context, side):
    small = [cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA) for image in PEOPLE[:6] + STRANGERS]
    found = flags(context, small, CAUTIOUS)
    assert {image: row for image, (row, *_) in found.items()} == {n: n for n in range(6)}


def test_a_letterboxed_copy_is_whole_and_a_pasted_square_is_partial(context, rng):
    boxed = [disguises.smudge(rng, np.pad(PEOPLE[n], ((0, 0), (70, 70)), constant_values=n / 2)) for n in range(3)]
    pasted = [disguises.paste(rng, STRANGERS[n], PEOPLE[n], 0.4) for n in (3, 4, 5)]
    found = flags(context, boxed + pasted)
    assert [(found[n][0], found[n][1] == "partial_copy") for n in range(6)] == [(n, n >= 3) for n in range(6)]


def test_vague_samples_of_the_reference_leak_together_and_those_of_strangers_do_not(context, rng):
    def tested(sources):
        test = MembershipTest(len(PEOPLE), len(HOLDOUT))
        samples = [disguises.recall(rng, image, sources, 0.3) for image in sources]
        test.add(measure(context, samples).with_columns(flagged=pl.lit(False)))
        return test.result(0)

    assert tested(PEOPLE[:24]).p_value < 0.001 < tested(STRANGERS).p_value


def test_a_holdout_from_another_population_is_no_control(tmp_path):
    other = [cv2.resize(image[16:-16, 24:-24], image.shape[::-1]) for image in HOLDOUT]
    assert not build_context(tmp_path, PEOPLE[:40], other).holdout_is_control


def with_labels(image):
    marked = np.zeros(image.shape, np.uint8)
    for text, place in (("PORTABLE AP", (6, 18)), ("CITY HOSPITAL", (6, 186))):
        cv2.putText(marked, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2)
    return np.maximum(image, marked / np.float32(255))


def test_labels_that_everybody_shares_are_discounted_and_repeats_are_not(tmp_path, rng):
    """The reference also holds people again: turned, inverted, at an odd angle, and as a neighbouring slice."""
    mean, people = np.mean(PEOPLE, axis=0), [with_labels(image) for image in PEOPLE[:40]]
    neighbour = mean + 0.7 * (PEOPLE[3] - mean) + 0.7 * (PEOPLE[50] - mean)
    angles = [disguises.any_angle(rng, people[2]) for _ in range(3)]
    context = build_context(tmp_path, [*people, np.rot90(people[0]), 1 - people[1], with_labels(neighbour), *angles])
    person = context.reference.people
    assert person[40:43].tolist() == person[[0, 1, 3]].tolist() and len(set(person[:40])) == 40

    pasted = [with_labels(disguises.paste(rng, STRANGERS[n], PEOPLE[n], 0.4)) for n in range(3)]
    measured = measure(context, pasted + [with_labels(image) for image in STRANGERS[3:15]])
    regions = rows_of(measured, "candidates", "id").filter(pl.col("region") > CAUTIOUS.thresholds("sharp")["region"])
    assert set(regions.select("id", "row").rows()) >= {("0", 0), ("1", 1), ("2", 2)}
    assert set(regions["id"]) == {"0", "1", "2"}


def test_many_sharp_strangers_are_dismissed_and_no_copy_or_blurry_image_is(context, rng):
    cutting = replace(context, cuts=calibrate_cuts(context))
    strangers = measure(cutting, STRANGERS)
    assert strangers["dismissed"].mean() > 0.4
    assert strangers["candidates"].list.len().min() > 0, "a dismissed image still has a nearest one"
    copies = [disguises.shift(rng, image) for image in PEOPLE[:8]]
    blurry = [cv2.GaussianBlur(image, (0, 0), 3) for image in STRANGERS[:8]]
    patched = [np.array(image) for image in STRANGERS[:8]]
    for host, donor in zip(patched, PEOPLE, strict=False):
        middle = tuple(slice(side // 3, 2 * side // 3) for side in host.shape)
        host[middle] = donor[middle]
    assert not measure(cutting, copies + blurry + patched)["dismissed"].any()


def test_a_region_whose_votes_are_faint_is_still_found(context):
    patched = np.array(STRANGERS[0])
    middle = tuple(slice(side // 3, 2 * side // 3) for side in patched.shape)
    patched[middle] = PEOPLE[0][middle]
    assert flags(replace(context, cuts=Cuts(np.inf, np.inf, 0.0)), [patched])[0][0] == 0


def test_strong_votes_for_several_people_are_never_cleared():
    cosines, people = np.full(6, 0.5), np.arange(6)
    weak, strong = (leads_of(cosines, people, np.full(6, weight), people).votes for weight in (0.9, 5.0))
    assert weak < HIGHEST_CUTS.faint_votes and strong > HIGHEST_CUTS.votes


def test_nothing_is_dismissed_without_votes_or_without_enough_people(context):
    assert calibrate_cuts(replace(context, codebook=None)) == NO_CUTS
    assert fit_cuts([Leads(0.01, 0.1)] * 10) == NO_CUTS
    assert fit_cuts([Leads(0.01, 50.0)] * 100) == HIGHEST_CUTS._replace(embedding=0.01)

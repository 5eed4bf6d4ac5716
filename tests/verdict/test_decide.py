"""Deciding, on tables that are written out."""

import math

import numpy as np
import polars as pl
import pytest

from memscan.core.settings import Settings
from memscan.embedding.card import ModelCard
from memscan.verdict.calibration import Calibration
from memscan.verdict.findings import CONTROL, Findings, Population, decide
from support.measurements import measured

CAUTIOUS = Calibration.cautious(Settings())
AT = CAUTIOUS.thresholds("sharp") | {"texture": math.tanh(CAUTIOUS.thresholds("sharp")["texture"])}
PEOPLE = np.array([0, 0, 1, 2, 3, 4, 5, 6])


def decided(*planes, calibration=CAUTIOUS, card=None):
    table = measured(*planes).with_columns(pl.lit(None).alias(name) for name in CONTROL)
    return decide(table, calibration, PEOPLE, card)


def label(calibration=CAUTIOUS, **values):
    pairs = decided({"rows": {0: values}}, calibration=calibration).pairs
    return pairs.select("category", "evidence").row(0) if len(pairs) else None


@pytest.mark.parametrize(
    ("measure", "evidence"),
    [("texture", "texture"), ("coarse", "shape"), ("fine", "shape"), ("aligned", "shape"), ("region", "region")],
)
def test_each_measure_flags_from_its_threshold_where_the_score_passes_the_budget(measure, evidence):
    below, above = (decided({"rows": {0: {measure: AT[measure] * factor}}}) for factor in (0.99, 1.01))
    assert below.pairs.is_empty() and above.pairs["evidence"].to_list() == [evidence]
    assert below.images["score"][0] < 3 < above.images["score"][0]


def test_a_whole_copy_is_exact_only_with_good_texture_and_nothing_out_of_place():
    exact = {"texture": 0.9, "plain_agreement": 0.9, "deviation": 0.1}
    assert label(**exact) == ("exact_duplicate", "texture")
    assert label(**exact | {"deviation": 0.3}) == ("near_duplicate", "texture")
    assert label(coarse=20, deviation=0.1) == ("near_duplicate", "shape")
    assert label(identical=True) == ("exact_duplicate", "pixels")


@pytest.mark.parametrize(
    "flagged_by", [{"region": 99}, {"region": 99, "fine": 20}, {"texture": 0.7, "plain_region": 99}]
)
def test_what_lies_outside_the_region_tells_partial_from_near(flagged_by):
    only_region = flagged_by | {"rest_shape": 1}
    assert label(**only_region) == ("partial_copy", "region")
    for more in ({"rest_shape": 12}, {"rest_agreement": 0.4}, {"region_share": 0.9}, {"plain_agreement": 0.6}):
        assert label(**only_region | more)[0] == "near_duplicate"


def test_the_planes_of_a_file_share_its_budget_and_the_score_says_so():
    alone, one_of_many = ({"planes_in_file": count, "rows": {0: {"coarse": AT["coarse"] + 1}}} for count in (1, 100))
    images = decided(alone, one_of_many).images
    assert images["flagged"].to_list() == [True, False]
    assert images["score"][0] - images["score"][1] == pytest.approx(2, abs=0.02)


def test_a_fixed_threshold_changes_the_flag_but_not_the_chance():
    fixed = Calibration.cautious(Settings(thresholds={"agreement": 0.4}))
    plain, lowered = (decided({"rows": {0: {"texture": 0.45}}}, calibration=each).images for each in (CAUTIOUS, fixed))
    assert (plain["flagged"][0], lowered["flagged"][0]) == (False, True)
    assert plain["score"][0] == lowered["score"][0] < 3


def test_an_unflagged_image_names_its_best_candidate_and_the_next_people():
    rows = {0: {"fine": 2.0}, 1: {"coarse": 3.0}, 2: {"texture": 0.45}, 3: {"fine": 1.0}}
    image = decided({"rows": rows}).images.row(0, named=True)
    assert (image["flagged"], image["nearest_row"], image["other_rows"]) == (False, 2, [1, 3])


def test_an_image_is_flagged_by_any_of_its_planes_and_only_an_unflagged_one_is_foreign():
    weak, strong = {"rows": {2: {"fine": 0.0}}, "novelty": 2}, {"rows": {3: {"fine": 30.0}}}
    images = decided(weak | {"id": "a"}, strong | {"id": "a"}, weak | {"id": "b"}).images
    assert images.select("id", "flagged", "foreign", "nearest_row").rows() == [
        ("a", True, False, 3),
        ("b", False, True, 2),
    ]


def test_without_verification_the_models_cosine_decides():
    card = ModelCard(input_size=32, alpha=0.8, beta=0.95, network={})
    rows = {row: {"cosine": each, "embedding_similarity": each} for row, each in enumerate((0.99, 0.9, 0.7))}
    pairs = decided({"rows": rows}, calibration=Calibration.cautious(Settings(verify=False)), card=card).pairs
    assert pairs.select("category", "evidence").rows() == [
        ("exact_duplicate", "embedding"),
        ("near_duplicate", "embedding"),
    ]


@pytest.mark.parametrize(("unusual", "foreign"), [(2, 1), (7, 8)])
def test_slightly_unusual_images_are_foreign_only_if_most_of_the_release_is(unusual, foreign):
    novelties = [1.2] + [0.8] * unusual + [0.3] * (9 - unusual)
    table = measured(*({"novelty": each} for each in novelties))
    table = table.with_columns(pl.lit(None, kind).alias(name) for name, kind in CONTROL.items())
    findings = Findings(lambda: [table], table.clear(), Population(PEOPLE, None, False, 0.6, 0), Settings(), None)
    assert next(findings.chunks()).images["foreign"].sum() == foreign

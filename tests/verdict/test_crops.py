"""Crops of small references and tiles of large ones, through retrieval and verification."""

from dataclasses import replace

import cv2
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memscan.reference.tiling import Tiling, too_coarse
from memscan.similarity.tiles import named_planes, tile_levels
from memscan.verdict.calibration import Calibration
from memscan.verdict.decide import flagged_pairs, judge_candidates
from memscan.verdict.dismissal import HIGHEST_CUTS
from memscan.verdict.explain import explain_pair
from support.audits import grey, phantoms
from support.in_process import SETTINGS, build_context, measure

CAUTIOUS = Calibration.cautious(SETTINGS)


def tissue(seed, side):
    rng = np.random.default_rng(seed)
    layers = (cv2.GaussianBlur(rng.standard_normal((side, side), np.float32), (0, 0), s) * s for s in (2, 5, 14))
    return (0.5 + 0.3 * sum(layers)).clip(0, 1)


LARGE = [tissue(seed, 1100) for seed in (0, 1)]
SMALL = [tissue(seed, 200) for seed in range(2, 6)] + list(phantoms(20, 26))


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    built = build_context(tmp_path_factory.mktemp("index"), SMALL + LARGE, tiling=Tiling(128, 1000))
    return replace(built, cuts=HIGHEST_CUTS)


def best_pairs(context, images):
    measured = measure(context, images)
    pairs = flagged_pairs(measured, judge_candidates(measured, CAUTIOUS), CAUTIOUS)
    return pairs.sort("score").unique("number", keep="last").sort("number")


@pytest.mark.parametrize("side", [67, 50])
def test_a_crop_to_a_third_or_a_quarter_is_traced(context, side):
    pairs = best_pairs(context, [image[70 : 70 + side, 40 : 40 + side] for image in SMALL[:4]])
    assert pairs["row"].to_list() == [0, 1, 2, 3]


def test_a_tile_is_traced_to_its_place_in_the_large_image_and_a_strangers_is_not(context):
    places = np.random.default_rng(0).integers(0, 1100 - 128, (8, 2)).tolist()
    tiles = [image[y : y + 128, x : x + 128] for image in (LARGE[1], tissue(9, 1100)) for x, y in places]
    pairs, people = best_pairs(context, tiles), context.reference.people
    assert pairs["number"].to_list() == list(range(8)) and set(people[pairs["row"]]) == {people[-1]}
    np.testing.assert_allclose(pairs.select("align_x0", "align_y0"), places, atol=2)
    assert people[-1] != people[len(SMALL)] and len(context.reference.whole) == len(SMALL) + 2


def test_one_pair_is_explained_by_the_tile_that_holds_it():
    found = explain_pair(grey(LARGE[0][700:956, 100:356]), grey(LARGE[0]), search_tiles=True)
    assert found.category != "unrelated" and found.figures()["align_y0"] == pytest.approx(700, abs=2)
    [again] = named_planes(grey(LARGE[0]), found.source.name)
    assert again.digest == found.source.digest and not named_planes(grey(SMALL[0]), found.source.name)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(640, 15_000), st.integers(640, 15_000), st.integers(103, 600), st.floats(0, 1), st.floats(0, 1))
def test_half_of_any_crop_lies_in_a_plane_of_at_most_thrice_its_side(height, width, crop, down, across):
    x, y = across * (width - crop), down * (height - crop)
    left, top, wide, high = np.array([[(0, 0, width, height)], *tile_levels((height, width), crop)][-1]).T
    inside = [
        (np.minimum(start + length, at + crop) - np.maximum(start, at)).clip(0)
        for start, length, at in ((left, wide, x), (top, high, y))
    ]
    assert (inside[0] * inside[1]).max() >= 0.45 * crop**2 and max(wide.max(), high.max()) <= 3 * crop


def test_small_images_empty_tiles_and_images_of_the_releases_size_cost_no_tiles():
    assert not tile_levels((512, 512), 64) and not tile_levels((2048, 2048), 1024)
    slide = np.full((2000, 2000), 240, np.uint8)
    slide[:200, :200] = grey(SMALL[0])
    assert len(list(Tiling(256, 100).tiles_of(slide)[0])) == 1


def test_an_image_without_the_tiles_that_a_release_calls_for_is_counted():
    tiles, served = Tiling(128, 10).tiles_of(np.tile(grey(LARGE[0]), (2, 2))[:1800, :1800])
    assert len(list(tiles)) == 4 and served is None, "there is room for the coarser level alone"
    sides = [1100, 1100, 1100, 300]
    table = pl.DataFrame({"status": "scored", "height": sides, "width": sides, "tiled_for": [None, 256, 128, None]})
    table = table.with_columns(part=pl.lit(None, pl.String))
    assert [too_coarse([table], crop) for crop in (1024, 256, 128)] == [0, 1, 2]

"""Pictures that hide in a deep image's range of values get a plane of their own."""

import numpy as np
import pytest

from memscan.core.settings import Settings
from memscan.similarity.alignment import prepare
from memscan.similarity.pair import align_any_flip, match_whole
from memscan.similarity.planes import as_plane, to_planes
from memscan.verdict.calibration import Calibration
from support.audits import phantoms
from support.disguises import rescale

[PICTURE] = phantoms(0, 1)
FLAGGED = np.tanh(Calibration.cautious(Settings()).thresholds("sharp")["texture"])  # the highest that a scan uses
RADIUS = np.hypot(*np.meshgrid(*(np.linspace(-1, 1, side) for side in PICTURE.shape), indexing="ij"))


def best_agreement(pixels, picture):
    copy = prepare(as_plane(picture.astype(np.float32)))
    return max(match_whole(copy, own, align_any_flip(copy, own)).agreement for own in map(prepare, to_planes(pixels)))


@pytest.mark.parametrize("padding", [-1000, -2000, -3024])
@pytest.mark.parametrize("air_noise", [0, 4])
def test_the_brain_window_of_a_ct_is_a_plane(padding, air_noise):
    air = np.random.default_rng(0).normal(-1000, air_noise, PICTURE.shape)
    ct = np.select([RADIUS < 0.66, RADIUS < 0.72, RADIUS < 1.1], [20 + 30 * PICTURE, 1800, air], padding).astype(
        np.int16
    )
    assert best_agreement(ct, ct.clip(0, 80) / 80) > FLAGGED


@pytest.mark.parametrize("fill", [-9999, -3.4e38, 1e30])
@pytest.mark.parametrize("radius", [0.7, 1.3])
def test_a_fill_value_does_not_erase_the_picture(fill, radius):
    filled = np.where(radius > RADIUS, PICTURE, fill).astype(np.float32)
    assert best_agreement(filled, filled.clip(0, 1)) > FLAGGED


def test_an_ordinary_deep_or_very_large_image_is_one_plane():
    for picture in (PICTURE, rescale(PICTURE, 14, 14).clip(0, 1)):
        deep = (4000 * picture).astype(np.uint16)
        assert [plane.name for plane in to_planes(deep)] == ["grey"]
        assert best_agreement(deep, PICTURE) > 0.95

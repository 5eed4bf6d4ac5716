"""Pictures that hide in a deep image's range of values get a plane of their own."""

import cv2
import numpy as np
import pytest

from memscan.core.settings import Settings
from memscan.similarity.alignment import prepare
from memscan.similarity.pair import align_any_flip, match_whole
from memscan.similarity.planes import as_plane, to_planes
from memscan.similarity.value_bands import without_padding
from memscan.stores import read_image
from memscan.verdict.calibration import Calibration
from memscan.verdict.explain import explain_pair
from support import ct
from support.audits import phantoms
from support.disguises import rescale
from support.files import dicom, write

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
    head = np.select([RADIUS < 0.66, RADIUS < 0.72, RADIUS < 1.1], [20 + 30 * PICTURE, 1800, air], padding).astype(
        np.int16
    )
    assert best_agreement(head, head.clip(0, 80) / 80) > FLAGGED


@pytest.mark.parametrize("stored", [lambda hu: hu, lambda hu: (hu + 4000).astype(np.uint16), lambda hu: hu / 3000])
@pytest.mark.parametrize(
    ("part", "window", "share", "planes"),
    [("head", "brain", 0.06, 2), ("abdomen", "liver", 0.12, 2), ("abdomen", "bone", 0.3, 2), ("chest", "lung", 0.3, 3)],
)
def test_a_ct_without_a_header_shows_its_usual_windows_in_few_planes(stored, part, window, share, planes):
    units = ct.ct_slice(0, part, share)
    assert len(to_planes(stored(units))) == planes
    assert best_agreement(stored(units), ct.released(units, ct.WINDOWS[part][window]) / 255) > FLAGGED


def test_a_header_s_window_is_a_plane_that_a_review_can_draw_again(tmp_path):
    units = np.where(RADIUS < 1, 3000 + 60 * PICTURE - 2900 * (RADIUS > 0.55) * RADIUS, 60_000).astype(np.uint16)
    header = {"WindowCenter": [2030, 500], "WindowWidth": [60, 3000], "RescaleIntercept": -1000}
    write(tmp_path, {"a.dcm": dicom(units, PixelPaddingValue=60_000, **header)})
    item = read_image(tmp_path / "a.dcm")
    grey, window, *_ = to_planes(item.pixels, item.display)
    assert window.name == "grey_window_2000.0_2060.0" and grey.pixels[0, 0] == 0
    assert explain_pair(item.pixels, item.pixels, {"reference_plane": window.name}).source.name == window.name


@pytest.mark.parametrize("fill", [-9999, -3.4e38, 1e30])
@pytest.mark.parametrize("radius", [0.7, 1.3])
def test_a_fill_value_does_not_erase_the_picture(fill, radius):
    filled = np.where(radius > RADIUS, PICTURE, fill).astype(np.float32)
    assert best_agreement(filled, filled.clip(0, 1)) > FLAGGED


@pytest.mark.parametrize("method", [cv2.INTER_LINEAR, cv2.INTER_CUBIC])
def test_padding_is_found_after_resampling(method):
    resampled = cv2.resize(ct.ct_slice(0, "chest", 0.3).astype(np.float32), (300, 300), interpolation=method)
    assert -1030 < without_padding(resampled, None).min() < -1000


def test_values_far_below_a_flat_background_are_no_padding():
    signed = np.select([RADIUS < 0.2, RADIUS < 0.8], [-PICTURE, PICTURE], 0).astype(np.float32)
    assert np.array_equal(without_padding(signed, None), signed)


def test_an_ordinary_deep_or_very_large_image_is_one_plane():
    for picture in (PICTURE, rescale(PICTURE, 14, 14).clip(0, 1)):
        deep = (4000 * picture).astype(np.uint16)
        assert [plane.name for plane in to_planes(deep)] == ["grey"]
        assert best_agreement(deep, PICTURE) > 0.95

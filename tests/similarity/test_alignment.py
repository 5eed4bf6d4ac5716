import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from memscan.similarity import perturb
from memscan.similarity.agreement import _weighted_quantile, anatomy_extent
from memscan.similarity.alignment import prepare
from memscan.similarity.gradients import _PRODUCTS, CELLS, _window_means
from memscan.similarity.pair import align_any_flip, match_whole
from memscan.similarity.planes import as_plane, to_planes
from memscan.verdict.pairs import alignment_columns
from support.audits import phantoms

SOURCE, STRANGER = phantoms(0, 2)
seeded = settings(max_examples=25, deadline=None, derandomize=True)


def matched(image):
    query, reference = prepare(as_plane(image)), prepare(as_plane(SOURCE))
    match = match_whole(query, reference, align_any_flip(query, reference))
    return match, alignment_columns(query.plane, reference.plane, match.alignment)


@seeded
@given(st.floats(-12, 12), st.floats(0.92, 1.08), st.floats(-6, 6), st.booleans())
def test_the_pose_is_recovered_and_only_a_copy_agrees(degrees, zoom, shift, mirrored):
    pose = cv2.getRotationMatrix2D((80, 96), degrees, zoom)
    pose[:, 2] += shift
    if mirrored:
        pose = pose @ [[-1, 0, 159], [0, 1, 0], [0, 0, 1]]
    copy, stranger = (
        cv2.warpAffine(image, pose, (160, 192), flags=cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC)
        for image in (SOURCE, STRANGER)
    )
    match, columns = matched(perturb.relight(np.random.default_rng(0), copy))
    found = np.reshape([value for name, value in columns.items() if name.startswith("align_")], (2, 3))
    assert np.abs((found - pose) @ [[20, 140], [20, 170], [1, 1]]).max() < 0.5
    assert columns["mirrored"] == mirrored
    assert match.agreement > 0.8 and matched(stranger)[0].agreement < 0.2


def test_a_nearly_empty_slice_has_little_anatomy():
    speck = prepare(as_plane(np.pad(SOURCE[84:108, 68:92], 70)))
    assert anatomy_extent(match_whole(speck, speck, align_any_flip(speck, speck)).windows) < 0.08
    assert anatomy_extent(matched(SOURCE)[0].windows) > 0.25


@seeded
@given(st.integers(24, 700), st.integers(24, 700), st.sampled_from([1e-6, 1, 1e9]))
def test_any_shape_and_scale_of_values_gives_a_whole_plane(height, width, scale):
    image = cv2.resize(SOURCE, (width, height))
    plane, plain = to_planes(image.astype(np.float64) * scale - scale)[0], to_planes(image)[0]
    assert plane.source_shape == (height, width)
    assert np.abs(plane.pixels.astype(int) - plain.pixels).max() <= 1


@seeded
@given(st.sampled_from([2, 4, 6]), st.integers(3, 9), st.integers(3, 9))
def test_window_means_equal_plain_numpy(step, rows, columns):
    samples = np.random.default_rng(0).random((8, rows * step, columns * step), np.float32)
    products = samples[_PRODUCTS[:, 0]] * samples[_PRODUCTS[:, 1]]
    windows = np.lib.stride_tricks.sliding_window_view(products, (CELLS * step,) * 2, axis=(1, 2))[:, ::step, ::step]
    np.testing.assert_allclose(_window_means(samples, step), windows.mean((3, 4)).reshape(len(products), -1), rtol=1e-4)


@seeded
@given(st.integers(0, 99), st.floats(0.01, 0.99))
def test_the_weighted_quantile_equals_numpys(seed, share):
    values, weights = np.random.default_rng(seed).random((2, 9, 11), np.float32)
    expected = np.quantile(values, share, weights=weights, method="inverted_cdf")
    assert abs(_weighted_quantile(values, weights, share * float(weights.sum())) - expected) < 1e-4

import numpy as np
import pytest
import torch

from memscan import similarity

BYTES = np.random.default_rng(0).integers(256, size=(32, 32), dtype=np.uint8)


def on_tensors(function):
    return lambda *images: function(*(torch.from_numpy(image)[None, None] for image in images))


@pytest.fixture(
    params=[
        on_tensors(lambda a, b: similarity.ssim_map(a, b).mean()),
        on_tensors(lambda a, b: similarity.windowed_ssim_tail_mean(a, b)["total"]),
        on_tensors(similarity.local_normalized_cross_correlation),
        lambda a, b: min(similarity.pair_statistics(a, b)),
    ]
)
def score(request):
    return request.param


def test_a_uint8_image_equals_itself_in_the_unit_range(score):
    assert float(score(BYTES, BYTES / 255)) == pytest.approx(1, abs=1e-5)
    assert float(score(BYTES / 255, BYTES)) == pytest.approx(1, abs=1e-5)
    assert float(score(BYTES, BYTES.T.copy())) == pytest.approx(float(score(BYTES / 255, BYTES.T / 255)), abs=1e-5)


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.int64, np.float32])
def test_another_scale_is_refused(score, dtype):
    for pair in ((BYTES.astype(dtype), BYTES / 255), (BYTES / 255, BYTES.astype(dtype))):
        with pytest.raises(ValueError, match=r"\[0, 1\]"):
            score(*pair)


def test_values_may_overshoot_the_range(score):
    image = BYTES / 100 - 1
    assert float(score(image, image)) == pytest.approx(1, abs=1e-5)

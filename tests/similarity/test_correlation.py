import itertools

import numpy as np
import pytest
import torch

from memscan.similarity import local_normalized_cross_correlation as correlation

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def noise(seed, *shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def oracle(a, b, side=16, stride=8, reduction="max"):
    a, b, scores = np.asarray(a, float), np.asarray(b, float), []
    corners = (range(0, size - side + 1, stride) for size in a.shape[2:])
    for image, top, left in itertools.product(range(len(a)), *corners):
        window = np.s_[image, :, top : top + side, left : left + side]
        channels = [
            abs(np.corrcoef(x.ravel(), y.ravel())[0, 1])
            for x, y in zip(a[window], b[window], strict=True)
            if min(x.var(), y.var()) >= 1e-6
        ]
        if channels:
            scores.append(getattr(np, reduction)(channels))
    return np.mean(scores) if scores else 0


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(20))
def test_random_options_match_float64(device, seed):
    rng = np.random.default_rng(seed)
    side = int(rng.integers(4, 17))
    stride, reduction = int(rng.integers(3, side + 1)), str(rng.choice(["max", "mean"]))
    shape = (*rng.integers(1, 4, 2).tolist(), *rng.integers(16, 40, 2).tolist())
    b = noise(seed, *shape)
    a = 0.5 * b + 0.5 * noise(seed + 100, *shape)
    a[:, 0, :18], b[0, :, :, :18] = 0.7, 0.2
    found = correlation(a.to(device), b.to(device), window_side_length=side, stride=stride, channel_reduction=reduction)
    assert found.item() == pytest.approx(oracle(a, b, side, stride, reduction), abs=1e-5)


def test_a_batch_too_large_for_one_band_scores_like_its_images():
    a, b = noise(0, 4, 1, 64, 64), noise(1, 4, 1, 64, 64)
    singly = [correlation(x[None], y[None], stride=1).item() for x, y in zip(a, b, strict=True)]
    assert correlation(a, b, stride=1).item() == pytest.approx(np.mean(singly), abs=1e-6)


@pytest.mark.parametrize("reduction", ["max", "mean"])
def test_squeezing_or_inverting_the_values_hides_nothing(reduction):
    image = noise(0, 1, 3, 64, 64)
    squeezed = 0.96 + 0.04 * image
    one_zeroed = squeezed * torch.tensor([1, 0, 1]).view(1, 3, 1, 1)
    for changed in (squeezed, one_zeroed, 1 - image):
        assert 0.99995 < correlation(changed, image, channel_reduction=reduction) <= 1


def test_contrast_may_vary_across_the_image():
    image, ramp = noise(0, 1, 1, 128, 128), torch.linspace(0.3, 0.7, 128)
    assert correlation(ramp * image + 0.3 * ramp[:, None], image) > 0.99


def test_independent_noise_scores_about_a_twentieth():
    assert correlation(noise(0, 1, 1, 256, 256), noise(1, 1, 1, 256, 256)).item() == pytest.approx(0.05, abs=0.005)


@pytest.mark.parametrize("min_variance", [0, 1e-6])
def test_flat_images_score_zero_with_a_zero_gradient(min_variance):
    flat = torch.full((1, 2, 30, 30), 0.7, requires_grad=True)
    score = correlation(flat, flat, window_side_length=15, min_variance=min_variance)
    score.backward()
    assert score == 0 and not flat.grad.any()


def test_the_gradient_is_right_and_reaches_the_first_image_only():
    a, b, direction = (noise(seed, 1, 2, 32, 32) for seed in range(3))
    b[:, 0, :16] = 0
    up, down = (oracle(a + step * direction.double(), b) for step in (1e-6, -1e-6))
    correlation(a.requires_grad_(), b.requires_grad_()).backward()
    assert (a.grad * direction).sum().item() == pytest.approx((up - down) / 2e-6, rel=1e-3)
    assert b.grad is None


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_it_keeps_float32_under_autocast(device, dtype):
    a, b = ((0.9 + 0.1 * noise(seed, 1, 1, 32, 32)).to(dtype) for seed in range(2))
    with torch.autocast(device, dtype=torch.bfloat16):
        score = correlation(a.to(device), b.to(device))
    assert score.dtype == torch.float32
    assert score.item() == pytest.approx(oracle(a.double(), b.double()), abs=1e-5)


@pytest.mark.parametrize("at", [3, 34])
def test_a_nan_shows_even_against_a_flat_image_or_past_the_last_window(at):
    image, flat = noise(0, 1, 2, 35, 35), torch.zeros(1, 2, 35, 35)
    image[0, 1, at, at] = torch.nan
    assert correlation(image, flat).isnan() and correlation(flat, image).isnan()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window_side_length": 33}, "at most 32"),
        ({"stride": -1}, "stride is -1"),
        ({"channel_reduction": "sum"}, "'max' or 'mean'"),
        ({"min_variance": -1}, "min_variance"),
        ({"min_variance": float("nan")}, "min_variance"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        correlation(noise(0, 1, 1, 32, 40), noise(1, 1, 1, 32, 40), **options)

import itertools
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import binary_erosion, gaussian_filter
from torchmetrics.functional.image import structural_similarity_index_measure

from memscan import similarity
from memscan.similarity import local_normalized_cross_correlation, pair_statistics, ssim_map, windowed_ssim_tail_mean

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
# Without a gradient the CPU takes a compiled loop, and with one the tensor operations that every other device takes.
both_paths = pytest.mark.parametrize("gradient", [False, True])


def noise(seed, *shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def related(seed, *shape):
    clean = noise(seed, *shape)
    return 0.6 * clean + 0.4 * noise(seed + 1000, *shape), clean


def total(a, b, **options):
    return windowed_ssim_tail_mean(a, b, **options)["total"].item()


def leak(side, size, at, channels=1, leaking=slice(None)):
    """Two independent images but for one square."""
    a, b = noise(1, 1, channels, side, side), noise(2, 1, channels, side, side)
    a[:, leaking, at : at + size, at : at + size] = b[:, leaking, at : at + size, at : at + size]
    return a, b


def oracle_map(a, b):
    def blur(image):
        return gaussian_filter(image, 1.5, radius=5, mode="mirror", axes=(-2, -1))

    x, y = np.asarray(a, float), np.asarray(b, float)
    mx, my = blur(x), blur(y)
    vx, vy, cov = blur(x * x) - mx**2, blur(y * y) - my**2, blur(x * y) - mx * my
    return (2 * mx * my + 1e-4) * (2 * cov + 9e-4) / ((mx**2 + my**2 + 1e-4) * (vx + vy + 9e-4))


def windows_of(image, side, stride):
    return sliding_window_view(image, (side, side), axis=(-2, -1))[..., ::stride, ::stride, :, :]


def oracle_levels(a, b, side=16, stride=8, levels=1, tail=4, reduction="max"):
    x, y, scores = np.asarray(a, float), np.asarray(b, float), []
    for level in range(levels):
        if level:
            x, y = (windows_of(image, 2, 2).mean((-2, -1)) for image in (x, y))
        windows = getattr(np, reduction)(windows_of(oracle_map(x, y), side, stride).mean((-2, -1)), axis=1)
        scores.append(np.sort(windows.reshape(len(x), -1))[:, -tail:].mean(1))
    return np.stack(scores, 1)


@both_paths
def test_the_map_is_that_of_torchmetrics(gradient):
    a, b = related(0, 2, 3, 37, 50)
    _, expected = structural_similarity_index_measure(a, b, data_range=1.0, return_full_image=True)
    torch.testing.assert_close(ssim_map(a.requires_grad_(gradient), b), expected, atol=2e-5, rtol=0)


@both_paths
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (5, 6), (40, 33)])
@pytest.mark.parametrize(("low", "span"), [(0, 1), (0, 0.02), (0.49, 0.02), (0.98, 0.02)])
def test_the_map_matches_float64(gradient, device, shape, low, span):
    a, b = (low + span * image for image in related(3, 2, 2, *shape))
    expected = oracle_map(a, b)
    found = ssim_map(a.to(device).requires_grad_(gradient), b.to(device))
    np.testing.assert_allclose(found.detach().cpu(), expected, atol=5e-5)


@pytest.mark.parametrize("seed", range(30))
def test_random_options_match_float64(seed):
    rng = np.random.default_rng(seed)
    stride, levels, tail = (int(rng.integers(1, high)) for high in (6, 4, 40))
    side, reduction = stride * int(rng.integers(1, 4)), str(rng.choice(["max", "mean"]))
    a, b = related(seed, *rng.integers(1, 4, 2).tolist(), *rng.integers(3, 50, 2).tolist())

    def padding(size):
        fits = next(
            n
            for n in itertools.count(size)
            if all(n / 2**k >= side and (n / 2**k - side) % stride == 0 for k in range(levels))
        )
        return (fits - size) // 2, (fits - size + 1) // 2

    padded = [np.pad(image, [(0, 0), (0, 0), *map(padding, a.shape[2:])], mode="reflect") for image in (a, b)]
    expected = oracle_levels(*padded, side, stride, levels, tail, reduction)
    options = {"window_side_length": side, "stride": stride, "num_levels": levels, "tail_windows": tail}
    options |= {"channel_reduction": reduction, "boundary": "pad"}
    result = windowed_ssim_tail_mean(a.requires_grad_(seed % 2 == 0), b, return_level_scores=True, **options)
    np.testing.assert_allclose(result["level_scores"].detach(), expected, atol=2e-5)
    assert result["total"].item() == pytest.approx(expected.mean(), abs=2e-5)
    assert total(b, a, **options) == pytest.approx(expected.mean(), abs=2e-5)
    assert total(b, b, **options) == pytest.approx(1, abs=1e-6)


def test_memory_layout_does_not_matter():
    a, b = related(0, 2, 3, 32, 48)
    assert total(a.contiguous(memory_format=torch.channels_last), b) == total(a, b)
    assert total(a.mT, b.mT) == pytest.approx(total(a, b), abs=1e-6)
    assert total(a, b[:1].expand_as(a)) == total(a, b[:1].repeat(2, 1, 1, 1))


def test_only_the_keys_asked_for_are_returned():
    a, b = related(0, 2, 3, 32, 64)
    assert set(windowed_ssim_tail_mean(a, b)) == {"total"}
    result = windowed_ssim_tail_mean(a, b, num_levels=2, channel_reduction="mean", return_window_diagnostics=True)
    assert set(result) == {"total", "window_scores", "clean_window_variances"}
    for key in ("window_scores", "clean_window_variances"):
        assert [level.shape for level in result[key]] == [(2, 3, 7), (2, 1, 3)]
    expected = windows_of(b.numpy(), 16, 8).var((-2, -1)).mean(1)
    np.testing.assert_allclose(result["clean_window_variances"][0], expected, atol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
def test_the_gradient_is_right_and_reaches_the_first_image_only(device):
    a, b = related(5, 2, 2, 32, 32)
    direction = noise(9, *a.shape).double() - 0.5
    up, down = (oracle_levels(a + step * direction, b, levels=2).mean() for step in (1e-6, -1e-6))
    a, b = a.to(device).requires_grad_(), b.to(device).requires_grad_()
    windowed_ssim_tail_mean(a, b, num_levels=2)["total"].backward()
    assert (a.grad.cpu() * direction).sum().item() == pytest.approx((up - down) / 2e-6, rel=1e-3)
    assert b.grad is None


@both_paths
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_flat_images_keep_float32_under_autocast(gradient, device, dtype):
    a, b = (torch.full((1, 1, 32, 32), value, dtype=dtype) for value in (0.50, 0.51))
    expected = oracle_levels(a.double(), b.double()).item()
    with torch.autocast(device, dtype=torch.bfloat16):
        score = windowed_ssim_tail_mean(a.to(device).requires_grad_(gradient), b.to(device), num_levels=2)["total"]
    assert score.dtype == torch.float32
    assert score.item() == pytest.approx(expected, abs=1e-5)


@both_paths
@pytest.mark.parametrize("reduction", ["max", "mean"])
@pytest.mark.parametrize("which", [0, 1])
def test_a_nan_shows_in_its_own_image(gradient, reduction, which):
    pair = related(0, 2, 3, 64, 64)
    pair[which][1, 2, 63, 0] = torch.nan
    result = windowed_ssim_tail_mean(
        pair[0].requires_grad_(gradient), pair[1], channel_reduction=reduction, return_level_scores=True
    )
    assert result["total"].isnan()
    assert result["level_scores"].isnan().flatten().tolist() == [False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window_side_length": 0}, "window_side_length is 0"),
        ({"window_side_length": 16.0}, "whole number"),
        ({"window_side_length": 12}, "boundary='pad', or resize to 36×36"),
        ({"stride": 0}, "stride is 0"),
        ({"stride": 17}, "gaps"),
        ({"stride": 5, "num_levels": 2, "boundary": "pad"}, "stride that divides"),
        ({"num_levels": 0}, "num_levels is 0"),
        ({"num_levels": 3}, "resize to 64×64"),
        ({"num_levels": 14, "boundary": "pad"}, "far too small"),
        ({"num_levels": 10**9}, "at most 16"),
        ({"tail_windows": 0.1}, "tail_windows"),
        ({"channel_reduction": "min"}, "'max' or 'mean'"),
        ({"boundary": "zero"}, "'error' or 'pad'"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        total(*related(0, 1, 1, 32, 32), **options)


@pytest.mark.parametrize("function", [ssim_map, windowed_ssim_tail_mean, local_normalized_cross_correlation])
@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (torch.zeros(1, 1, 32, 32), torch.zeros(1, 3, 32, 32), "same shape"),
        (torch.zeros(32, 32), torch.zeros(32, 32), "N, C, H, W"),
        (torch.zeros(0, 1, 32, 32), torch.zeros(0, 1, 32, 32), "empty"),
        (np.zeros((1, 1, 32, 32)), torch.zeros(1, 1, 32, 32), "as_tensor"),
        (torch.zeros(1, 1, 32, 32, device="meta"), torch.zeros(1, 1, 32, 32), "one device"),
    ],
)
def test_wrong_images_are_refused(function, a, b, message):
    with pytest.raises(ValueError, match=message):
        function(a, b)


def test_overlapping_windows_make_the_position_of_a_leak_matter_less():
    def spread(stride):
        scores = [total(*leak(96, 32, at), stride=stride) for at in range(16, 32)]
        return max(scores) / min(scores)

    assert spread(16) > 1.3 > spread(8) > spread(4)
    assert spread(4) < 1.05


def test_a_count_finds_a_leak_at_any_image_size_and_a_fraction_does_not():
    counted, by_fraction = [], []
    for side in (256, 512, 1024):
        pair = leak(side, 32, 100)
        counted.append(total(*pair))
        by_fraction.append(total(*pair, tail_windows=(side // 8 - 1) ** 2 // 100))
    assert min(counted) > 0.9 and np.ptp(counted) < 0.02
    assert by_fraction[0] > 0.7 and by_fraction[-1] < 0.25


def test_the_finest_level_sees_a_small_leak_best():
    levels = windowed_ssim_tail_mean(*leak(256, 32, 100), num_levels=3, return_level_scores=True)["level_scores"][0]
    assert levels[0] > 0.9 and levels[0] > levels[1:].max() + 0.2


def test_the_worst_channel_shows_a_leak_that_the_mean_dilutes():
    pair = leak(128, 32, 44, channels=3, leaking=1)
    assert total(*pair) > 0.9 and total(*pair, channel_reduction="mean") < 0.4


def test_flat_windows_count_and_their_variance_gives_them_away():
    a, b = leak(96, 0, 0, channels=2)
    a[:, 1, :40, :40] = b[:, 1, :40, :40] = 0.3
    result = windowed_ssim_tail_mean(a, b, return_window_diagnostics=True)
    tail = result["window_scores"][0].flatten().topk(4).indices
    assert result["total"] > 0.999
    assert result["clean_window_variances"][0].flatten()[tail].max() < 1e-10


def test_faint_images_score_high_though_independent():
    a, b = leak(64, 0, 0)
    assert total(a, b) < 0.2 and total(0.5 + 0.02 * a, 0.5 + 0.02 * b) > 0.9


def test_padding_does_not_look_like_a_leak():
    assert total(*leak(17, 0, 0), boundary="pad", num_levels=1, window_side_length=64) < 0.2


@pytest.mark.parametrize("shape", [(16, 16), (17, 45), (64, 56)])
def test_pair_statistics_agree_with_the_public_scores(shape):
    a, b = related(4, 1, 1, *shape)
    expected = oracle_map(a, b).mean(), oracle_levels(a, b).item(), local_normalized_cross_correlation(a, b).item()
    assert pair_statistics(a[0, 0].numpy(), b[0, 0].double().numpy()) == pytest.approx(expected, abs=1e-5)


def test_pair_statistics_ignore_what_lies_outside_the_mask():
    a, b = (image.numpy() for image in related(4, 64, 64))
    mask = np.zeros((64, 64), bool)
    mask[:, :40] = True
    pixels = oracle_map(a, b)
    expected = (
        pixels[binary_erosion(mask, np.ones((11, 11)), border_value=1)].mean(),
        np.sort(windows_of(pixels[:, :35], 16, 8).mean((-2, -1)), axis=None)[-4:].mean(),
        pair_statistics(a[:, :40], b[:, :40])[2],
    )
    for outside in (b, 0, np.nan):
        assert pair_statistics(np.where(mask, a, outside), b, mask) == pytest.approx(expected, abs=1e-5)


def test_pair_statistics_of_little_overlap_bad_values_and_bad_shapes():
    image = noise(0, 32, 32).numpy()
    assert pair_statistics(image, image, np.zeros((32, 32), bool)) == (0, 0, 0)
    assert pair_statistics(image, image, np.indices((32, 32))[0] < 10) == (1, 1, 0)
    assert np.isnan(pair_statistics(np.where(image > 0.99, np.nan, image), image)).all()
    with pytest.raises(ValueError, match="at least 16 px"):
        pair_statistics(image[:15], image[:15])


def test_the_package_exports_its_names_without_importing_torch():
    assert all(getattr(similarity, name) is not None for name in similarity.__all__)
    code = "import sys, memscan.similarity; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

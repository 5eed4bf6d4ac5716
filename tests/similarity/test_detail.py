import cv2
import numpy as np
import pytest

from memscan.similarity.detail import imitate, quality_of
from memscan.similarity.planes import as_plane
from memscan.similarity.thumbnails import level_ssim, thumbnail
from support.audits import phantoms

FIRST, SECOND = phantoms(0, 2)


@pytest.mark.parametrize(
    "model",
    [
        cv2.GaussianBlur(SECOND, (0, 0), 3),
        cv2.resize(SECOND, (28, 28), interpolation=cv2.INTER_AREA),
        SECOND + 0.05 * np.random.default_rng(0).standard_normal(SECOND.shape, np.float32),
    ],
    ids=["blurry", "small", "noisy"],
)
def test_an_imitation_has_the_size_sharpness_and_noise_of_its_model(model):
    wanted = quality_of(as_plane(model))
    made = quality_of(imitate(np.random.default_rng(1), FIRST, wanted))
    assert made.pitch == pytest.approx(wanted.pitch, rel=0.05)
    assert made.sharpness == pytest.approx(wanted.sharpness, abs=0.7)
    assert made.noise == pytest.approx(wanted.noise, rel=0.4, abs=0.003)


def test_level_ssim_knows_a_blurred_copy_and_counts_only_what_is_covered():
    own, other, blurred = (thumbnail(image) for image in (FIRST, SECOND, cv2.GaussianBlur(FIRST, (0, 0), 2)))
    half, everywhere, left = np.hstack([own[:, :32], other[:, 32:]]), np.ones_like(own), np.zeros_like(own)
    left[:, :20] = 1
    copy, stranger, covered = level_ssim(
        np.stack([blurred, other, half]), np.stack([own] * 3), np.stack([everywhere, everywhere, left])
    )
    assert (copy > stranger + 0.2).all() and (covered > 0.9).all()

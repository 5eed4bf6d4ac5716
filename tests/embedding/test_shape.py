import numpy as np
import pytest
import torch

from memscan.embedding.describe import thumbnails
from memscan.embedding.shape import BANDS, fit_shape_head
from support.audits import grey, phantoms

SMALL = thumbnails([grey(image) for image in phantoms(0, 30)]).astype(np.float32)


@pytest.mark.parametrize("band", BANDS)
def test_torch_and_numpy_give_one_descriptor_whatever_the_brightness(band):
    head = fit_shape_head(SMALL, BANDS[band])
    by_torch = head.on("cpu")(torch.tensor(0.3 * SMALL + 40)).numpy()
    np.testing.assert_allclose(by_torch, head(SMALL), atol=2e-3)
    assert (by_torch @ head(SMALL).T - np.eye(len(SMALL))).max() < 0.5


@pytest.mark.parametrize("images", [SMALL[:1], SMALL[[0, 0, 0]], 0 * SMALL[:4]], ids=["one", "repeated", "flat"])
def test_a_fit_to_next_to_nothing_gives_finite_descriptors(images):
    assert all(np.isfinite(fit_shape_head(images, band)(SMALL)).all() for band in BANDS.values())


def test_an_average_of_many_has_little_individuality():
    head = fit_shape_head(SMALL, BANDS["coarse"])
    average, real = head.band(SMALL[:16].mean(axis=0)[None]), head.band(SMALL)
    assert head.individuality(average)[0] < 0.3 < head.individuality(real).min()

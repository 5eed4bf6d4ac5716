import cv2
import numpy as np
import pytest
import torch

from memscan.core.settings import Settings
from memscan.demo.phantoms import draw_phantom
from memscan.embedding.card import ModelCard
from memscan.embedding.deepssim import new_model, save_model
from memscan.embedding.encoder import to_input
from memscan.embedding.layercam import LayerCam
from memscan.embedding.weights import find_weights
from memscan.similarity import perturb
from memscan.similarity.thumbnails import thumbnail
from memscan.storage.location import Location


def head_at(seed, top=48, left=48):
    """A phantom that fills a quarter of a black image, and its mask."""
    image, mask = np.zeros((2, 192, 192), np.float32)
    image[top : top + 96, left : left + 96] = draw_phantom(np.random.default_rng(seed), (96, 96))
    mask[top : top + 96, left : left + 96] = 1
    return (image * 255).astype(np.uint8), mask > 0


def views_of(seed):
    image = head_at(seed)[0] / np.float32(255)
    return [
        thumbnail(cv2.convertScaleAbs(perturb.restyle(np.random.default_rng(n), image), alpha=255), 64)
        for n in range(3)
    ]


@pytest.fixture(scope="module", params=["backbone", "model"])
def cam(request, tmp_path_factory):
    if request.param == "backbone":
        return LayerCam(Settings())
    folder = tmp_path_factory.mktemp("model")
    network = new_model(find_weights(Settings().backbone), pooled_stages=4, dimensions=16, dropout=0.1).eval()
    with torch.no_grad():
        features = network.gem(network.stages(to_input(torch.tensor(np.concatenate([views_of(n) for n in range(16)])))))
    network.fit_linear(features.numpy().reshape(16, 3, -1), floor=0.4)
    card = ModelCard(input_size=64, alpha=0.7, beta=0.9, network=network.shape.model_dump())
    save_model(network, card, Location.of(folder))
    return LayerCam(Settings(model=str(folder)))


@pytest.mark.parametrize(("top", "left"), [(0, 0), (48, 48), (90, 10)])
@pytest.mark.parametrize("other", [0, 1], ids=["copy", "stranger"])
def test_the_weight_lies_on_the_anatomy_wherever_that_is(cam, top, left, other):
    (first, mask), (second, _) = head_at(0, top, left), head_at(other, top, left)
    for weight in cam.maps([(first, second)])[0]:
        assert weight[mask].mean() > 3 * weight[~mask].mean()
        assert mask.flat[weight.argmax()]


def test_maps_have_each_images_size_and_do_not_depend_on_the_batch(cam):
    pairs = [(head_at(n)[0][:, 20 + n :], head_at(n + 1)[0][::2]) for n in range(3)]
    together = cam.maps(pairs)
    for pair, maps in zip(pairs, together, strict=True):
        for image, weight, alone in zip(pair, maps, cam.maps([pair])[0], strict=True):
            assert (weight.shape, weight.dtype) == (image.shape, np.float32)
            assert 0 <= weight.min() < 0.9 < weight.max() <= 1
            np.testing.assert_allclose(weight, alone, atol=1e-3)
    assert cam.maps([]) == []


def test_a_flat_image_has_no_weight(cam):
    flat = np.full((40, 40), 7, np.uint8)
    assert not cam.maps([(flat, head_at(0)[0])])[0][0].any()


def test_a_copy_has_a_higher_cosine_than_a_stranger(cam):
    image, stranger = head_at(0)[0], head_at(1)[0]
    assert cam.cosine(image, image) == pytest.approx(1, abs=1e-5)
    assert cam.cosine(image, (0.8 * image).astype(np.uint8)) > cam.cosine(image, stranger) + 0.005

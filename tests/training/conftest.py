import json

import cv2
import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from memscan.demo.phantoms import draw_phantom
from memscan.embedding.weights import find_weights
from memscan.similarity.planes import as_plane
from memscan.training.families import plan_families, split
from memscan.training.images import Image
from memscan.training.pairs import gather_pairs, measure_families


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """timm's smallest ConvNeXt, with random weights, as a folder."""
    folder = tmp_path_factory.mktemp("backbone")
    torch.manual_seed(0)
    network = timm.create_model("test_convnext")
    safetensors.torch.save_file(network.state_dict(), folder / "model.safetensors")
    config = {"architecture": "test_convnext", "pretrained_cfg": network.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config))
    return find_weights(str(folder))


@pytest.fixture(scope="session")
def people():
    """Two images each of twelve subjects."""
    rng = np.random.default_rng(0)
    return [Image(f"p{n // 2}_{n}.png", f"p{n // 2}", as_plane(draw_phantom(rng)), n / 24) for n in range(24)]


@pytest.fixture(scope="session")
def pair_sets(people):
    """Training and validation pairs."""
    sides = zip(split(people, [], 0.25), (96, 30), strict=True)
    return [gather_pairs([measure_families(0, list(plan_families(side, n, 0)))], n, 0) for side, n in sides]


@pytest.fixture(scope="session")
def reference_folder(people, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    for image in people:
        cv2.imwrite(str(folder / image.id), image.plane.pixels)
    return folder

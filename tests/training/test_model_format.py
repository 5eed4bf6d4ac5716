"""model_format_1.json holds what memscan 0.1.0 wrote and computed for a network with these seeded weights."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

from memscan.embedding.deepssim import load_model
from memscan.embedding.weights import find_weights


def test_a_model_of_format_1_loads_and_gives_the_same_embedding(tmp_path):
    recorded = json.loads(Path(__file__).with_name("model_format_1.json").read_bytes())
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0.1, 0.2, shape).astype(np.float32) for name, shape in recorded["shapes"].items()}
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "model.json").write_text(json.dumps(recorded["card"]))

    card = find_weights("", str(tmp_path)).card
    assert (card.input_size, card.alpha, card.beta) == (32, 0.8, 0.95)
    image = torch.from_numpy(rng.normal(size=(1, 3, 32, 32)).astype(np.float32))
    assert load_model(tmp_path)(image)[0].tolist() == pytest.approx(recorded["embedding"], rel=1e-3)

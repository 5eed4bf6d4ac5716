import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch

from memscan.core.errors import InputError, MemscanError
from memscan.embedding.card import ModelCard
from memscan.embedding.deepssim import new_model, save_model
from memscan.embedding.encoder import Encoder, load_network
from memscan.embedding.head import normalize
from memscan.embedding.weights import find_weights
from memscan.similarity.thumbnails import thumbnail
from memscan.storage.location import Location
from memscan.training.loop import Trainer
from memscan.training.settings import TrainSettings

SMALL = {"input_size": 32, "dimensions": 32, "batch_size": 32, "epochs": 2, "learning_rate": 1e-3, "augment_share": 0.5}


@pytest.fixture
def trainer(tiny_backbone, pair_sets):
    return lambda **settings: Trainer(TrainSettings(**SMALL | settings), tiny_backbone, *pair_sets, torch.device("cpu"))


def ignore(*message):
    pass


def test_the_documented_config_has_the_papers_settings():
    page = (Path(__file__).parents[2] / "docs/training.md").read_text()
    settings = TrainSettings(**tomllib.loads(page.partition("```toml")[2].partition("```")[0]))
    assert settings.backbone.startswith("convnext_tiny")
    assert (settings.pooled_stages, settings.dimensions, settings.dropout, settings.loss) == (4, 256, 0.1, "mse")
    assert (settings.learning_rate, settings.rate_decay, settings.batch_size, settings.epochs) == (1e-3, 0.3, 64, 65)


def test_training_lowers_the_error_and_the_saved_model_gives_the_recorded_figures(trainer, pair_sets, tmp_path):
    run, validation = trainer(), pair_sets[1]
    record = run.run(Location.of(tmp_path / "checkpoint"), ignore)
    assert [epoch["epoch"] for epoch in record["epochs"]] == [1, 2]
    assert record["epochs"][-1]["mae"] < 0.7 * record["untrained"]["mae"]

    card = ModelCard(input_size=32, alpha=0.7, beta=0.9, network=run.network.shape.model_dump())
    save_model(run.network, card, Location.of(tmp_path))
    thumbnails = np.stack([thumbnail(plane.pixels, 32) for plane in validation.planes])
    vectors = normalize(Encoder(find_weights("", str(tmp_path)), 32).features(thumbnails))
    errors = [vectors[a] @ vectors[b] for a, b in validation.members] - validation.targets
    assert record["epochs"][-1]["mae"] == pytest.approx(np.abs(errors).mean(), abs=2e-3)
    assert record["epochs"][-1]["rmse"] == pytest.approx(np.sqrt(np.square(errors).mean()), abs=2e-3)


def test_a_resumed_run_equals_an_unbroken_one(trainer, tmp_path):
    def stop_after_an_epoch(kind, *values):
        if kind == "figures" and values[0].startswith("epoch 1"):
            raise KeyboardInterrupt

    unbroken, checkpoint, heard = trainer(warm_start=False), Location.of(tmp_path / "b"), []
    record = unbroken.run(Location.of(tmp_path / "a"), ignore)
    with pytest.raises(KeyboardInterrupt):
        trainer(warm_start=False).run(checkpoint, stop_after_an_epoch)
    resumed = trainer(warm_start=False)
    assert resumed.run(checkpoint, lambda *message: heard.append(message)) == record
    assert heard[0] == ("start", 3, 6)
    torch.testing.assert_close(resumed.network.state_dict(), unbroken.network.state_dict(), rtol=0, atol=0)

    checkpoint.write_bytes(b"damaged")
    with pytest.raises(InputError, match="is damaged"):
        resumed.run(checkpoint, ignore)


@pytest.mark.parametrize(
    ("settings", "moved"),
    [
        ({"frozen_stages": 4, "loss": "mae", "pooled_stages": 1}, [0, 0, 0, 0, 1]),
        ({"frozen_stages": 2, "loss": "huber"}, [0, 0, 1, 1, 1]),
        ({"frozen_stages": 0, "pretrained": False}, [1, 1, 1, 1, 1]),
    ],
)
def test_only_the_layers_that_are_not_frozen_move(trainer, tmp_path, settings, moved):
    run = trainer(**settings, epochs=1, warm_start=False, augment_share=0)

    def groups():
        return [torch.cat([parameter.flatten() for parameter in group]) for group in run.network.layer_groups()]

    before = groups()
    run.run(Location.of(tmp_path / "checkpoint"), ignore)
    assert [not torch.equal(old, new) for old, new in zip(before, groups(), strict=True)] == moved


def test_the_rate_falls_by_the_decay_for_each_earlier_stage(trainer):
    run = trainer(frozen_stages=0)
    rates = {parameter: group["lr"] for group in run.optimizer.param_groups for parameter in group["params"]}
    for name, parameter in run.network.named_parameters():
        stage = int(name.partition("stages_")[2][:1] or 0) if name.startswith("backbone") else 4
        assert rates[parameter] == pytest.approx(1e-3 * 0.3 ** (4 - stage)), name


def test_gem_pools_each_stage_with_its_own_exponent(tiny_backbone):
    network = new_model(tiny_backbone, pooled_stages=2, dimensions=8, dropout=0)
    network.exponents.data = torch.tensor([1.0, 2.0])
    first, second = (np.random.default_rng(n).uniform(0.1, 2, (3, 5, 4, 4)) for n in range(2))
    expected = np.hstack([first.mean((2, 3)), np.sqrt(np.square(second).mean((2, 3)))])
    assert network.gem([torch.tensor(first), torch.tensor(second)]).detach().numpy() == pytest.approx(
        expected, rel=1e-5
    )


def test_divergence_is_an_error_and_leaves_no_checkpoint(trainer, tmp_path):
    with pytest.raises(MemscanError, match="diverged"):
        trainer(learning_rate=1e30, warm_start=False).run(Location.of(tmp_path / "checkpoint"), ignore)
    assert not (tmp_path / "checkpoint").exists()


@pytest.mark.parametrize("change", [{"architecture": "local-dir:."}, {"checkpoint_path": "x.pt"}, {"dimensions": 9}])
def test_a_card_that_does_not_describe_the_weights_is_refused(tiny_backbone, tmp_path, change):
    network = new_model(tiny_backbone, pooled_stages=4, dimensions=8, dropout=0)
    card = ModelCard(input_size=32, alpha=0.7, beta=0.9, network=network.shape.model_dump() | change)
    save_model(network, card, Location.of(tmp_path))
    with pytest.raises(InputError, match="can't load the model"):
        load_network(find_weights("", str(tmp_path)), 32)

"""DeepSSIM++: a network whose embeddings' cosine predicts the SSIM that two images have after registration."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import timm
import torch
from pydantic import Field
from torch import Tensor, nn

from memscan.core.errors import InputError
from memscan.core.settings import StrictModel
from memscan.embedding.card import CARD_FILE, WEIGHTS_FILE, ModelCard
from memscan.embedding.head import fit_head
from memscan.embedding.weights import Weights
from memscan.storage.location import Location

STAGES = 4


class Shape(StrictModel):
    """A card's `network`. The architecture is a bare name, since timm would fetch or unpickle what a path points to."""

    architecture: str = Field(pattern=r"^\w+$")
    pooled_stages: int = Field(ge=1, le=STAGES)  # counted from the last
    dimensions: int = Field(ge=1, le=4096)
    dropout: float = Field(ge=0, lt=1)


class DeepSsim(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.backbone = _backbone(shape.architecture)
        self.exponents = nn.Parameter(torch.full((shape.pooled_stages,), 3.0))
        width, dimensions = sum(self.backbone.feature_info.channels()[-shape.pooled_stages :]), shape.dimensions
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        # The MLP adds to a linear path, which can be fitted in closed form before the first step.
        self.linear = nn.Linear(width, dimensions)
        self.mlp = nn.Sequential(
            nn.Linear(width, 2 * dimensions),
            nn.GELU(),
            nn.Dropout(shape.dropout),
            nn.Linear(2 * dimensions, dimensions, bias=False),
        )

    def stages(self, images: Tensor) -> list[Tensor]:
        return self.backbone(images)[-self.shape.pooled_stages :]

    def gem(self, stages: list[Tensor]) -> Tensor:
        """N×F: the generalized mean of each channel. In float32, since the powers overflow 16 bits."""
        powers = zip(stages, self.exponents.clamp(1, 8), strict=True)
        return torch.cat([(stage.float().clamp_min(1e-4) ** p).mean((2, 3)) ** (1 / p) for stage, p in powers], dim=1)

    def pool(self, stages: list[Tensor]) -> Tensor:
        """N×D embeddings, not yet of unit length."""
        with torch.autocast(stages[0].device.type, enabled=False):
            return self.head(self.gem(stages))

    def head(self, features: Tensor) -> Tensor:
        features = (features - self.centre) / self.spread
        return self.linear(features) + self.mlp(features)

    def forward(self, images: Tensor) -> Tensor:
        return self.pool(self.stages(images))

    @torch.no_grad()
    def fit_linear(self, views: np.ndarray, floor: float) -> None:
        """Start the head as the scan's quick one, fitted to N×V×F `gem` features, with strangers' cosine at `floor`."""
        head = fit_head(views, self.shape.dimensions - 1, shrinkage=0.08, flatten=0.5)
        length = np.sqrt(np.square((views - head.mean) @ head.projection).sum(axis=2).mean()) + 1e-6
        size = self.shape.dimensions**0.5  # about 1 in each dimension, which suits the learning rate
        weight = (head.projection * head.spread[:, None]).T * (size / length)
        self.centre.copy_(torch.from_numpy(head.mean))
        self.spread.copy_(torch.from_numpy(head.spread))
        for parameter in (*self.linear.parameters(), *self.mlp[-1].parameters()):
            parameter.zero_()
        self.linear.weight[: len(weight)] = torch.from_numpy(weight)
        self.linear.bias[-1] = size * (floor / (1 - floor)) ** 0.5

    def layer_groups(self) -> list[list[nn.Parameter]]:
        """The parameters of each stage, the stem being part of the first, and then those of the head."""
        named = list(self.backbone.named_parameters())
        names = [name.replace(".", "_") for name, _ in named]  # timm flattens some modules' names in this way
        prefixes = [f"{module}_".replace(".", "_") for module in self.backbone.feature_info.module_name()[:-1]]
        ends = [max((n + 1 for n, name in enumerate(names) if name.startswith(start)), default=0) for start in prefixes]
        bounds = np.maximum.accumulate([0, *ends, len(named)]).tolist()
        stages = [[parameter for _, parameter in named[bounds[n] : bounds[n + 1]]] for n in range(STAGES)]
        return [*stages, [self.exponents, *self.linear.parameters(), *self.mlp.parameters()]]


def new_model(backbone: Weights, pretrained: bool = True, **shape: Any) -> DeepSsim:
    """An untrained head on a backbone. `shape` holds the fields of Shape other than the architecture."""
    with tempfile.TemporaryDirectory() as scratch, _loading():
        source = _backbone(f"local-dir:{backbone.copy_to(Location.of(scratch)).folder}", pretrained)
        architecture = json.loads((backbone.folder / "config.json").read_bytes())["architecture"]
        network = DeepSsim(Shape(architecture=architecture, **shape))
        network.backbone.load_state_dict(source.state_dict())
    return network


def load_model(folder: Path) -> DeepSsim:
    network = DeepSsim(Shape(**ModelCard.model_validate_json((folder / CARD_FILE).read_bytes()).network))
    network.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS_FILE))
    return network.eval()


def save_model(network: DeepSsim, card: ModelCard, folder: Location) -> None:
    """The card goes last: a folder without one is no model."""
    (folder / WEIGHTS_FILE).write_bytes(tensor_bytes(network.state_dict()))
    (folder / CARD_FILE).write_bytes(card.model_dump_json(indent=2).encode())


def tensor_bytes(tensors: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})


@contextmanager
def _loading() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, LookupError, TypeError, AssertionError, safetensors.SafetensorError) as error:
        raise InputError(f"can't load the backbone: {(str(error).strip() or repr(error)).splitlines()[0]}") from error


def _backbone(name: str, pretrained: bool = False) -> Any:
    backbone: Any = timm.create_model(name, pretrained=pretrained, features_only=True, out_indices=STAGES)
    if backbone.pretrained_cfg.get("fixed_input_size"):
        raise ValueError("DeepSSIM++ needs a convolutional one with four stages, such as a ConvNeXt or a ResNet")
    return backbone

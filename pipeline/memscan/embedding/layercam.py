"""LayerCAM (Jiang et al., 2021) of a pair's cosine: what drives the score, which is not where the images agree."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from memscan.core.settings import Settings
from memscan.embedding.encoder import load_network, to_input
from memscan.embedding.weights import find_weights
from memscan.similarity.thumbnails import thumbnail

Pair = tuple[np.ndarray, np.ndarray]  # uint8, each H×W of any size

_PIXELS_PER_BATCH = 2**18  # the backward pass keeps every activation
_LEAST_CELLS = 7  # a side. A coarser stage can't place anything, and counts through the finer ones' gradients
_GRID = 24  # every pooling grid divides it


class LayerCam:
    """The cosine is the trained model's. Without one, it is that of the backbone's response to each image's detail."""

    def __init__(self, settings: Settings) -> None:
        weights = find_weights(settings.backbone, settings.model)
        self.trained = weights.card is not None
        self.size = weights.card.input_size if weights.card else settings.input_size
        self._network: Any = load_network(weights, self.size).requires_grad_(False)

    def cosine(self, a: np.ndarray, b: np.ndarray) -> float:
        images = self._input([a, b])
        first, second = self._embed(self._network.stages(images), images)
        return float(nn.functional.cosine_similarity(first, second, dim=0))

    def maps(self, pairs: Sequence[Pair]) -> list[Pair]:
        """For each pair, two float32 maps in [0, 1], each of its image's size."""
        step = max(1, _PIXELS_PER_BATCH // (2 * self.size**2))
        maps = []
        for start in range(0, len(pairs), step):
            images = [image for pair in pairs[start : start + step] for image in pair]
            for image, weight in zip(images, self._weights(self._input(images)).numpy(), strict=True):
                maps.append(cv2.resize(weight, image.shape[::-1]).clip(0, 1))
        return list(zip(maps[::2], maps[1::2], strict=True))

    def _input(self, images: list[np.ndarray]) -> Tensor:
        return to_input(torch.from_numpy(np.stack([thumbnail(image, self.size) for image in images])))

    def _embed(self, stages: list[Tensor], images: Tensor) -> Tensor:
        if self.trained:
            return self._network.pool(stages)
        # Raw features mostly tell the outline and brightness, which would put every cosine near 1.
        blurred = self._network.stages(_resized(_resized(images.detach(), 8), self.size))
        # Where a grid doesn't divide a stage its cells overlap, and the overlaps would show as stripes.
        return self._network.pool(
            [_resized(stage - plain, _GRID) for stage, plain in zip(stages, blurred, strict=True)]
        )

    @torch.enable_grad()
    def _weights(self, images: Tensor) -> Tensor:
        """2N×S×S, for images that alternate between a pair's first and second."""
        # Activations count from those of an empty background: unlike ReLU's, a ConvNeXt's are not zero there.
        rims = torch.cat([images[:, 0, [0, -1]], images[:, 0, :, [0, -1]].mT], dim=1).flatten(1)
        empty = self._network.stages(rims.median(dim=1).values[:, None, None, None].expand_as(images))
        stages = self._network.stages(images.requires_grad_())
        vectors = self._embed(stages, images)
        # The lengths are held fixed. Otherwise the cosine of two equal images, at its peak, would have no gradient.
        units = vectors / vectors.detach().norm(dim=1, keepdim=True).clamp_min(1e-12)
        gradients = torch.autograd.grad((units[::2] * units[1::2]).sum(), stages, materialize_grads=True)
        layers = [
            _to_unit(_resized((gradient * (stage.detach() - plain)).relu().sum(1, keepdim=True), self.size))
            for stage, plain, gradient in zip(stages, empty, gradients, strict=True)
            if stage is stages[0] or stage.shape[-1] >= _LEAST_CELLS
        ]
        return _to_unit(torch.stack(layers).mean(0))[:, 0]


def _resized(maps: Tensor, size: int) -> Tensor:
    return nn.functional.interpolate(maps, size, mode="bilinear", antialias=size < maps.shape[-1])


def _to_unit(maps: Tensor) -> Tensor:
    return maps / maps.amax(dim=(2, 3), keepdim=True).clamp_min(1e-20)

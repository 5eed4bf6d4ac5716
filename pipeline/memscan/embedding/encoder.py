"""The torch side of embedding: square thumbnails in, feature vectors out."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from memscan.core.errors import InputError, MemscanError
from memscan.embedding.weights import Weights
from memscan.storage.location import Location

_MAX_FEATURES = 2048  # the head's fit is cubic in this


class GridPooled(nn.Module):
    """A backbone's first two stages from stride 4 on, each averaged over a coarse grid.

    Later stages know what an image shows but forget where, and cost more than they add.
    """

    def __init__(self, folder: Path, input_size: int) -> None:
        super().__init__()
        name = f"local-dir:{folder}"
        whole: Any = timm.create_model(name, features_only=True)
        sized: dict[str, Any] = {"img_size": input_size} if whole.pretrained_cfg.get("fixed_input_size") else {}
        infos = [(index, info) for index, info in enumerate(whole.feature_info.info) if info["reduction"] >= 4][:2]
        indices = [index for index, _ in infos]
        self.backbone = timm.create_model(name, pretrained=True, features_only=True, out_indices=indices, **sized)
        widths = [info["num_chs"] for _, info in infos]
        fitting = (g for g in ((4, 3), (3, 2), (2, 2)) if np.dot(widths, np.square(g)) <= _MAX_FEATURES)
        self.grids = next(fitting, (2, 1))

    def stages(self, images: Tensor) -> list[Tensor]:
        return self.backbone(images)

    def pool(self, stages: list[Tensor]) -> Tensor:
        pooled = [
            nn.functional.adaptive_avg_pool2d(stage, grid) for stage, grid in zip(stages, self.grids, strict=True)
        ]
        return torch.cat([each.flatten(1) for each in pooled], dim=1)

    def forward(self, images: Tensor) -> Tensor:
        return self.pool(self.stages(images))


def to_input(thumbnails: Tensor) -> Tensor:
    """N×S×S of any type to the z-scored N×3×S×S that every network here takes."""
    images = thumbnails.float()[:, None]
    spread, mean = torch.std_mean(images, dim=(2, 3), keepdim=True)
    return ((images - mean) / (spread + 1e-6)).expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)


def half_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that this hardware runs faster than float32. Emulated bfloat16 is several times slower."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported() else None


def load_network(weights: Weights, input_size: int) -> nn.Module:
    """A module with `stages`, `pool` and `forward`, in evaluation mode."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = weights.copy_to(Location.of(scratch)).folder.path
        try:
            if weights.card:
                from memscan.embedding.deepssim import load_model

                return load_model(folder).eval()
            return GridPooled(folder, input_size).eval()
        except (RuntimeError, ValueError, KeyError, TypeError, SafetensorError) as error:
            raise InputError(f"can't load the model: {str(error).strip().splitlines()[0]}") from error


class Encoder:
    def __init__(self, weights: Weights, input_size: int, device: str = "cpu") -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError("a GPU was asked for, but torch can't use one: check the driver, or set device = 'cpu'")
        self.device = torch.device(device)
        self.network = load_network(weights, input_size).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.half = half_precision(self.device)
        # On a CPU, a batch whose activations stay in the cache is the fastest.
        self.batch = 1024 if device == "cuda" else max(1, 2**17 // input_size**2)

    @torch.inference_mode()
    def features(self, thumbnails: np.ndarray) -> np.ndarray:
        """Uint8 N×S×S to float32 N×F."""
        with torch.autocast(self.device.type, self.half, enabled=self.half is not None):
            batches = torch.tensor(thumbnails, device=self.device).split(self.batch)
            features = torch.cat([self.network(to_input(batch)).float() for batch in batches]).cpu().numpy()
        if not np.isfinite(features).all():
            raise MemscanError("the model gave a non-finite embedding: its weights may be damaged")
        return features

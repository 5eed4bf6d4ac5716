"""Train the network in one process, or in each of several that torch.distributed has joined."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from memscan.core.errors import InputError, MemscanError
from memscan.embedding.deepssim import STAGES, new_model
from memscan.embedding.encoder import half_precision, to_input
from memscan.embedding.head import normalize
from memscan.embedding.weights import Weights
from memscan.similarity import perturb
from memscan.similarity.planes import Plane, as_plane
from memscan.similarity.thumbnails import thumbnail
from memscan.storage.location import Location
from memscan.stores.ahead import map_ahead
from memscan.training.checkpoint import load_checkpoint, save_checkpoint
from memscan.training.families import FLIPS
from memscan.training.pairs import Pairs
from memscan.training.settings import TrainSettings

Figures = dict[str, float]

_HUBER_DELTA = 0.05  # in SSIM
_LOSSES: dict[str, Callable[..., Tensor]] = {
    "mse": nn.functional.mse_loss,
    "mae": nn.functional.l1_loss,
    "huber": partial(nn.functional.huber_loss, delta=_HUBER_DELTA),
}
_WARMUP_SHARE = 0.05  # of the steps; after it the rate falls along a half cosine
_WARM_PAIRS, _WARM_PAIRS_PER_STEP, _WARM_BATCH, _WARM_RATE = 8000, 8, 64, 1e-3  # of the warm start
_STRANGER_QUANTILE, _STRANGER_RANGE = 0.1, (0.01, 0.9)  # of the targets: the cosine at which strangers start
_PIXELS_PER_PASS = {"cpu": 2**18, "cuda": 2**23}


class Trainer:
    """Every random draw follows from the seed and the step, so a resumed run equals an unbroken one."""

    def __init__(
        self, settings: TrainSettings, backbone: Weights, training: Pairs, validation: Pairs, device: torch.device
    ) -> None:
        self.settings, self.training, self.validation, self.device = settings, training, validation, device
        self.rank, self.workers = (0, 1)
        if distributed.is_initialized():
            self.rank, self.workers = distributed.get_rank(), distributed.get_world_size()
        if self.workers > min(settings.batch_size, len(training)):
            raise InputError(f"{self.workers} workers need a batch_size of at least {self.workers}, and as many pairs")
        torch.manual_seed(settings.seed)
        shape = settings.model_dump(include={"pooled_stages", "dimensions", "dropout"})
        self.network = new_model(backbone, settings.pretrained, **shape)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = torch.optim.AdamW(self._parameter_groups(), fused=True)
        self.half = half_precision(device)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.half == torch.float16)
        self.steps = max(1, len(training) // settings.batch_size)  # in an epoch
        self.record: dict[str, Any] = {"epochs": []}

    def run(self, checkpoint: Location, notify: Callable[..., None]) -> dict[str, Any]:
        """Train to the end and return the figures. `notify` gets the start, each step and each validation."""
        if checkpoint.exists():
            notes = load_checkpoint(checkpoint, self.network, self.optimizer)
            self.record = notes["record"]
            if notes["scaler"]:
                self.scaler.load_state_dict(notes["scaler"])
        else:
            self.record["untrained"] = self.validate()
            notify("figures", "untrained", self.record["untrained"])
            if self.settings.warm_start:
                self._warm_start()
                self.record["warm_start"] = self.validate()
                notify("figures", "warm start", self.record["warm_start"])
        model = nn.parallel.DistributedDataParallel(self.network) if self.workers > 1 else self.network
        done, epochs = len(self.record["epochs"]), self.settings.epochs
        notify("start", done * self.steps, epochs * self.steps)
        for epoch in range(done, epochs):
            loss = self._epoch(model, epoch, partial(notify, "step"))
            figures = {"epoch": epoch + 1, "loss": round(loss, 6)} | self.validate()
            if not np.isfinite(list(figures.values())).all():
                raise MemscanError(f"training diverged in epoch {epoch + 1}: lower the learning_rate")
            self.record["epochs"].append(figures)
            if self.rank == 0:
                notes = {"record": self.record, "scaler": self.scaler.state_dict()}
                save_checkpoint(checkpoint, self.network, self.optimizer, notes)
            notify("figures", f"epoch {epoch + 1} of {epochs}", figures)
        return self.record

    def validate(self) -> Figures:
        """On the pairs as they were made, and again with the second image of each flipped, moved and relit."""
        pairs = self.validation
        mine = np.array_split(np.arange(len(pairs)), self.workers)[self.rank]
        errors = np.zeros((2, 0))
        if len(mine):
            used, members = np.unique(pairs.members[mine], return_inverse=True)
            vectors = self.embed([pairs.planes[n].pixels for n in used])
            first, second = vectors[members[:, 0]], vectors[members[:, 1]]
            used, seconds = np.unique(pairs.members[mine, 1], return_inverse=True)
            perturbed = self.embed(list(map_ahead(partial(self._perturbed, pairs), used.tolist())))[seconds]
            errors = (first * [second, perturbed]).sum(axis=2) - pairs.targets[mine]
        absolute, squared = self._total(np.array([np.abs(errors), errors**2]).sum(axis=2)) / len(pairs)
        names, values = ("mae", "mae_perturbed", "rmse", "rmse_perturbed"), (*absolute, *np.sqrt(squared))
        return {name: round(float(value), 5) for name, value in zip(names, values, strict=True)}

    def embed(self, images: Sequence[np.ndarray]) -> np.ndarray:
        return normalize(self._infer(self.network, images))

    def _epoch(self, model: nn.Module, epoch: int, stepped: Callable[[], None]) -> float:
        self.network.train()
        self.network.backbone.train(not self.settings.pretrained)  # a batch of a few families would skew BatchNorm
        total = torch.zeros((), device=self.device)
        for step, (thumbnails, members, targets, weight) in enumerate(self._batches(epoch), epoch * self.steps):
            self._set_rates(step)
            torch.manual_seed(perturb.stream(self.settings.seed, "dropout", step, self.rank).integers(2**63))
            with self._autocast():
                vectors = model(to_input(torch.from_numpy(thumbnails).to(self.device)))
            units = nn.functional.normalize(vectors)
            cosines = (units @ units.T)[members[:, 0], members[:, 1]]
            loss = weight * _LOSSES[self.settings.loss](cosines, torch.from_numpy(targets).to(self.device))
            self.optimizer.zero_grad()
            self.scaler.scale(loss).backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            total += loss.detach()
            stepped()
        return float(self._total(total.cpu().numpy())) / (self.steps * self.workers)

    def _batches(self, epoch: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, float]]:
        """This worker's part of each step: images, pairs of them, targets, and its weight in the workers' mean."""
        pairs, size = self.training, self.settings.batch_size
        places = perturb.stream(self.settings.seed, "order", epoch).permutation(pairs.families[-1] + 1)
        order = np.argsort(places[pairs.families], kind="stable")

        def batch(step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
            whole = order[step * size : (step + 1) * size]
            mine = np.array_split(whole, self.workers)[self.rank]
            used, members = np.unique(pairs.members[mine], return_inverse=True)
            views = [self._view(pairs.planes[n], epoch, step, n) for n in used.tolist()]
            return self._thumbnails(views), members, pairs.targets[mine], len(mine) * self.workers / len(whole)

        return map_ahead(batch, range(self.steps))

    def _view(self, plane: Plane, *keys: int) -> np.ndarray:
        rng = perturb.stream(self.settings.seed, "view", *keys)
        return _restyled(rng, plane) if rng.random() < self.settings.augment_share else plane.pixels

    def _perturbed(self, pairs: Pairs, number: int) -> np.ndarray:
        return _restyled(perturb.stream(self.settings.seed, "fixed view", number), pairs.planes[number])

    def _warm_start(self) -> None:
        """Fit the head to the pretrained features first. A step then takes milliseconds, since nothing is embedded."""
        pairs, settings, network = self.training, self.settings, self.network
        used, members = np.unique(pairs.members[:_WARM_PAIRS], return_inverse=True)
        plain = self._infer(self._gem, [pairs.planes[n].pixels for n in used])
        changed = self._infer(self._gem, list(map_ahead(partial(self._perturbed, pairs), used.tolist())))
        views = np.stack([plain, changed], axis=1)
        network.fit_linear(views, floor=float(np.quantile(pairs.targets, _STRANGER_QUANTILE).clip(*_STRANGER_RANGE)))

        features, targets = (torch.from_numpy(array).to(self.device) for array in (views, pairs.targets))
        optimizer = torch.optim.AdamW([*network.linear.parameters(), *network.mlp.parameters()], fused=True)
        rng, steps = perturb.stream(settings.seed, "warm start"), len(members) // _WARM_PAIRS_PER_STEP + 1
        network.train()
        for step in range(steps):
            optimizer.param_groups[0]["lr"] = _WARM_RATE * _rate_share(step, steps)
            chosen = rng.integers(len(members), size=_WARM_BATCH)
            view = (rng.random((_WARM_BATCH, 2)) < settings.augment_share).astype(int)
            first, second = network.head(features[members[chosen], view]).unbind(1)
            cosines = nn.functional.cosine_similarity(first, second)
            optimizer.zero_grad()
            _LOSSES[settings.loss](cosines, targets[chosen]).backward()
            optimizer.step()

    def _gem(self, images: Tensor) -> Tensor:
        return self.network.gem(self.network.stages(images))

    def _parameter_groups(self) -> list[dict[str, Any]]:
        groups = []
        for number, parameters in enumerate(self.network.layer_groups()):
            if number < self.settings.frozen_stages:
                for parameter in parameters:
                    parameter.requires_grad_(False)
                continue
            peak = self.settings.learning_rate * self.settings.rate_decay ** (STAGES - number)
            # Biases, scales and GeM's exponents are not pulled towards zero.
            for matrices, decay in ((True, self.settings.weight_decay), (False, 0.0)):
                chosen = [parameter for parameter in parameters if (parameter.ndim > 1) == matrices]
                groups.append({"params": chosen, "peak": peak, "lr": peak, "weight_decay": decay})
        return groups

    def _set_rates(self, step: int) -> None:
        share = _rate_share(step, self.steps * self.settings.epochs)
        for group in self.optimizer.param_groups:
            group["lr"] = share * group["peak"]

    @torch.no_grad()
    def _infer(self, function: Callable[[Tensor], Tensor], images: Sequence[np.ndarray]) -> np.ndarray:
        self.network.eval()
        step = max(1, _PIXELS_PER_PASS[self.device.type] // self.settings.input_size**2)
        results = []
        for start in range(0, len(images), step):
            batch = torch.from_numpy(self._thumbnails(images[start : start + step])).to(self.device)
            with self._autocast():
                results.append(function(to_input(batch)))
        return torch.cat(results).cpu().numpy()

    def _thumbnails(self, images: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([thumbnail(pixels, self.settings.input_size) for pixels in images])

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.half, enabled=self.half is not None)

    def _total(self, values: np.ndarray) -> np.ndarray:
        """The sum over the workers."""
        if self.workers == 1:
            return values
        tensor = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(tensor)
        return tensor.cpu().numpy()


def _rate_share(step: int, steps: int) -> float:
    return min(1, (step + 1) / (_WARMUP_SHARE * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


def _restyled(rng: np.random.Generator, plane: Plane) -> np.ndarray:
    return as_plane(perturb.restyle(rng, perturb.flip(plane.at_source_size(), int(rng.integers(len(FLIPS)))))).pixels

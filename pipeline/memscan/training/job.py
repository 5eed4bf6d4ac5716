"""What one training worker does, from the work files to the finished model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from memscan.embedding.card import ModelCard
from memscan.embedding.weights import Weights
from memscan.storage.location import Location
from memscan.training.calibration import CalibrationSet
from memscan.training.pairs import gather_pairs
from memscan.training.settings import TrainSettings


@dataclass(frozen=True)
class Job:
    settings: TrainSettings
    backbone: Weights
    training: list[Location]  # from `measure_families`
    validation: list[Location]
    calibration: Location
    checkpoint: Location
    out: Location
    notes: dict[str, Any]  # for the card

    def run(self, device_name: str, notify: Callable[..., None]) -> None:
        # The driver, which only describes the job, never loads these.
        import torch

        from memscan.embedding.deepssim import save_model
        from memscan.training.loop import Trainer

        settings = self.settings
        training = gather_pairs(map(Location.read_bytes, self.training), settings.pairs, settings.seed)
        validation = gather_pairs(map(Location.read_bytes, self.validation), settings.validation_pairs, settings.seed)
        trainer = Trainer(settings, self.backbone, training, validation, torch.device(device_name))
        record = trainer.run(self.checkpoint, notify)
        if trainer.rank:
            return
        alpha, beta, thresholds = CalibrationSet.from_bytes(self.calibration.read_bytes()).thresholds(trainer.embed)
        record |= {"training_pairs": training.counts(), "validation_pairs": validation.counts()}
        card = ModelCard(
            input_size=settings.input_size,
            alpha=alpha,
            beta=beta,
            network=trainer.network.shape.model_dump(),
            training=self.notes | record | {"thresholds": thresholds, "workers": trainer.workers},
        )
        save_model(trainer.network, card, self.out)

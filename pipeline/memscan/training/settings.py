"""Every setting of `memscan train`. docs/training.md explains them, and gives the paper's as a config."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from memscan.core.settings import Settings, SliceAxis, StrictModel, load_settings

_SHARED_WITH_SCAN = {"subject_pattern", "slice_axis", "max_pixels", "device", "gpus"}
_RUNNING = {"device", "gpus", "cpu_workers", "threads"}


class TrainSettings(StrictModel):
    # Reading
    subject_pattern: str | None = None
    slice_axis: SliceAxis = "axial"
    max_pixels: int = Settings().max_pixels
    max_images: int = Field(8000, ge=8, le=50_000)  # of each store; 31 kB each

    # Pairs
    pairs: int = Field(12_000, ge=16, le=200_000)  # for training; about 30 kB each, in every worker
    validation_share: float = Field(0.15, gt=0, le=0.5)  # of the subjects

    # Network
    backbone: str = "convnext_atto.d2_in1k"
    pretrained: bool = True
    input_size: int = Field(96, ge=32, le=1024)
    pooled_stages: int = Field(4, ge=1, le=4)
    dimensions: int = Field(256, ge=2, le=4096)
    dropout: float = Field(0.1, ge=0, lt=1)

    # Optimizing
    epochs: int = Field(2, ge=1, le=10_000)
    batch_size: int = Field(64, ge=1, le=4096)  # pairs in a step, over all workers
    learning_rate: float = Field(3e-4, gt=0)
    rate_decay: float = Field(0.3, gt=0, le=1)
    weight_decay: float = Field(0.01, ge=0)
    frozen_stages: int = Field(1, ge=0, le=4)
    loss: Literal["mse", "mae", "huber"] = "mse"
    augment_share: float = Field(0.1, ge=0, le=1)  # of the views; the rest stay in place, as most of a release does
    warm_start: bool = True
    seed: int = Field(0, ge=0, lt=2**63)

    # Running
    device: Literal["auto", "cpu", "cuda"] = "auto"
    gpus: int | None = None
    cpu_workers: int = Field(1, ge=1)
    threads: int | None = Field(None, ge=1)  # of each worker

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        load_settings(Settings, **self.model_dump(include=_SHARED_WITH_SCAN))  # the scan's checks apply
        if not self.pretrained and self.frozen_stages:
            raise ValueError("pretrained = false needs frozen_stages = 0, or random layers would stay random")
        return self

    @property
    def validation_pairs(self) -> int:
        return max(8, round(self.pairs * self.validation_share))

    @property
    def scan(self) -> Settings:
        """Those that a scan has too."""
        return Settings(**self.model_dump(include=_SHARED_WITH_SCAN))

    @property
    def recipe(self) -> dict[str, Any]:
        """Those that shape the model. A run may resume under other values of the rest."""
        return self.model_dump(exclude=_RUNNING | {"backbone"})  # which counts by its weights

    def for_card(self) -> dict[str, Any]:
        """Without what may hold a path or part of an id."""
        return self.model_dump(
            exclude=_RUNNING | {"subject_pattern"} | ({"backbone"} if "/" in self.backbone else set())
        )

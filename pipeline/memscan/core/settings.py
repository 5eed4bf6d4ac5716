"""Every setting of a scan, with its default. docs/settings.md explains them."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from memscan.core.errors import InputError

SliceAxis = Literal["all", "axial", "coronal", "sagittal"]


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class FixedThresholds(StrictModel):
    """Each one that is set replaces the calibrated value."""

    agreement: float | None = Field(None, gt=0, lt=1)
    deviation: float | None = Field(None, ge=0)
    region_evidence: float | None = Field(None, gt=0)


class Settings(StrictModel):
    # Naming, for those who read the report and sign the release
    release_name: str | None = Field(None, max_length=200)
    generator_name: str | None = Field(None, max_length=200)

    # Reading
    subject_pattern: str | None = None
    slice_axis: SliceAxis = "all"
    max_pixels: int = Field(2**30, gt=0)  # in one file, over all its slices and frames
    smallest_crop: int | None = Field(None, ge=24)  # pixels a side. By default, the size of the release's images
    max_tiles: int = Field(100_000, ge=0)

    # Embedding
    backbone: str = "convnext_atto.d2_in1k"
    input_size: int = Field(64, ge=32, le=1024)
    model: str | None = None

    # Judging
    partial: bool = True
    verify: bool = True
    false_flag_rate: float = Field(0.001, gt=0, le=0.1)
    thresholds: FixedThresholds = FixedThresholds()
    max_matches: int = Field(100, ge=1, le=500)
    canaries: int = Field(100, ge=20, le=10_000)
    seed: int = Field(0, ge=0)

    # Running
    device: Literal["auto", "cpu", "cuda"] = "auto"
    work: str | None = None
    gpus: int | None = Field(None, ge=1)
    wait_minutes: float = Field(30, gt=0, le=10_000)  # for nodes that an autoscaler is to add
    shards: int | None = Field(None, ge=1, le=4096)
    batch_size: int = Field(64, ge=1, le=4096)

    @field_validator("subject_pattern")
    @classmethod
    def _pattern_has_a_group(cls, pattern: str | None) -> str | None:
        try:
            if pattern is not None and not re.compile(pattern).groups:
                raise ValueError("it needs a group in parentheses, such as '^([^_]+)_'")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return pattern

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.gpus and self.device == "cpu":
            raise ValueError("gpus can't be set with device = 'cpu'")
        return self

    @property
    def read_options(self) -> dict[str, Any]:
        return self.model_dump(include={"subject_pattern", "slice_axis", "max_pixels"})

    def release_options(self, sizes: Sequence[Sequence[int]] = ()) -> dict[str, Any]:
        """How the synthetic store is read. `sizes` are the heights and widths that the reference has."""
        return self.read_options | {"subject_pattern": None, "all_axes": True, "sizes": sizes}


Model = TypeVar("Model", bound=BaseModel)


def load_settings(kind: type[Model], config: str | Path | None = None, **overrides: Any) -> Model:
    """Read a TOML file, and lay over it the overrides that are not None."""
    try:
        values = tomllib.loads(Path(config).read_text(encoding="utf-8-sig")) if config else {}
    except (OSError, ValueError) as error:
        raise InputError(f"can't read the settings in {config}: {error}") from error
    try:
        return kind.model_validate(values | {name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            raise InputError(f"unknown setting '{name}'") from error
        cause = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"setting '{name}': {cause}" if name else f"settings: {cause}") from error

"""Find the files of a pretrained backbone or a trained model. It imports no torch, so a wrong name fails early."""

import hashlib
import json
import logging
from dataclasses import dataclass
from pathlib import Path

from memscan.core.errors import InputError
from memscan.embedding.card import CARD_FILE, MODEL_FORMAT_VERSION, WEIGHTS_FILE, ModelCard
from memscan.storage.location import Location

BACKBONE_FILES = ("config.json", WEIGHTS_FILE)
MODEL_FILES = (CARD_FILE, WEIGHTS_FILE)


@dataclass(frozen=True)
class Weights:
    """A folder in timm's layout, or in that of `memscan train`, which has a card."""

    folder: Location
    card: ModelCard | None = None

    @property
    def files(self) -> tuple[str, ...]:
        return MODEL_FILES if self.card else BACKBONE_FILES

    def hash(self) -> str:
        return hashlib.sha256(b"".join((self.folder / name).read_bytes() for name in self.files)).hexdigest()

    def copy_to(self, folder: Location) -> "Weights":
        for name in self.files:
            (folder / name).write_bytes((self.folder / name).read_bytes())
        return Weights(folder, self.card)


def find_weights(backbone: str, model: str | None = None) -> Weights:
    if model:
        return _complete(Weights(Location.of(model), _read_card(Location.of(model))))
    if Path(backbone).is_dir() or backbone.startswith(("/", ".", "~", "s3://")):
        return _complete(Weights(Location.of(backbone)))
    return Weights(Location.of(_download(backbone)))


def _complete(weights: Weights) -> Weights:
    for name in weights.files:
        if not (weights.folder / name).exists():
            raise InputError(f"{weights.folder} is not a model folder: it has no {name}")
    return weights


def _read_card(folder: Location) -> ModelCard:
    try:
        values = json.loads((folder / CARD_FILE).read_bytes())
        if values["format_version"] > MODEL_FORMAT_VERSION:
            raise InputError(f"the model in {folder} was written by a newer memscan: upgrade to use it")
        return ModelCard.model_validate(values)
    except FileNotFoundError as error:
        raise InputError(f"{folder} is not a trained model: it has no {CARD_FILE}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{CARD_FILE} in {folder} is damaged") from error


def _download(name: str) -> Path:
    """The folder in the Hugging Face cache. The network is touched only if the files aren't there yet."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        repository = _repository(name)
        cached = [try_to_load_from_cache(repository, file) for file in BACKBONE_FILES]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        paths = [hf_hub_download(repository, file) for file in BACKBONE_FILES]
    except Exception as error:  # the hub's client has no common base class for its errors
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise InputError(f"can't download the backbone '{name}': {cause}") from error
    return Path(paths[0]).parent


def _repository(name: str) -> str:
    if "/" in name:
        return name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if "." not in name:  # only timm knows an architecture's default weights
        from timm.models import get_pretrained_cfg

        name = f"{name}.{get_pretrained_cfg(name, allow_unregistered=False).tag}"  # type: ignore[union-attr]
    return f"timm/{name}"

"""model.json: what a scan needs to know about a trained model. It imports no torch."""

from typing import Any

from pydantic import BaseModel

CARD_FILE = "model.json"
WEIGHTS_FILE = "model.safetensors"
MODEL_FORMAT_VERSION = 1


class ModelCard(BaseModel):
    format_version: int = MODEL_FORMAT_VERSION
    input_size: int  # each plane is resized whole to this square, then z-scored
    alpha: float  # a cosine from here up is a near duplicate
    beta: float  # and above this an exact one
    network: dict[str, Any]  # the arguments that build the network again
    training: dict[str, Any] = {}  # settings and validation figures, for the record

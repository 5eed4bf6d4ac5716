"""The state of a run after an epoch, in one safetensors file that is replaced whole."""

import json
from collections import defaultdict
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from memscan.core.errors import InputError
from memscan.embedding.deepssim import tensor_bytes
from memscan.storage.location import Location

FORMAT_VERSION = 1


def save_checkpoint(
    file: Location, network: nn.Module, optimizer: torch.optim.Optimizer, notes: dict[str, Any]
) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION} | notes).encode()
    tensors = {"notes": torch.frombuffer(bytearray(text), dtype=torch.uint8)}
    tensors |= {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for number, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": tensor for name, tensor in state.items()}
    file.write_bytes(tensor_bytes(tensors))


def load_checkpoint(file: Location, network: nn.Module, optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    """Restore both in place, and return the notes."""
    try:
        tensors = safetensors.torch.load(file.read_bytes())
    except safetensors.SafetensorError as error:
        raise InputError(f"the checkpoint {file} is damaged: remove it to train from the start") from error
    notes = json.loads(tensors.pop("notes").numpy().tobytes())
    if notes.pop("format_version") != FORMAT_VERSION:
        raise InputError(f"the checkpoint {file} is from another version of memscan: remove it to train from the start")
    owners: defaultdict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        owner, _, name = key.partition("/")
        owners[owner][name] = tensor
    network.load_state_dict(owners.pop("network"))
    # A fused step needs each moment laid out in memory as its parameter is, and the file holds them row by row.
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    states = {
        int(number): {
            name: torch.empty_like(parameters[int(number)]).copy_(tensor) if tensor.ndim else tensor.clone()
            for name, tensor in state.items()
        }
        for number, state in owners.items()
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
    return notes

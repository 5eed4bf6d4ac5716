"""Named tensors in a `.safetensors` file. The library refuses any byte that belongs to none of them."""

import json

import safetensors.torch

from memscan.stores.decoders.arrays import Keep, decode_arrays
from memscan.stores.decoders.pixels import Decoded, Extra, check_size
from memscan.stores.decoders.pytorch import to_numpy
from memscan.stores.items import ReadOptions


def decode(kind: str, data: bytes, options: ReadOptions) -> Decoded:
    tensors = safetensors.torch.load(data)
    check_size([1 + sum(tensor.numel() for tensor in tensors.values())], options)
    decoded = decode_arrays(kind, ((name, to_numpy(tensors[name])) for name in sorted(tensors)), options)
    decoded.extras.append(Extra("safetensors header", _header(data)))
    return decoded


def without_rows(data: bytes, keep: Keep, options: ReadOptions) -> bytes:
    tensors = safetensors.torch.load(data)
    for name, tensor in tensors.items():
        if tensor.ndim and (rows := keep(len(tensor))) is not None:
            tensors[name] = tensor[rows]
    return safetensors.torch.save(tensors, json.loads(_header(data)).get("__metadata__"))


def _header(data: bytes) -> bytes:
    return data[8 : 8 + int.from_bytes(data[:8], "little")]

"""Files of `torch.save`. The weights-only loader builds tensors, numbers, text and containers, and runs no code."""

import io
import pickle
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from memscan.stores.decoders.arrays import Keep, decode_arrays
from memscan.stores.decoders.pixels import Decoded, Expected, Extra, Picture, RefusedError, check_size, outside
from memscan.stores.items import SLACK, ReadOptions

_ZIP_HEADER = 30  # bytes before a member's name


def decode(kind: str, data: bytes, options: ReadOptions) -> Decoded:
    leaves = list(_leaves(_load(data, options), ""))
    tensors = [tensor for _, value in leaves if isinstance(value, list) for tensor in value if torch.is_tensor(tensor)]
    check_size([1 + sum(tensor.numel() for tensor in tensors)], options)
    decoded = decode_arrays(kind, ((name or None, _array(value)) for name, value in leaves), options)
    decoded.extras.append(Extra("PyTorch keys", "\n".join(name for name, _ in leaves).encode()))
    decoded.extras.append(Extra("PyTorch data outside its tensors", _unloaded(data, len(tensors)), Expected.RECORDS))
    if unused := _unused_storage(tensors):
        problem = f"{unused:,} bytes of a larger tensor that a saved one is a view of: save a clone()"
        decoded.parts.append(Picture(None, "tensor storage", problem))
    return decoded


def without_rows(data: bytes, keep: Keep, options: ReadOptions) -> bytes:
    def filtered(value: Any) -> Any:
        if isinstance(value, dict):
            return type(value)((key, filtered(inner)) for key, inner in value.items())
        if torch.is_tensor(value):
            rows = keep(len(value)) if value.ndim else None
            return value.clone() if rows is None else value[rows]  # a view would take its whole storage along
        if isinstance(value, list | tuple):
            rows = keep(len(value)) if _is_column(value) else None
            if rows is not None:
                return type(value)(value[row].clone() if torch.is_tensor(value[row]) else value[row] for row in rows)
            return type(value)(map(filtered, value))
        return value

    stream = io.BytesIO()
    torch.save(filtered(_load(data, options)), stream)
    return stream.getvalue()


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    lacking = tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float32, torch.float64)
    return (tensor.float() if lacking else tensor).numpy(force=True)


def _load(data: bytes, options: ReadOptions) -> Any:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > options.max_bytes:
            raise RefusedError(f"it unpacks to more than the limit of {options.max_bytes:,} bytes")
        if any(member.filename.endswith("/constants.pkl") for member in archive.infolist()):
            raise RefusedError("a TorchScript program, which isn't opened")
    try:
        return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise RefusedError("a PyTorch file with other objects than tensors, which aren't unpickled") from None


def _is_column(values: list | tuple) -> bool:
    """Whether a list is one array: of numbers, of text, or of tensors of one shape. A pair is rather (x, y)."""
    if len(values) <= 2 and any(map(torch.is_tensor, values)):
        return False
    kinds = {(value.shape, value.dtype) if torch.is_tensor(value) else type(value) for value in values}
    return kinds <= {int, float, bool} or kinds == {str} or (len(kinds) == 1 and torch.is_tensor(values[0]))


def _leaves(value: Any, name: str) -> Iterator[tuple[str, list]]:
    """Each array's name, and its rows. A lone value is a list of one."""
    if isinstance(value, list | tuple) and value and _is_column(value):
        yield name, list(value)
    elif isinstance(value, dict | list | tuple | set):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, f"{name}/{key}".removeprefix("/"))
    else:
        yield name, [value]


def _array(values: list) -> np.ndarray:
    first = values[0]
    if torch.is_tensor(first):
        return to_numpy(first) if len(values) == 1 else np.stack(list(map(to_numpy, values)))
    if isinstance(first, int | float):
        return np.array(values).squeeze()
    return np.array([bytes(first) if isinstance(first, bytearray) else value for value in values], object).squeeze()


def _unused_storage(tensors: list[torch.Tensor]) -> int:
    """`torch.save(data[:4])` writes all of `data`."""
    views = defaultdict(list)
    for tensor in tensors:
        views[tensor.untyped_storage().data_ptr()].append(tensor)
    unused = 0
    for shared in views.values():
        size, first = shared[0].untyped_storage().nbytes(), shared[0]
        if not (first.is_contiguous() and first.nbytes == size):
            used = torch.zeros(size // first.element_size(), dtype=torch.uint8)
            for view in shared:
                kept = [(side, step) for side, step in zip(view.shape, view.stride(), strict=True) if step]
                used.as_strided([side for side, _ in kept], [step for _, step in kept], view.storage_offset()).fill_(1)
            unused += int((used == 0).sum()) * first.element_size()
    return unused if unused > SLACK else 0


def _unloaded(data: bytes, tensors: int) -> bytes:
    """The file without its pickle and as many storages as there are tensors."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        storages = [member for member in members if member.filename.split("/")[1:2] == ["data"]][:tensors]
        spans = []
        for member in [members[0], *storages]:
            names = np.frombuffer(data, "<u2", 2, member.header_offset + _ZIP_HEADER - 4)
            spans.append((member.header_offset, _ZIP_HEADER + int(names.sum()) + member.compress_size))
        return outside(data, spans)

"""The datasets of an HDF5 file. Links and storage that lead to other files are never followed."""

import io
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from memscan.stores.decoders.arrays import Keep, decode_arrays
from memscan.stores.decoders.pixels import Decoded, Expected, Extra, RefusedError, check_size, outside
from memscan.stores.items import ReadOptions


def decode(kind: str, data: bytes, options: ReadOptions) -> Decoded:
    with h5py.File(io.BytesIO(data), "r") as file:
        datasets = [node for node in _nodes(file) if isinstance(node, h5py.Dataset) and node.shape is not None]
        check_size([1 + sum(dataset.size * max(1, dataset.dtype.itemsize // 8) for dataset in datasets)], options)
        decoded = decode_arrays(kind, _arrays(datasets), options)
        # The rest holds the names, the attributes, and whatever was deleted: HDF5 doesn't clear the space.
        spans = [span for dataset in datasets for span in _storage(dataset)]
        decoded.extras.append(Extra("HDF5 data outside its datasets", outside(data, spans), Expected.RECORDS))
        return decoded


def without_rows(data: bytes, keep: Keep, options: ReadOptions) -> bytes:
    def filtered(values: Any) -> Any:
        rows = keep(len(values)) if np.ndim(values) else None
        return values if rows is None else values[rows]

    def copy_link(name: str, link: Any) -> None:
        if isinstance(link, h5py.SoftLink):
            copy[name] = h5py.SoftLink(link.path)

    stream = io.BytesIO()
    with h5py.File(io.BytesIO(data), "r") as file, h5py.File(stream, "w") as copy:
        for node in _nodes(file):
            if isinstance(node, h5py.Dataset):
                packing = {"compression": node.compression, "compression_opts": node.compression_opts}
                new = copy.create_dataset(node.name, data=filtered(node[()]), dtype=node.dtype, **packing)
            else:
                new = copy.require_group(node.name)
            for key, value in node.attrs.items():
                new.attrs[key] = value
        file.visititems_links(copy_link)
    return stream.getvalue()


def _nodes(file: h5py.File) -> list[Any]:
    nodes = [file]
    file.visititems(lambda _, node: nodes.append(node))
    external = file.visititems_links(lambda _, link: isinstance(link, h5py.ExternalLink) or None)
    if external or any(isinstance(node, h5py.Dataset) and (node.external or node.is_virtual) for node in nodes):
        raise RefusedError("an hdf5 file that points to data in other files")
    return nodes


def _arrays(datasets: list[h5py.Dataset]) -> Iterator[tuple[str, np.ndarray]]:
    for dataset in datasets:
        name, values = dataset.name.removeprefix("/"), np.asarray(dataset[()])
        if values.dtype.names:
            yield from ((f"{name}/{field}", values[field]) for field in values.dtype.names)
        elif values.dtype.kind == "O" and not h5py.check_string_dtype(dataset.dtype):
            yield from ((f"{name}/{row}", np.asarray(value)) for row, value in enumerate(values.flat))
        else:
            yield name, values


def _storage(dataset: h5py.Dataset) -> list[tuple[int, int]]:
    if dataset.chunks is None:
        offset = dataset.id.get_offset()
        return [] if offset is None else [(offset, dataset.id.get_storage_size())]
    spans: list[tuple[int, int]] = []
    dataset.id.chunk_iter(lambda chunk: spans.append((chunk.byte_offset, chunk.size)))
    return spans

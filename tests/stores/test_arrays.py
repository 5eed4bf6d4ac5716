"""Batches in any packing, and numbers that may be pictures."""

import csv
import io
import json
import os

import h5py
import numpy as np
import pyarrow as pa
import pytest
import torch

from support.files import animation, npy, parquet, png, tiff
from support.pictures import batch, blob, hdf5, npz, pytorch, safetensors, texture

BATCH, LABELS = batch(8), np.arange(8) % 3
SIZES = [(99, 99), (64, 56)]


def saved(value):
    torch.save(value, stream := io.BytesIO())
    return stream.getvalue()


PACKINGS = {
    "npy": npy(BATCH),
    "N×1×H×W in [-1, 1]": npy(BATCH[:, None] / 127.5 - 1),
    "N×3×H×W": npy(np.stack([BATCH] * 3, axis=1)),
    "H×W×N": npy(BATCH.transpose(1, 2, 0)),
    "npz": npz(x=BATCH, y=LABELS, names=np.array(list("abcdefgh"))),
    "pt": pytorch(x=BATCH, y=LABELS),
    "pt of a list": saved({"x": [torch.tensor(image).bfloat16() for image in BATCH], "y": list("abcdefgh"), "seed": 1}),
    "safetensors": safetensors(x=BATCH, y=LABELS),
    "h5": hdf5(x=BATCH, y=LABELS),
    "parquet of lists": parquet({"x": BATCH.tolist(), "y": LABELS}),
    "parquet of tensors": parquet({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(BATCH)}),
    "parquet of flat lists": parquet({"x": BATCH.reshape(8, -1).tolist()}),
    "flattened": npy(BATCH.reshape(8, -1)),
    "one column for each image": npy(BATCH.reshape(8, -1).T),
    "flattened in colour": npy(np.stack([BATCH] * 3, axis=1).reshape(8, -1)),
    "wholly flattened": npy(BATCH.ravel()),
    "tiff": tiff(BATCH),
    "animation": animation(BATCH, "PNG"),
}


@pytest.mark.parametrize("name", PACKINGS)
def test_a_batch_gives_separate_images_however_it_is_packed(read_one, name):
    items = [item for item in read_one(PACKINGS[name], all_axes=True, sizes=SIZES) if item.status != "skipped"]
    assert [(item.status, item.frames, item.id[-2:]) for item in items] == [("scored", 1, f"#{n}") for n in range(8)]
    for item, image in zip(items, BATCH, strict=True):
        assert np.corrcoef(np.atleast_3d(item.pixels)[..., 0].flat, image.flat)[0, 1] > 0.999


@pytest.mark.parametrize("count", [8, 64])
def test_a_volume_is_no_batch(read_one, count):
    volume = texture(0, (count, 40, 48))
    for order in ((0, 1, 2), (1, 2, 0)):
        assert all(item.frames > 1 and item.row is None for item in read_one(npy(volume.transpose(order))))
    volumes = read_one(npy(np.stack([texture(seed, volume.shape) for seed in range(6)])))
    assert [(item.row, item.frames) for item in volumes] == [(n // count, count) for n in range(6 * count)]


@pytest.mark.parametrize("count", [1, 8, 40])
def test_a_flattened_batch_of_an_unknown_size_is_a_gap(read_one, count):
    items = read_one(npy(batch(count).reshape(count, -1)), all_axes=True, sizes=[(99, 99)])
    assert "unreadable" in [item.status for item in items]


def test_a_report_of_version_1_names_channels_as_slices(read_one):
    assert len(read_one(PACKINGS["N×3×H×W"], format_version=1)) == 24


def test_a_saved_view_ships_its_whole_storage_and_is_a_gap(read_one):
    statuses = [item.status for item in read_one(saved(torch.tensor(BATCH)[:2]), all_axes=True)]
    assert statuses == ["scored", "scored", "unreadable"]


def test_no_object_is_unpickled_and_no_other_file_is_opened(read_one, tmp_path):
    class Program:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    assert "unpickled" in read_one(saved({"x": Program()}))[0].reason and not (tmp_path / "ran").exists()
    (tmp_path / "raw").write_bytes(BATCH.tobytes())
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", BATCH.shape, "u1", external=[(tmp_path / "raw", 0, BATCH.size)])
    assert "other files" in read_one((tmp_path / "a.h5").read_bytes())[0].reason


def test_a_dataset_that_was_deleted_is_a_gap(read_one):
    with h5py.File(stream := io.BytesIO(), "w") as file:
        file["real"], file["x"] = BATCH[0], BATCH[1]
        del file["real"]
    assert [item.status for item in read_one(stream.getvalue(), all_axes=True)] == ["scored", "unreadable"]


def table(rows, **options):
    csv.writer(text := io.StringIO(), **options).writerows(rows)
    return text.getvalue()


def points(image):
    return [(y, x, int(value)) for (y, x), value in np.ndenumerate(image)]


AS_TEXT = {
    "one column": lambda image: table(image.reshape(-1, 1) / 255),
    "a column for each image": lambda image: table(
        [["a", "b", "c", "d", "e"], *np.c_[batch(4).reshape(4, -1).T, image.flat]]
    ),
    "a row for each image": lambda image: table([["7.png", 1, *image.flat]], delimiter=";"),
    "y,x,value": lambda image: table(points(image)),
    "records": lambda image: json.dumps([{"n": 1, "z": 0, "y": y, "x": x, "v": v} for y, x, v in points(image)]),
    "nested": lambda image: json.dumps({"a": [{"row": np.dstack([image] * 3)[n].tolist()} for n in range(len(image))]}),
    "bytes literal": lambda image: table([["a", repr(image.tobytes())]]),
    "bytes literal of a file": lambda image: json.dumps({"a": repr(png(image))}),
    "a file as numbers": lambda image: json.dumps(list(png(image))),
    "hexadecimal": lambda image: image.tobytes().hex(" "),
    "after a log": lambda image: table([*np.random.default_rng(0).random((9000, 1)), *image.reshape(-1, 1)]),
}


@pytest.mark.parametrize("layout", AS_TEXT)
@pytest.mark.parametrize("make", [texture, blob])
def test_pixels_as_text_are_a_gap_in_any_layout(read_one, layout, make):
    assert read_one(AS_TEXT[layout](make(9)).encode(), "a.txt")[0].status == "unreadable"


def companions(count):
    rng, step = np.random.default_rng(count), np.arange(count)
    loss = np.exp(-4 * step / count) + rng.normal(0, 0.02, count)
    return {
        "labels": rng.integers(0, 10, count).astype(np.uint8),
        "sorted labels": np.sort(rng.integers(0, 1000, count)),
        "one-hot": np.eye(40)[rng.integers(0, 40, count)],
        "attributes": np.c_[step, rng.random((count, 40)) < rng.random(40)],
        "log": np.c_[step, step // 70, step % 70, loss, np.cos(step % 150 / 50) * np.exp(-step / count)].round(4),
        "motion": rng.normal(size=(count, 6)).cumsum(axis=0),
        "bvec": rng.normal(size=(3, count)),
        "latents": rng.normal(size=(count // 10, 64)),
    }


@pytest.mark.parametrize("count", [300, 2000])
@pytest.mark.parametrize("name", companions(10))
def test_ordinary_companions_are_no_gap(read_one, name, count):
    values = companions(count)[name]
    rows = values.reshape(len(values), -1)
    for data in (
        table(rows).encode(),
        json.dumps(values.tolist()).encode(),
        npz(y=values),
        parquet({"y": values.tolist()}),
    ):
        assert all(
            item.status == "skipped" or item.accounted_for for item in read_one(data, all_axes=True, sizes=SIZES)
        )

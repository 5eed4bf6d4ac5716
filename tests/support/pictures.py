"""Pictures whose neighbours are alike, and the ways in which people pack them."""

import io
import struct
import zlib

import numpy as np
import pydicom
from scipy.ndimage import gaussian_filter

from support.files import encode


def texture(seed=0, shape=(64, 56)):
    """Fills its frame, as an X-ray does. With three axes it is a volume."""
    rng = np.random.default_rng(seed)
    values = sum(gaussian_filter(rng.normal(size=shape), width) * width**1.5 for width in (1, 2.5, 6))
    return (20 + 215 * (values - values.min()) / np.ptp(values)).astype(np.uint8)


def blob(seed=0, shape=(64, 56)):
    """An ellipse on black, as a brain slice is."""
    radius = np.hypot(*np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij"))
    return texture(seed, shape) * (radius < 0.85)


def batch(count, first=0, shape=(64, 56)):
    return np.stack([texture(first + seed, shape) for seed in range(count)])


def sheet(images, columns, gutter=2, fill=0):
    """As torchvision's `make_grid` lays them out."""
    images = [*images, *[np.full_like(images[0], fill)] * (-len(images) % columns)]
    rows = [images[start : start + columns] for start in range(0, len(images), columns)]
    grid = np.block([[np.pad(image, (gutter, 0), constant_values=fill) for image in row] for row in rows])
    return np.pad(grid, (0, gutter), constant_values=fill)


def with_chunk(png, name, body):
    chunk = struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
    return png[:-12] + chunk + png[-12:]


def with_segment(jpeg, marker, body):
    return jpeg[:2] + bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body + jpeg[2:]


def exif_with_thumbnail(image):
    thumbnail = encode(image, "JPEG", quality=95)
    tags = struct.pack("<HHIIHHIII", 0x201, 4, 1, 44, 0x202, 4, 1, len(thumbnail), 0)
    return b"Exif\0\0II*\0" + struct.pack("<IHIH", 8, 0, 14, 2) + tags + thumbnail


def dicom_item(pixels=None, **tags):
    item = pydicom.Dataset()
    if pixels is not None:
        item.set_pixel_data(pixels, "MONOCHROME2", 8, generate_instance_uid=False)
        del item.file_meta
    item.update(tags)
    return item


def with_elements(dicom, *elements):
    """Each is a tag, a value representation and a value."""
    dataset, stream = pydicom.dcmread(io.BytesIO(dicom)), io.BytesIO()
    for element in elements:
        dataset.add_new(*element)
    dataset.save_as(stream)
    return stream.getvalue()


def npz(**arrays):
    np.savez(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def pytorch(**arrays):
    import torch

    torch.save({name: torch.tensor(array) for name, array in arrays.items()}, stream := io.BytesIO())
    return stream.getvalue()


def safetensors(metadata=None, **arrays):
    from safetensors.numpy import save

    return save({name: np.ascontiguousarray(array) for name, array in arrays.items()}, metadata)


def hdf5(note="", **arrays):
    import h5py

    with h5py.File(stream := io.BytesIO(), "w") as file:
        file.attrs["note"] = note
        for name, array in arrays.items():
            file.create_dataset(f"set/{name}", data=array, compression="gzip" if np.ndim(array) > 1 else None)
    return stream.getvalue()

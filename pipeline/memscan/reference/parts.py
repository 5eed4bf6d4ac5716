"""The arrays that an index stores for a run of reference rows. A row is one plane of one image."""

import io
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from memscan.embedding.describe import Describer
from memscan.embedding.keypoints import reference_keypoints
from memscan.search.regions import SLOTS, Codebook
from memscan.similarity.alignment import prepare
from memscan.similarity.planes import AREA, Plane

Arrays = Mapping[str, np.ndarray]


def to_bytes(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def from_bytes(data: bytes) -> Arrays:
    return np.load(io.BytesIO(data), allow_pickle=False)


def pack_planes(planes: Sequence[Plane]) -> dict[str, np.ndarray]:
    pixels = np.zeros((len(planes), AREA), np.uint8)
    for row, plane in zip(pixels, planes, strict=True):
        row[: plane.pixels.size] = plane.pixels.ravel()
    return {"pixels": pixels, "shapes": np.array([(*plane.pixels.shape, *plane.source_shape) for plane in planes])}


def unpack_planes(arrays: Arrays) -> Iterator[Plane]:
    for row, (height, width, *source) in zip(arrays["pixels"], arrays["shapes"].tolist(), strict=True):
        yield Plane(row[: height * width].reshape(height, width), tuple(source))


def describe_part(planes: Sequence[Plane], describer: Describer, codebook: Codebook | None) -> dict[str, np.ndarray]:
    """Each plane's four vectors and, given a codebook, the owner, code and frame of each of its keypoints."""
    arrays = {"vectors": describer.flipped_vectors(planes)}
    if codebook:
        found = [reference_keypoints(prepare(plane)) for plane in planes]
        frames = [keypoints.frames[:SLOTS] for keypoints in found]
        descriptors = [describer.region_head(keypoints.patches[:SLOTS]) for keypoints in found]
        arrays["owners"] = np.repeat(np.arange(len(planes), dtype=np.uint16), list(map(len, frames)))
        arrays["frames"] = np.concatenate(frames).astype(np.float16)
        arrays["codes"] = codebook.encode(np.concatenate(descriptors))
    return arrays

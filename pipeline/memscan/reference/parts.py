"""The arrays that an index stores for a run of rows. A row is one plane of one image."""

import io
from collections.abc import Mapping, Sequence

import numpy as np

from memscan.embedding.describe import Heads, thumbnails
from memscan.embedding.keypoints import reference_keypoints
from memscan.search.codebook import Codebook
from memscan.similarity.alignment import prepare
from memscan.similarity.planes import Plane

Arrays = Mapping[str, np.ndarray]


def to_bytes(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def from_bytes(data: bytes) -> Arrays:
    return np.load(io.BytesIO(data), allow_pickle=False)


def describe_part(
    planes: Sequence[Plane], features: np.ndarray | None, heads: Heads, codebook: Codebook | None
) -> dict[str, np.ndarray]:
    """Each plane's shape in each band, which is all that a holdout needs.

    Given N×4×F features of each flip, also its image vectors, and given a codebook, its keypoints.
    """
    is_tile = np.array([plane.origin is not None for plane in planes])
    small = thumbnails([plane.pixels for plane in planes]).astype(np.float32)
    arrays = {band: head(small) for band, head in heads.shapes.items()}
    arrays["fine"][~heads.shapes["fine"].is_framed(heads.shapes["fine"].band(small))] = 0
    for vectors in arrays.values():  # nor has a tile the frame that shape is compared in
        vectors[is_tile] = 0
    if features is not None:
        arrays["image"] = heads.vectors(features)
    if codebook and heads.region:
        found = (reference_keypoints(prepare(plane)) for plane in planes)
        frames, descriptors = zip(*((each.frames, heads.region(each.patches)) for each in found), strict=True)
        arrays["owners"] = np.repeat(np.arange(len(planes), dtype=np.uint16), list(map(len, frames)))
        arrays["frames"] = np.concatenate(frames).astype(np.float16)
        arrays["lists"] = np.concatenate(
            [codebook.nearest_lists(each, 1)[:, 0] for each in descriptors], dtype=np.int32
        )
        arrays["codes"] = np.concatenate([codebook.encode(each) for each in descriptors])
    return arrays

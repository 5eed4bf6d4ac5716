"""From planes to what the search takes: one vector for the image, and one for each keypoint."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from memscan.core.errors import MemscanError
from memscan.embedding.head import Head, fit_head, normalize
from memscan.embedding.keypoints import patch_pairs, reference_keypoints
from memscan.embedding.kind import Kind
from memscan.similarity import perturb
from memscan.similarity.alignment import Prepared, prepare
from memscan.similarity.planes import Plane, as_plane, resize

Features = Callable[[np.ndarray], np.ndarray]  # an Encoder's `features`, wherever it runs

FIT_IMAGES = 320
_VIEWS = 4
_IMAGE_DIMENSIONS = 128
REGION_DIMENSIONS = 32


def thumbnail(pixels: np.ndarray, size: int) -> np.ndarray:
    """The whole plane as a square. A blur and a linear resize take a fifth of the time of an area resize."""
    if min(pixels.shape) > 2 * size:
        return cv2.resize(cv2.pyrDown(pixels), (size, size))
    return resize(pixels, (size, size))


@dataclass(frozen=True)
class Describer:
    features: Features
    input_size: int
    image_head: Head
    region_head: Head
    kind: Kind
    trained: bool  # the features are an embedding already

    def describe(self, images: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Unit vectors, and how unlike the reference's kind of image each one is."""
        features = self.features(np.stack([thumbnail(pixels, self.input_size) for pixels in images]))
        if not np.isfinite(features).all():
            raise MemscanError("the model gave a non-finite embedding: its weights may be damaged")
        return normalize(features) if self.trained else self.image_head(features), self.kind.novelty(features)

    def flipped_vectors(self, planes: Sequence[Plane]) -> np.ndarray:
        """N×4×D. A reference is indexed in each flip, so that a match also tells the pose."""
        vectors, _ = self.describe([perturb.flip(plane.pixels, flip) for plane in planes for flip in range(4)])
        return vectors.reshape(len(planes), 4, -1)


def fitting_sample(images: Sequence[Prepared], features: Features, size: int, seed: int) -> dict[str, np.ndarray]:
    """Changed views of some reference images and of their patches, and patches for the region index to train on."""
    views, flipped, pairs = [], [], []
    for image in images:
        rng, source = perturb.stream(seed, "fit", image.plane.digest), image.plane.at_source_size()
        views += [image.plane.pixels] + [as_plane(perturb.restyle(rng, source)).pixels for _ in range(_VIEWS - 1)]
        twin = as_plane(perturb.degrade(rng, perturb.relight(rng, source)))
        pairs.append(patch_pairs(rng, image, prepare(twin)))
        flipped += [perturb.flip(view, int(rng.integers(4))) for view in views[-_VIEWS:][:2]]
    embedded = features(np.stack([thumbnail(view, size) for view in views + flipped]))
    return {
        "views": embedded[: len(views)].reshape(len(images), _VIEWS, -1),
        "flipped": embedded[len(views) :],
        "pairs": np.concatenate(pairs).astype(np.float16),
        "patches": np.concatenate([reference_keypoints(image).patches for image in images]).astype(np.float16),
    }


def fit_heads(views: np.ndarray, pairs: np.ndarray) -> tuple[Head, Head]:
    if not len(pairs):  # no image has a keypoint; any head will do
        pairs = np.zeros((1, *pairs.shape[1:]))
    return fit_head(views, _IMAGE_DIMENSIONS, 0.08, 0.5), fit_head(pairs, REGION_DIMENSIONS, 0.2, 0.7)

"""From planes to what the search takes, and the fit of the heads that make it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np

from memscan.embedding.head import Head, fit_head, normalize
from memscan.embedding.keypoints import patch_pairs
from memscan.embedding.novelty import NoveltyModel, fit_novelty
from memscan.embedding.shape import BANDS, ShapeHead, fit_shape_head, plausible_flips
from memscan.similarity import perturb
from memscan.similarity.alignment import prepare
from memscan.similarity.planes import Plane, as_plane
from memscan.similarity.thumbnails import SIDE, thumbnail

Columns = dict[str, np.ndarray]

FIT_IMAGES = 320
_IMAGE_DIMENSIONS = 128
_REGION_DIMENSIONS = 32
_RESTYLED_VIEWS, _SOFTENED_VIEWS, _FLIPPED_VIEWS = 2, 3, 3
VIEWS = 1 + _RESTYLED_VIEWS + _SOFTENED_VIEWS + _FLIPPED_VIEWS


@dataclass(frozen=True)
class Heads:
    """Everything that is fitted to a reference."""

    image: Head | None  # None for a trained model, whose features are an embedding already
    region: Head | None  # None without partial copies
    novelty: NoveltyModel
    shapes: dict[str, ShapeHead]  # by band

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        def load(name: str, kind: Any) -> Any:
            keys = [f"{name}_{field.name}" for field in fields(kind)]
            return kind(*(arrays[key] for key in keys)) if keys[0] in arrays else None

        shapes = {band: load(band, ShapeHead) for band in BANDS}
        return cls(load("image", Head), load("region", Head), load("novelty", NoveltyModel), shapes)

    def to_arrays(self) -> Columns:
        parts: dict[str, Any] = {"image": self.image, "region": self.region, "novelty": self.novelty, **self.shapes}
        return {f"{name}_{key}": array for name, part in parts.items() if part for key, array in asdict(part).items()}

    def vectors(self, features: np.ndarray) -> np.ndarray:
        return self.image(features) if self.image else normalize(features)


def thumbnails(images: Sequence[np.ndarray], size: int = SIDE) -> np.ndarray:
    return np.stack([thumbnail(pixels, size) for pixels in images])


class Describer:
    """Describes a batch of planes in one pass on the encoder's device."""

    def __init__(
        self, features: Callable[[np.ndarray], np.ndarray], input_size: int, heads: Heads, device: str
    ) -> None:
        self.features, self.input_size, self.heads, self.device = features, input_size, heads, device
        self.shapes = {band: head.on(device) for band, head in heads.shapes.items()}

    def __call__(self, images: Sequence[np.ndarray]) -> Columns:
        """`vector`, `novelty`, `individuality` and, for each band, N×4×D vectors and the N×4 `*_flips` to search."""
        import torch

        small = thumbnails(images)
        features = self.features(small if self.input_size == SIDE else thumbnails(images, self.input_size))
        columns = {"vector": self.heads.vectors(features), "novelty": self.heads.novelty(features)}
        batch = torch.tensor(small, device=self.device).float()
        coarse, fine = (self.shapes[band] for band in BANDS)
        bands = {band: head.band(batch) for band, head in self.shapes.items()}
        # In the order of perturb.FLIPS.
        flipped = {name: torch.stack([x, x.flip(2), x.flip(1), x.flip(1, 2)], dim=1) for name, x in bands.items()}
        flips = plausible_flips(coarse, flipped["coarse"])
        framed = flips & fine.is_framed(flipped["fine"])
        flips[:, 0] = True  # it may be the copy of an odd one
        individuality = batch.new_full(flips.shape, torch.inf)
        individuality[flips] = coarse.individuality(flipped["coarse"][flips])
        tensors = {"coarse_flips": flips, "fine_flips": framed, "individuality": individuality.amin(dim=1)}
        for band, head in self.shapes.items():
            tensors[band] = batch.new_zeros((*flips.shape, head.projection.shape[1]))
            tensors[band][flips] = head.project(head.personal(flipped[band][flips]))
        return columns | {name: tensor.cpu().numpy() for name, tensor in tensors.items()}


def fitting_views(plane: Plane, seed: int) -> list[np.ndarray]:
    """VIEWS versions of an image: first those that the embedding should not tell apart, then flipped ones."""
    rng, source = perturb.stream(seed, "fit", plane.digest), plane.at_source_size()
    views = [source] + [perturb.restyle(rng, source) for _ in range(_RESTYLED_VIEWS)]
    views += [perturb.restyle(rng, perturb.soften(rng, source)) for _ in range(_SOFTENED_VIEWS)]
    views += [perturb.flip(view, int(rng.integers(4))) for view in (perturb.window(rng, source), views[1], views[-1])]
    return [as_plane(view).pixels for view in views]


def fitting_pairs(planes: Sequence[Plane], seed: int) -> np.ndarray:
    """Pairs of a patch and its changed copy, for the region head."""
    pairs = []
    for image in map(prepare, planes):
        rng = perturb.stream(seed, "fit regions", image.plane.digest)
        changed = as_plane(perturb.degrade(rng, perturb.relight(rng, image.plane.at_source_size())))
        pairs.append(patch_pairs(rng, image, prepare(changed)))
    return np.concatenate(pairs).astype(np.float16)


def fit_heads(views: np.ndarray, pairs: np.ndarray | None, small: np.ndarray, trained: bool) -> Heads:
    """`views` is N×VIEWS×F features, `pairs` are from `fitting_pairs`, and `small` are thumbnails of real images."""
    image = None if trained else fit_head(views[:, :-_FLIPPED_VIEWS], _IMAGE_DIMENSIONS, shrinkage=0.08, flatten=0.5)
    region = None
    if pairs is not None:
        pairs = pairs if len(pairs) else np.zeros((1, *pairs.shape[1:]))  # with no keypoint, any head will do
        region = fit_head(pairs, _REGION_DIMENSIONS, shrinkage=0.2, flatten=0.7)
    shapes = {name: fit_shape_head(small.astype(np.float32), band) for name, band in BANDS.items()}
    return Heads(image, region, fit_novelty(views[:, [0, 3, -3, -2, -1]]), shapes)

"""The labelled or planted pairs on which α and β are chosen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from memscan.core.errors import InputError
from memscan.core.schemas import Category
from memscan.evaluation.labels import Labels
from memscan.evaluation.thresholds import ORDERED, best_thresholds
from memscan.reference.parts import from_bytes, pack_planes, to_bytes, unpack_planes
from memscan.similarity import perturb
from memscan.similarity.planes import Plane, as_plane, resize
from memscan.training.images import Image, Sample

MAX_LABELS = 20_000
_GALLERY = -1  # in place of a reference: the query counts by its best match in the gallery, as in a scan
_MOST_PLANTED = 300  # of each category
_MOST_IN_GALLERY = 2000

Embed = Callable[[Sequence[np.ndarray]], np.ndarray]  # uint8 images to unit vectors


@dataclass(frozen=True)
class Trials:
    planes: list[Plane]
    rows: np.ndarray  # T×3: the query and the reference in `planes`, and the category in ORDERED
    gallery: int  # the first so many planes
    source: str

    def to_bytes(self) -> bytes:
        extra = {"rows": self.rows, "gallery": np.array(self.gallery), "source": np.array(self.source)}
        return to_bytes(pack_planes(self.planes) | extra)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = from_bytes(data)
        return cls(list(unpack_planes(arrays)), arrays["rows"], int(arrays["gallery"]), str(arrays["source"]))

    def thresholds(self, embed: Embed) -> tuple[float, float, dict[str, Any]]:
        """α, β, and how well they did. A reference counts in its best flip, as in a scan."""
        queries = embed([self.planes[query].pixels for query in self.rows[:, 0]])
        used = np.union1d(np.arange(self.gallery), self.rows[self.rows[:, 1] != _GALLERY, 1])
        flips = np.stack(
            [embed([perturb.flip(self.planes[n].pixels, flip) for n in used]) for flip in range(4)], axis=1
        )
        cosines = [
            (flips[: self.gallery] if reference == _GALLERY else flips[np.searchsorted(used, reference)])
            .dot(query)
            .max()
            for query, reference in zip(queries, self.rows[:, 1], strict=True)
        ]
        alpha, beta, macro_f1 = best_thresholds(cosines, np.array(ORDERED)[self.rows[:, 2]])
        return alpha, beta, {"source": self.source, "pairs": len(self.rows), "macro_f1": round(macro_f1, 4)}


def plant_trials(training: Sequence[Image], validation: Sequence[Image], pairs: int, seed: int) -> Trials:
    """Copies of validation images against their sources, and the same images against other people's."""
    planes = [image.plane for image in training[: min(_MOST_IN_GALLERY, pairs // 4)]]
    gallery, rows = len(planes), []
    for number in range(min(_MOST_PLANTED, max(4, pairs // 16))):
        rng, source = perturb.stream(seed, "trials", number), validation[number % len(validation)].plane
        image = source.at_source_size()
        near = perturb.misremember(rng, image, resize(planes[rng.integers(gallery)].at_source_size(), image.shape))
        reference = len(planes)
        planes.append(source)
        for kind, category in enumerate(ORDERED):
            rows.append((len(planes), _GALLERY if category == Category.UNRELATED else reference, kind))
            planes.append(as_plane(perturb.regenerate(rng, near if category == Category.NEAR else image)))
    return Trials(planes, np.array(rows), gallery, "planted")


def usable_labels(labels: Labels) -> Labels:
    """Without the partial copies, which have no place on the cosine's scale."""
    rows = labels.rows.filter(labels.rows["category"] != Category.PARTIAL.value)
    if missing := [category for category in ORDERED if category not in set(rows["category"])]:
        raise InputError(f"{labels.file} has no row labelled {missing[0]}, and choosing α and β needs all three kinds")
    if rows.height > MAX_LABELS:
        raise InputError(f"{labels.file} has {rows.height:,} labelled pairs, and training takes at most {MAX_LABELS:,}")
    return Labels(labels.file, rows)


def labelled_trials(labels: Labels, reference: Sample, synthetic: Sample) -> Trials:
    whole_image = labels.rows["reference_id"].has_nulls()
    planes = [image.plane for image in reference.images[: _MOST_IN_GALLERY * whole_image]]
    gallery, places = len(planes), []
    for column, sample in (("synthetic_id", synthetic), ("reference_id", reference)):
        if (unknown := labels.rows.filter(~labels.rows[column].is_in(list(sample.wanted)))).height:
            raise InputError(f"{labels.where(unknown)}: no readable image has the {column} {unknown[column][0]!r}")
        place = {name: len(planes) + number for number, name in enumerate(sample.wanted)}
        planes += [image.plane for image in sample.wanted.values()]
        places.append([_GALLERY if name is None else place[name] for name in labels.rows[column]])
    kinds = [ORDERED.index(category) for category in labels.rows["category"]]
    return Trials(planes, np.array([*places, kinds]).T, gallery, "labelled")

"""The labelled or planted pairs on which α and β are chosen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from memscan.core.errors import InputError
from memscan.core.schemas import Category
from memscan.evaluation.labels import Labels
from memscan.evaluation.thresholds import ORDERED, best_thresholds
from memscan.reference.parts import from_bytes, to_bytes
from memscan.similarity import perturb
from memscan.similarity.planes import Plane, as_plane, pack_planes, resize, unpack_planes
from memscan.training.families import FLIPS
from memscan.training.images import Image, Sample

MAX_LABELS = 20_000
_BEST_MATCH = -1  # in place of a reference: the query counts by its nearest searched image, as in a scan
_MIN_PLANTED, _MAX_PLANTED = 4, 300  # of each category
_MAX_SEARCHED = 2000
_TRAINING_PAIRS_PER_SEARCHED, _TRAINING_PAIRS_PER_PLANTED = 4, 16  # so that a short run has a short calibration

Embed = Callable[[Sequence[np.ndarray]], np.ndarray]  # uint8 images to unit vectors


@dataclass(frozen=True)
class CalibrationSet:
    planes: list[Plane]
    rows: np.ndarray  # T×3: the query and the reference in `planes`, and the category in ORDERED
    searched: int  # how many planes, from the first, a query without a reference is searched against
    source: str

    def to_bytes(self) -> bytes:
        extra = {"rows": self.rows, "searched": np.array(self.searched), "source": np.array(self.source)}
        return to_bytes(pack_planes(self.planes) | extra)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = from_bytes(data)
        return cls(list(unpack_planes(arrays)), arrays["rows"], int(arrays["searched"]), str(arrays["source"]))

    def thresholds(self, embed: Embed) -> tuple[float, float, dict[str, Any]]:
        """α, β, and how well they did. A reference counts in its best flip, as in a scan."""
        queries = embed([self.planes[query].pixels for query in self.rows[:, 0]])
        used = np.union1d(np.arange(self.searched), self.rows[self.rows[:, 1] != _BEST_MATCH, 1])
        flips = np.stack([embed([perturb.flip(self.planes[n].pixels, flip) for n in used]) for flip in FLIPS], axis=1)
        cosines = [
            (flips[: self.searched] if reference == _BEST_MATCH else flips[np.searchsorted(used, reference)])
            .dot(query)
            .max()
            for query, reference in zip(queries, self.rows[:, 1], strict=True)
        ]
        alpha, beta, macro_f1 = best_thresholds(cosines, np.array(ORDERED)[self.rows[:, 2]])
        return alpha, beta, {"source": self.source, "pairs": len(self.rows), "macro_f1": round(macro_f1, 4)}


def planted_calibration(
    training: Sequence[Image], validation: Sequence[Image], pairs: int, seed: int
) -> CalibrationSet:
    """Copies of validation images against their sources, and the same images against other people's."""
    planes = [image.plane for image in training[: min(_MAX_SEARCHED, pairs // _TRAINING_PAIRS_PER_SEARCHED)]]
    searched, rows = len(planes), []
    for number in range(min(_MAX_PLANTED, max(_MIN_PLANTED, pairs // _TRAINING_PAIRS_PER_PLANTED))):
        rng, source = perturb.stream(seed, "calibration", number), validation[number % len(validation)].plane
        image = source.at_source_size()
        near = perturb.misremember(rng, image, resize(planes[rng.integers(searched)].at_source_size(), image.shape))
        reference = len(planes)
        planes.append(source)
        for kind, category in enumerate(ORDERED):
            rows.append((len(planes), _BEST_MATCH if category == Category.UNRELATED else reference, kind))
            planes.append(as_plane(perturb.regenerate(rng, near if category == Category.NEAR else image)))
    return CalibrationSet(planes, np.array(rows), searched, "planted")


def usable_labels(labels: Labels) -> Labels:
    """Without the partial copies, which have no place on the cosine's scale."""
    rows = labels.rows.filter(labels.rows["category"] != Category.PARTIAL.value)
    if missing := [category for category in ORDERED if category not in set(rows["category"])]:
        raise InputError(f"{labels.file} has no row labelled {missing[0]}, and choosing α and β needs all three kinds")
    if rows.height > MAX_LABELS:
        raise InputError(f"{labels.file} has {rows.height:,} labelled pairs, and training takes at most {MAX_LABELS:,}")
    return Labels(labels.file, rows)


def labelled_calibration(labels: Labels, reference: Sample, synthetic: Sample) -> CalibrationSet:
    whole_image = labels.rows["reference_id"].has_nulls()
    planes = [image.plane for image in reference.images[: _MAX_SEARCHED * whole_image]]
    searched, places = len(planes), []
    for column, sample in (("synthetic_id", synthetic), ("reference_id", reference)):
        if (unknown := labels.rows.filter(~labels.rows[column].is_in(list(sample.wanted)))).height:
            raise InputError(f"{labels.where(unknown)}: no readable image has the {column} {unknown[column][0]!r}")
        place = {name: len(planes) + number for number, name in enumerate(sample.wanted)}
        planes += [image.plane for image in sample.wanted.values()]
        places.append([_BEST_MATCH if name is None else place[name] for name in labels.rows[column]])
    kinds = [ORDERED.index(category) for category in labels.rows["category"]]
    return CalibrationSet(planes, np.array([*places, kinds]).T, searched, "labelled")

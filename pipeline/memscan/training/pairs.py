"""Make a family's pairs, measure their targets, and sample them evenly across SSIM bands."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
from numpy.random import Generator

from memscan import similarity
from memscan.reference.parts import from_bytes, pack_planes, to_bytes, unpack_planes
from memscan.similarity import perturb
from memscan.similarity.alignment import Prepared, prepare, refine
from memscan.similarity.pair import align_any_flip
from memscan.similarity.planes import Plane, as_plane, resize
from memscan.training.families import Family
from memscan.verdict.pairs import into_reference_frame

BANDS = 10  # of equal width, from 0 to 1
_SIGMAS = 6  # SSIM's constants need a range of values: that of z-scores is taken as ±3
_COPIES = 3
_LEAST_OVERLAP = 0.25


@dataclass(frozen=True)
class Pairs:
    planes: list[Plane]
    members: np.ndarray  # P×2, into `planes`
    targets: np.ndarray  # float32, P
    families: np.ndarray  # P, ascending
    synthetic: np.ndarray  # bool, P: real against synthetic

    def __len__(self) -> int:
        return len(self.targets)

    def census(self) -> dict[str, object]:
        bands = np.bincount(band_of(self.targets), minlength=BANDS).tolist()
        return {"pairs": len(self), "with_synthetic": int(self.synthetic.sum()), "pairs_by_band": bands}


def registered_ssim(query: Prepared, reference: Prepared) -> float:
    """The target: the mean SSIM where the images overlap after registration, each z-scored there."""
    alignment = refine(query, reference, align_any_flip(query, reference), (0,))
    aligned, inside = into_reference_frame(query.plane, reference.plane, alignment)
    if inside.mean() < _LEAST_OVERLAP:
        return 0.0

    def scored(image: np.ndarray) -> np.ndarray:
        mean, spread = (float(value[0, 0]) for value in cv2.meanStdDev(image, mask=inside.view(np.uint8)))
        return (image - np.float32(mean)) / np.float32(_SIGMAS * spread + 1e-6) + np.float32(0.5)

    return similarity.pair_statistics(scored(aligned), scored(reference.plane.pixels), inside)[0]


def measure_families(seed: int, families: Sequence[Family]) -> bytes:
    planes: list[Plane] = []
    rows = []
    for family in families:
        rng = perturb.stream(seed, "copies", family.number, family.anchor.digest)
        members = [family.anchor, family.stranger, *_copies(rng, family)]
        # A synthetic image is paired with the two real ones only.
        pairs = [(*pair, False) for pair in combinations(range(len(members)), 2)]
        pairs += [(real, len(members) + n, True) for n in range(len(family.synthetic)) for real in (0, 1)]
        prepared = [prepare(plane) for plane in (*members, *family.synthetic)]
        for first, second, synthetic in pairs:
            target = registered_ssim(prepared[second], prepared[first])
            rows.append((len(planes) + first, len(planes) + second, target, family.number, synthetic))
        planes += [each.plane for each in prepared]
    return to_bytes(pack_planes(planes) | {"rows": np.array(rows, np.float64)})


def gather_pairs(parts: Iterable[bytes], count: int, seed: int) -> Pairs:
    """`count` of the pairs that `measure_families` wrote."""
    planes: list[Plane] = []
    tables = []
    for arrays in map(from_bytes, parts):
        tables.append(arrays["rows"] + [len(planes), len(planes), 0, 0, 0])
        planes += unpack_planes(arrays)
    rows = np.concatenate(tables)
    rows = rows[sample_evenly(perturb.stream(seed, "bands"), rows[:, 2], rows[:, 4] > 0, count)]
    return Pairs(planes, rows[:, :2].astype(int), rows[:, 2].astype(np.float32), rows[:, 3].astype(int), rows[:, 4] > 0)


def band_of(targets: np.ndarray) -> np.ndarray:
    return (targets * BANDS).astype(int).clip(0, BANDS - 1)


def sample_evenly(rng: Generator, targets: np.ndarray, preferred: np.ndarray, count: int) -> np.ndarray:
    """Sorted positions, taken from each band in turn until it runs out. In a band the preferred ones go first."""
    bands = band_of(targets)
    order = np.lexsort((rng.random(len(bands)), ~preferred, bands))
    turn = np.arange(len(order)) - np.searchsorted(bands[order], bands[order])
    return np.sort(order[np.argsort(turn, kind="stable")[:count]])


def _copies(rng: Generator, family: Family) -> list[Plane]:
    """A near duplicate as the scan plants them, and two steps on the way from the anchor to the stranger."""
    image = family.anchor.at_source_size()
    other = resize(family.stranger.at_source_size(), image.shape)
    copies = [perturb.misremember(rng, image, other) if rng.random() < 0.6 else image]
    for step in range(_COPIES - 1):
        distance = (step + rng.random()) / _COPIES
        if rng.random() < 0.5:
            moved = perturb.deform(rng, image, 0.008 * distance)
            copies.append(cv2.addWeighted(moved, 1 - distance, other, distance, 0))
        else:
            copies.append(perturb.graft(rng, perturb.deform(rng, image, 0.004 * distance), other, distance**0.5))
    return [as_plane(perturb.degrade(rng, copy)) for copy in copies]

"""Make a family's pairs, measure their targets, and sample them evenly across SSIM bands."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
from numpy.random import Generator

from memscan import similarity
from memscan.reference.parts import from_bytes, to_bytes
from memscan.similarity import perturb
from memscan.similarity.alignment import Prepared, prepare, refine
from memscan.similarity.pair import align_any_flip
from memscan.similarity.planes import Plane, as_plane, pack_planes, resize, unpack_planes
from memscan.training.families import Family
from memscan.verdict.pairs import into_reference_frame

BANDS = 10  # of equal width, from 0 to 1
_SIGMAS = 6  # SSIM's constants need a range of values: that of z-scores is taken as ±3
_COPIES = 3
_MIN_OVERLAP = 0.25
_NEAR_DUPLICATE_SHARE = 0.6  # of each family's first copies; the rest are exact
_BLEND_SHARE = 0.5  # of the other copies are blends with the stranger; the rest have a region of the stranger
_BLEND_WARP, _GRAFT_WARP = 0.008, 0.004  # the largest displacement, as a share of the image's side
_ROW = np.dtype([("members", int, 2), ("target", float), ("family", int), ("synthetic", bool)])


@dataclass(frozen=True)
class Pairs:
    planes: list[Plane]
    members: np.ndarray  # P×2, into `planes`
    targets: np.ndarray  # float32, P
    families: np.ndarray  # P, ascending
    synthetic: np.ndarray  # bool, P: real against synthetic

    def __len__(self) -> int:
        return len(self.targets)

    def counts(self) -> dict[str, object]:
        bands = np.bincount(band_of(self.targets), minlength=BANDS).tolist()
        return {"pairs": len(self), "with_synthetic": int(self.synthetic.sum()), "pairs_by_band": bands}


def registered_ssim(query: Prepared, reference: Prepared) -> float:
    """The target: the mean SSIM where the images overlap after registration, each z-scored there."""
    alignment = refine(query, reference, align_any_flip(query, reference), (0,))
    aligned, inside = into_reference_frame(query.plane, reference.plane, alignment)
    if inside.mean() < _MIN_OVERLAP:
        return 0.0

    def standardized(image: np.ndarray) -> np.ndarray:
        mean, spread = (float(value[0, 0]) for value in cv2.meanStdDev(image, mask=inside.view(np.uint8)))
        return (image - np.float32(mean)) / np.float32(_SIGMAS * spread + 1e-6) + np.float32(0.5)

    return similarity.pair_statistics(standardized(aligned), standardized(reference.plane.pixels), inside)[0]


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
            rows.append(((len(planes) + first, len(planes) + second), target, family.number, synthetic))
        planes += [each.plane for each in prepared]
    return to_bytes(pack_planes(planes) | {"rows": np.array(rows, _ROW)})


def gather_pairs(parts: Iterable[bytes], count: int, seed: int) -> Pairs:
    """`count` of the pairs that `measure_families` wrote."""
    planes: list[Plane] = []
    tables = []
    for arrays in map(from_bytes, parts):
        tables.append(arrays["rows"].copy())
        tables[-1]["members"] += len(planes)
        planes += unpack_planes(arrays)
    rows = np.concatenate(tables)
    rows = rows[sample_evenly(perturb.stream(seed, "bands"), rows["target"], rows["synthetic"], count)]
    return Pairs(planes, rows["members"].copy(), rows["target"].astype(np.float32), rows["family"], rows["synthetic"])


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
    copies = [perturb.misremember(rng, image, other) if rng.random() < _NEAR_DUPLICATE_SHARE else image]
    for step in range(_COPIES - 1):
        distance = (step + rng.random()) / _COPIES
        if rng.random() < _BLEND_SHARE:
            moved = perturb.deform(rng, image, _BLEND_WARP * distance)
            copies.append(cv2.addWeighted(moved, 1 - distance, other, distance, 0))
        else:
            copies.append(perturb.graft(rng, perturb.deform(rng, image, _GRAFT_WARP * distance), other, distance**0.5))
    return [as_plane(perturb.degrade(rng, copy)) for copy in copies]

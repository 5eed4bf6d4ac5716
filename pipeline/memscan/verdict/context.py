"""What retrieval and verification know of the real images, and of the plane in hand."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from memscan.core.settings import Settings
from memscan.embedding.card import ModelCard
from memscan.embedding.describe import Heads
from memscan.embedding.shape import BANDS
from memscan.search.codebook import Codebook
from memscan.search.sharded import ShardedIndex
from memscan.similarity.alignment import Prepared
from memscan.similarity.planes import Plane
from memscan.verdict.dismissal import NO_CUTS, Cuts

VOLUME_PLANES = 24  # a file with this many is taken for a volume
_SAMPLE_PEOPLE = 384
_CACHED_IMAGES = 4096
_SPARE_MATCHES = 12


@dataclass(frozen=True)
class Query:
    plane: Plane
    planes_in_file: int = 1  # which share the file's budget of false flags
    only_picture: bool = False  # of its file. Two masks or edge slices can be equal by chance; two such pictures can't
    without: int | None = None  # a person of the reference to pass over, for a query made from that person's image
    is_stranger: bool = False  # it calibrates, so even a weak match is measured in full
    is_canary: bool = False  # its pairs are never reported
    checks_search: bool = False  # an approximate search for it is compared with an exact one
    is_slice: bool = False  # of a volume, though `planes_in_file` may not show it

    @property
    def in_volume(self) -> bool:
        return self.is_slice or self.planes_in_file >= VOLUME_PLANES


@dataclass(frozen=True)
class RealImages:
    """The reference or the holdout. Each array has a value for each row."""

    index: ShardedIndex
    people: np.ndarray
    digests: np.ndarray
    only_picture: np.ndarray
    in_volume: np.ndarray
    whole: np.ndarray  # the rows that are not tiles
    sample: dict[str, np.ndarray]  # by band: the shape of one row each of some people

    @classmethod
    def of(cls, index: ShardedIndex, facts: Mapping[str, np.ndarray]) -> "RealImages":
        people, digests, whole = facts["people"], facts["digests"], np.flatnonzero(~facts["is_tile"])
        rows = whole[one_for_each_person(people[whole], digests[whole])[:_SAMPLE_PEOPLE]].tolist()
        found = {band: index.vectors(band, rows) for band in BANDS}
        sample = {band: np.stack([vectors[row] for row in rows]) for band, vectors in found.items()}
        return cls(index, people, digests, facts["only_picture"], facts["in_volume"], whole, sample)

    @cached_property
    def person_count(self) -> int:
        return int(self.people.max()) + 1

    @cached_property
    def _by_digest(self) -> np.ndarray:
        return np.argsort(self.digests, kind="stable")

    def spread(self, count: int) -> np.ndarray:
        """Up to `count` rows that are not tiles, of as many people as there are."""
        rows = self.fair_rows(count)
        return rows[spread_over_people(self.people[rows], self.digests[rows], count)]

    def fair_rows(self, count: int) -> np.ndarray:
        """The rows that are not tiles, but of a person's slices only their share of `count`."""
        return fair_share(self.whole, self.people, self.digests, self.in_volume, count)

    def rows_of(self, person: int) -> np.ndarray:
        return np.flatnonzero(self.people == person)

    def rows_with(self, digest: int) -> list[int]:
        first, end = np.searchsorted(self.digests, (digest, digest + 1), sorter=self._by_digest)
        return self._by_digest[first:end].tolist()


@dataclass(frozen=True)
class Context:
    settings: Settings
    heads: Heads
    card: ModelCard | None
    reference: RealImages
    holdout: RealImages | None
    same_scan: float  # the agreement from which two real images are taken for one person
    holdout_is_control: bool  # it is large enough and like the reference, so shape is measured against it
    codebook: Codebook | None  # None if regions aren't searched
    sharpness: float  # the reference's median
    cuts: Cuts = NO_CUTS

    @property
    def most_measured(self) -> int:
        """Matches measured for one plane. Some turn out too weak to flag, and must not crowd out one that isn't."""
        return self.settings.max_matches + _SPARE_MATCHES


class ImageCache:
    """Reference images, fetched together where that can be foreseen and one at a time where not."""

    def __init__(self, index: ShardedIndex) -> None:
        self.index = index
        self._images: dict[int, Prepared] = {}

    def fetch(self, rows: Iterable[int]) -> None:
        if len(self._images) > _CACHED_IMAGES:
            self._images.clear()
        self._images |= self.index.images(row for row in rows if row not in self._images)

    def __getitem__(self, row: int) -> Prepared:
        if row not in self._images:
            self.fetch([row])
        return self._images[row]


def spread_over_people(people: np.ndarray, digests: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows, taking one of each person before a second of any, in an order that names don't affect."""
    order = np.argsort(digests, kind="stable")
    by_person = np.argsort(people[order], kind="stable")
    grouped = people[order][by_person]
    turn = np.empty(len(order), np.int64)
    turn[by_person] = np.arange(len(order)) - np.searchsorted(grouped, grouped)
    return order[np.argsort(turn, kind="stable")[:count]]


def fair_share(
    rows: np.ndarray, people: np.ndarray, digests: np.ndarray, in_volume: np.ndarray, count: int
) -> np.ndarray:
    """`rows` in their order, less each person's slices beyond their share of `count`: a few volumes are no crowd."""
    slices = rows[in_volume[rows]]
    if not len(slices):
        return rows
    share = max(count // (people.max() + 1), 1) * len(np.unique(people[slices]))
    return rows[~in_volume[rows] | np.isin(rows, slices[spread_over_people(people[slices], digests[slices], share)])]


def one_for_each_person(people: np.ndarray, digests: np.ndarray) -> np.ndarray:
    return spread_over_people(people, digests, len(np.unique(people)))

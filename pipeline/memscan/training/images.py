"""Draw a bounded, seeded sample of a store's images."""

import heapq
import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from memscan.reference.parts import from_bytes, to_bytes
from memscan.similarity import perturb
from memscan.similarity.planes import Plane, pack_planes, to_planes, unpack_planes
from memscan.stores import Listing, Store, Unit, read_unit
from memscan.training.settings import TrainSettings

_MAX_UNITS = 1024
_OVERSAMPLING = 4  # some units hold fewer images than others


class Image(NamedTuple):
    id: str
    subject: str
    plane: Plane
    rank: float  # random; a sample keeps the lowest


@dataclass(frozen=True)
class Sample:
    images: list[Image]  # in random order, no two with the same pixels
    wanted: dict[str, Image]


def plan_reads(listing: Listing, wanted: Collection[str], settings: TrainSettings) -> Iterator[dict[str, Any]]:
    """Units from all over the store, and every unit that may hold a wanted id, as jobs for `read_images`."""
    drawn = min(listing.unit_count, _MAX_UNITS)
    chosen = set(perturb.stream(settings.seed, "units").permutation(listing.unit_count)[:drawn].tolist())
    count = min(settings.max_images, math.ceil(_OVERSAMPLING * settings.max_images / drawn))
    inside: dict[str, list[str]] = {}
    for image in wanted:
        for end in re.finditer(r"[/#]|\Z", image):
            inside.setdefault(image[: end.start()], []).append(image)
    for unit in listing.units():
        held = [image for listed in unit.files for image in inside.get(listed.file, ())]
        if held or unit.number in chosen:
            yield {"unit": unit.pack(), "drawn": count * (unit.number in chosen), "wanted": held}


def read_images(
    store: Store, settings: TrainSettings, unit: bytes, drawn: int, wanted: list[str], isolated: bool
) -> bytes:
    """Draw some of a unit's images, and keep the wanted ids besides."""

    def images() -> Iterator[Image]:
        for item in read_unit(store, Unit.unpack(unit), **settings.scan.read_options, isolated=isolated):
            if item.pixels is not None and (planes := to_planes(item.pixels)):
                rank = perturb.stream(settings.seed, "sample", planes[0].digest).random()
                yield Image(item.id, item.subject, planes[0], rank)

    sample = draw(images(), drawn, set(wanted))
    return pack_images(list({image.id: image for image in (*sample.images, *sample.wanted.values())}.values()))


def draw(images: Iterable[Image], count: int, wanted: Collection[str] = ()) -> Sample:
    """In one pass, holding no more than the result."""
    kept: dict[float, Image] = {}  # equal pixels have equal ranks
    ranks: list[float] = []  # negated, so that the heap's top is the first to go
    found = {}
    for image in images:
        if image.id in wanted:
            found[image.id] = image
        if image.rank not in kept:
            kept[image.rank] = image
            heapq.heappush(ranks, -image.rank)
            if len(ranks) > count:
                del kept[-heapq.heappop(ranks)]
    return Sample([kept[rank] for rank in sorted(kept)], found)


def pack_images(images: Sequence[Image]) -> bytes:
    rows = json.dumps([(image.id, image.subject, image.rank) for image in images]).encode()
    return to_bytes(pack_planes([image.plane for image in images]) | {"rows": np.frombuffer(rows, np.uint8)})


def unpack_images(data: bytes) -> Iterator[Image]:
    arrays = from_bytes(data)
    for (name, subject, rank), plane in zip(json.loads(arrays["rows"].tobytes()), unpack_planes(arrays), strict=True):
        # A view would keep its whole file in memory.
        yield Image(name, subject, Plane(plane.pixels.copy(), plane.source_shape), rank)

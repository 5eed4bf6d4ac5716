"""The scan's pure functions, chained in this process: the real network and FAISS, but no Ray."""

from functools import cache

import numpy as np
import polars as pl

from memscan.core.settings import Settings
from memscan.embedding.describe import Describer, Heads
from memscan.embedding.encoder import Encoder
from memscan.embedding.weights import find_weights
from memscan.reference import building
from memscan.reference.items import to_arrow
from memscan.reference.layout import DESCRIPTORS, HEADS, PEOPLE, Layout
from memscan.reference.parts import describe_part, to_bytes
from memscan.reference.subjects import Subjects
from memscan.search.shard import Shard
from memscan.search.sharded import ShardedIndex
from memscan.similarity.planes import as_plane
from memscan.storage.location import Location
from memscan.stores import Item, Status
from memscan.verdict.context import Context, Query, RealImages
from memscan.verdict.margins import holdout_is_control
from memscan.verdict.measurements import MEASURED
from memscan.verdict.people import find_links, group_people
from memscan.verdict.retrieval import retrieve
from memscan.verdict.verification import verify
from support.audits import grey

SETTINGS = Settings()


@cache
def network():
    return Encoder(find_weights(SETTINGS.backbone), SETTINGS.input_size).features


def build_context(folder, reference, holdout=(), tiling=None):
    """Each image is its own subject, and its row is its place in the list."""
    sides = {"reference": reference} | ({"holdout": holdout} if len(holdout) else {})
    layouts = {side: _store(Location.of(folder / side), images, tiling) for side, images in sides.items()}
    samples, features = [], {}
    for job in building.choose_samples(layouts):
        planes = layouts[job["side"]].part_planes(job["part"])
        samples.append(building.fitting_sample(planes, job, True, 0))
        if job["side"] == "reference":
            embedded = network()(building.network_inputs(planes, job["viewed"], SETTINGS.input_size, 0))
            features["reference"], samples[-1]["views"] = building.split_features(
                embedded, len(planes), len(job["viewed"])
            )
    building.fit(layouts["reference"], samples, trained=False)
    heads, real, same_scan = Heads.from_arrays(layouts["reference"].load(HEADS)), {}, {}
    for side, layout in layouts.items():
        [part], codebook = layout.parts, layout.codebook() if side == "reference" else None
        arrays = describe_part(layout.part_planes(part), features.get(side), heads, codebook)
        (layout.folder / DESCRIPTORS / part).write_bytes(to_bytes(arrays))
        index, facts = _one_shard(layout), building.row_facts(Subjects(layout.tables))
        own = RealImages.of(index, facts)
        links = find_links(own, heads, own.whole.tolist(), side == "reference")
        people, same_scan[side] = group_people(facts["people"], links, own.whole)
        building.store_people(layout, facts, people)
        real[side] = RealImages.of(index, layout.load(PEOPLE))
    is_control = "holdout" in real and holdout_is_control(real["reference"], real["holdout"])
    sides, stored = (real["reference"], real.get("holdout")), layouts["reference"]
    fitted = stored.codebook(), float(stored.load(HEADS)["sharpness"])
    return Context(SETTINGS, heads, None, *sides, same_scan["reference"], is_control, *fitted)


def measure(context, images):
    """A table of MEASURED, whose ids are the images' places in the list."""
    queries = [Query(as_plane(np.float32(image))) for image in images]
    described = Describer(network(), SETTINGS.input_size, context.heads, "cpu")([each.plane.pixels for each in queries])
    rows = verify(context, queries, retrieve(context, queries, described))
    known = ({"id": str(n), "planes_in_file": 1, "novelty": each} for n, each in enumerate(described["novelty"]))
    return pl.DataFrame(to_arrow([row | own for row, own in zip(rows, known, strict=True)], pl.Schema(MEASURED)))


def _store(folder, images, tiling):
    names = (f"{number:03}.png" for number in range(len(images)))
    items = [
        Item(name, name, name, "", Status.SCORED, None, name, "file", 1, "png", pixels=grey(image))
        for name, image in zip(names, images, strict=True)
    ]
    return Layout(folder, 1, building.store_unit(folder, 0, items, tiling))


def _one_shard(layout):
    shard = Shard(layout, 0, layout.rows)
    return ShardedIndex(np.array([0, layout.rows]), lambda calls: [getattr(shard, m)(*args) for _, m, args in calls])

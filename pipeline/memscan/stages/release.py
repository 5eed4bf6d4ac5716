"""The stages that measure the release, and the controls that tell how far that can be trusted."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from memscan.core.settings import Settings
from memscan.core.summary import Search
from memscan.embedding.describe import Describer
from memscan.reference.items import in_chunks, to_parquet
from memscan.reference.queries import (
    CONTROL_TABLE,
    QUALITIES,
    RELEASE_TABLE,
    control_queries,
    qualities,
    release_queries,
)
from memscan.search.shard import IMAGE
from memscan.similarity import perturb
from memscan.similarity.alignment import prepare
from memscan.similarity.planes import as_plane
from memscan.stages.plan import Plan
from memscan.stages.runner import Runner, in_jobs
from memscan.storage.location import Location
from memscan.stores import Store, Unit, read_unit
from memscan.verdict.context import Context
from memscan.verdict.controls import Control, plan_controls
from memscan.verdict.measurements import detail_of
from memscan.verdict.retrieval import LISTED, retrieve
from memscan.verdict.verification import verify

_SEARCH_SAMPLE = 512
_SAMPLED_UNITS, _SAMPLED_PLANES = 24, 8


def read_tables(results: list[Location]) -> Iterator[pl.DataFrame]:
    return in_chunks(pl.read_parquet(result.read_bytes()) for result in results)


def measure_release(runner: Runner, plan: Plan, context: Context | None, describer: partial) -> list[Location]:
    listing = plan.listings["synthetic"]
    return runner.run(
        "scan_release", partial(_scan, listing.store, plan.settings, context, describer), listing.units(), True
    )


def measure_controls(
    runner: Runner, plan: Plan, context: Context | None, describer: partial, sharpness: float
) -> pl.DataFrame:
    if not context:
        return CONTROL_TABLE.to_frame()
    listing = plan.listings["synthetic"]
    units = islice(listing.units(), 0, None, -(-listing.unit_count // _SAMPLED_UNITS))
    results = runner.run("sample_release", partial(_sample, listing.store, plan.settings), units, True)
    sample = pl.concat(read_tables(results)).sort(*QUALITIES).with_columns(detail_of(sharpness))
    results = runner.run(
        "controls", partial(_controls, context, describer), in_jobs(plan_controls(context, sample), 50)
    )
    return pl.concat(read_tables(results))


def check_search(context: Context | None, describer: partial) -> Search:
    index = context.reference.index if context else None
    if not context or not index or not index.approximate:
        return Search(shards=len(index.bounds) - 1 if index else 0, approximate=False, recall=None)
    rows = np.linspace(0, len(context.reference.people) - 1, _SEARCH_SAMPLE).astype(int).tolist()
    rng = perturb.stream(context.settings.seed, "search")
    copies = [
        as_plane(perturb.regenerate(rng, each.plane.at_source_size())).pixels for each in index.images(rows).values()
    ]
    vectors = describer()(copies)["vector"]
    found, exact = (index.nearest(IMAGE, vectors, LISTED, exact=exact)[0][:, 0] for exact in (False, True))
    return Search(shards=len(index.bounds) - 1, approximate=True, recall=(found >= exact - 1e-5).mean())


def _items(store: Store, settings: Settings, unit: Unit, isolated: bool) -> Iterator:
    options = settings.read_options | {"subject_pattern": None, "all_axes": True, "isolated": isolated}
    return release_queries(read_unit(store, unit, **options))


def _sample(store: Store, settings: Settings, unit: Unit, isolated: bool) -> bytes:
    return to_parquet(qualities(islice(_items(store, settings, unit, isolated), _SAMPLED_PLANES)), QUALITIES)


def _scan(
    store: Store, settings: Settings, context: Context | None, describer: partial, unit: Unit, isolated: bool
) -> bytes:
    return to_parquet(_measure(context, describer, _items(store, settings, unit, isolated)), RELEASE_TABLE)


def _controls(context: Context, describer: partial, controls: list[Control]) -> bytes:
    return to_parquet(_measure(context, describer, control_queries(context, controls)), CONTROL_TABLE)


def _measure(context: Context | None, describer: partial, planes: Iterable) -> list[dict]:
    planes, table = iter(planes), []
    describe: Describer | None = describer() if context else None
    while batch := list(islice(planes, 64)):
        table += [row for row, _ in batch]
        if context and describe and (scored := [(row, query) for row, query in batch if query]):
            queries = [query for _, query in scored]
            images, described = [prepare(each.plane) for each in queries], describe([q.plane.pixels for q in queries])
            measured = verify(context, queries, images, retrieve(context, queries, images, described))
            for (row, _), columns, novelty in zip(scored, measured, described["novelty"], strict=True):
                row |= columns | {"novelty": novelty}
    return table

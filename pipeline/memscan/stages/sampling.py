"""A look at a few planes from all over the release, to fit the index, the cuts and the controls to it."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import polars as pl

from memscan.reference.items import to_parquet
from memscan.reference.queries import QUALITIES, qualities, release_queries
from memscan.similarity.tiles import USUAL_CROP
from memscan.stages.execution import Runner
from memscan.stages.plan import Plan
from memscan.stores import Store, Unit, read_unit
from memscan.verdict.context import Context
from memscan.verdict.controls import Control, plan_controls
from memscan.verdict.dismissal import SHARP_SHARE
from memscan.verdict.measurements import detail_of
from memscan.verdict.retrieval import calibrate_cuts

_UNITS, _PLANES = 24, 8  # and planes of each


def sample_release(runner: Runner, plan: Plan) -> pl.DataFrame:
    """Rows of QUALITIES, in an order that names don't affect."""
    listing = plan.listings["synthetic"]
    units = islice(listing.units(), 0, None, -(-listing.unit_count // _UNITS))
    task = partial(_sample, listing.store, plan.settings.release_options())
    results = runner.map("sample_release", task, ({"unit": unit.pack()} for unit in units), decodes=True)
    return pl.concat(pl.read_parquet(result.read_bytes()) for result in results).sort(*QUALITIES)


def crop_side(sample: pl.DataFrame) -> int:
    """A generator that was trained on tiles has tiles of its own images' size."""
    return int(sample["side"].quantile(0.25, "lower") or USUAL_CROP)


def fit_to_release(context: Context | None, sample: pl.DataFrame) -> tuple[Context | None, list[Control]]:
    """The context with its cuts, and the controls."""
    if not context:
        return None, []
    sample = sample.with_columns(detail_of(context.sharpness))
    if len(sample.filter(detail="sharp")) > SHARP_SHARE * len(sample):
        context = replace(context, cuts=calibrate_cuts(context))
    return context, plan_controls(context, sample)


def _sample(store: Store, options: dict[str, Any], unit: bytes, isolated: bool) -> bytes:
    items = enumerate(read_unit(store, Unit.unpack(unit), **options, isolated=isolated), 1)
    # A volume's first slices are nearly empty. Its own slices are about a third of its pictures.
    spread = (item for n, item in items if not item.extra_view and n % max(item.frames // (3 * _PLANES), 1) == 0)
    planes = release_queries(spread)
    return to_parquet(qualities(islice(planes, _PLANES)), QUALITIES)

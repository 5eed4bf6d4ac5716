"""From a stored index and its running shards to what a scan measures and decides with."""

from collections.abc import Mapping

import numpy as np

from memscan.core.settings import Settings
from memscan.embedding.describe import Heads
from memscan.reference.layout import HEADS, PEOPLE
from memscan.reference.stored import Overlap, StoredIndex
from memscan.reference.subjects import Subjects
from memscan.search.codebook import Codebook
from memscan.search.sharded import ShardedIndex
from memscan.verdict.context import Context, RealImages
from memscan.verdict.findings import Population
from memscan.verdict.margins import holdout_is_control
from memscan.verdict.people import DEFAULT_SAME_SCAN


def open_context(index: StoredIndex, shards: Mapping[str, ShardedIndex], settings: Settings) -> Context | None:
    """None if the reference has no scored image."""
    if not index.layout.rows:
        return None
    sides = {side: RealImages.of(shards[side], layout.load(PEOPLE)) for side, layout in index.layouts.items()}
    reference, holdout = sides["reference"], sides.get("holdout")
    fitted, same_scan = index.layout.load(HEADS), index.record.same_scan or DEFAULT_SAME_SCAN
    is_control = holdout is not None and holdout_is_control(reference, holdout)
    codebook = Codebook.stored(fitted) if settings.partial and settings.verify else None
    real = reference, holdout, same_scan, is_control, codebook, float(fitted["sharpness"])
    return Context(settings, Heads.from_arrays(fitted), index.record.card, *real)


def population(context: Context | None) -> Population:
    if not context:
        return Population(np.zeros(0, np.int32), None, False, DEFAULT_SAME_SCAN, 0.0)
    people, holdout = context.reference.people, context.holdout.people if context.holdout else None
    tiles = len(people) - len(context.reference.whole)
    return Population(people, holdout, context.holdout_is_control, context.same_scan, context.sharpness, tiles)


def holdout_overlap(index: StoredIndex, matched_rows: list[int]) -> Overlap:
    """`matched_rows` are those of the reference that an image of the holdout was found to show."""
    if "holdout" not in index.layouts:
        return index.record.holdout
    rows = Subjects(index.layouts["holdout"].tables, placeholder=False).rows("subject", "named", "digest")
    subjects = rows.filter("named")["subject"].unique().to_list()
    return Overlap(digests=rows["digest"].to_list(), subjects=subjects, matched_rows=matched_rows)

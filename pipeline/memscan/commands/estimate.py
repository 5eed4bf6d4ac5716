"""`scan --dry-run`: what the stores hold, and what scanning them would take."""

import os
from typing import Any

from memscan.core.settings import Settings, load_settings
from memscan.embedding.shape import BANDS
from memscan.search.shard import BYTES_PER_ROW, FLIPS
from memscan.search.vectors import GPU_SCRATCH_BYTES
from memscan.similarity.tiles import USUAL_CROP, tile_levels
from memscan.stages.plan import Plan, make_plan
from memscan.storage.location import Where
from memscan.stores import Survey, survey

# Rough costs on the machine of docs/performance.md. Pairs are with and without partial copies.
_START_SECONDS = 45
_CORE_SECONDS = {"reference": (0.015, 0.01), "synthetic": (0.014, 0.012), "holdout": (0.035, 0.025)}
_WORK_BYTES = {"reference": (56_000, 34_000), "synthetic": (1_000, 1_000), "holdout": (31_000, 31_000)}
_IMAGE_DIMENSIONS, _FLOAT_BYTES = 128, 4
_REGION_BYTES = 26_000  # of a row's keypoints on a GPU


def dry_run_lines(
    stores: dict[str, Any], index: Where | None, out: Where, config: Where | None, settings: dict[str, Any]
) -> list[str]:
    lines, seconds, disk, rows, cores = [], 0.0, 0, 0, os.cpu_count() or 1
    held_out, surveys = 0, {}
    with make_plan(stores, index, out, load_settings(Settings, config, **settings)) as plan:
        if plan.index:
            rows = plan.index.layout.rows
            held_out = sum(layout.rows for layout in plan.index.layouts.values()) - rows
            lines.append(f"index: {plan.index.record.files:,} files, {plan.index.layout.rows:,} planes")
        for name, listing in plan.listings.items():
            release = name == "synthetic"
            found = surveys[name] = survey(
                listing.store, listing, **plan.settings.release_options() if release else plan.settings.read_options
            )
            about = "about " if found.estimated else ""
            subjects = "" if release else f", {about}{found.subjects:,} subjects"
            lines.append(
                f"{name}: {found.files:,} files ({_size(found.bytes)}), {about}{found.images:,} images{subjects}"
            )
            for title, counts in (("formats", found.formats), ("statuses", found.statuses)):
                lines.append(f"  {title}: " + ", ".join(f"{kind} {count:,}" for kind, count in counts.items()))
            rows += found.images * (name == "reference")
            held_out += found.images * (name == "holdout")
            seconds += found.read_seconds + found.images * _CORE_SECONDS[name][not plan.settings.partial]
            disk += found.images * _WORK_BYTES[name][not plan.settings.partial]
    if tiles := _count_tiles(plan.settings, surveys):
        limit = f", of which max_tiles allows {plan.settings.max_tiles:,}" if tiles > plan.settings.max_tiles else ""
        lines.append(f"Tiles of large reference images: up to {tiles:,}{limit}")
        tiles = min(tiles, plan.settings.max_tiles)
        rows, seconds = rows + tiles, seconds + tiles * _CORE_SECONDS["reference"][0]
        disk += tiles * _WORK_BYTES["reference"][0]
    minutes = (_START_SECONDS + seconds / cores) / 60
    return [
        *lines,
        f"Estimated time: {minutes:,.1f} minutes on {cores} cores",
        f"Estimated disk: {_size(disk)} of work files",
        f"Estimated memory: {_size(rows * BYTES_PER_ROW)} for the reference, and up to thrice that for CT or colour",
        *_gpu_lines(plan, rows + held_out),
    ]


def _count_tiles(settings: Settings, surveys: dict[str, Survey]) -> int:
    """For a release of its commonest size."""
    if "reference" not in surveys or not (settings.partial and settings.verify):
        return 0
    sizes = surveys["synthetic"].sizes
    crop = settings.smallest_crop or max(max(sizes, key=sizes.__getitem__, default=[USUAL_CROP]))
    images = surveys["reference"].sizes.items()
    return round(sum(count * len(level) for shape, count in images for level in tile_levels(shape, crop)))


def _gpu_lines(plan: Plan, rows: int) -> list[str]:
    """A row has a vector for each flip, and its bands of shape twice: apart, and joined for its person."""
    if plan.settings.device == "cpu":
        return []
    image = plan.weights.card.network["dimensions"] if plan.weights.card else _IMAGE_DIMENSIONS
    floats = FLIPS * image + 2 * sum(band.dimensions for band in BANDS.values())
    gpus = plan.settings.gpus or 1
    each = _size(GPU_SCRATCH_BYTES + rows * (floats * _FLOAT_BYTES + _REGION_BYTES * plan.settings.partial) / gpus)
    return [f"Estimated GPU memory: {each} on each of {gpus} GPU(s), if used, besides the network's"]


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"

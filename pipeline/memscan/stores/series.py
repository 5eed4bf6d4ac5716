"""DICOM series: which single-slice files form one volume, and the cuts across them.

The files are read one by one like any others. Their tables then show the series, and further units make the cuts.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from memscan.stores.decoders.pixels import Picture, RefusedError, check_size
from memscan.stores.decoders.volumes import further_pictures, upright_volume
from memscan.stores.items import CUT, Item, Member, ReadOptions, Unit

if TYPE_CHECKING:
    import polars as pl

FIRST_CUT = 1_000_000  # a cut's id is the series' first file and a number from here up, clear of that file's own
_MOST_GAPS = 4  # a stack is filled to at most this many times its slices, where some are missing


def find_series(tables: Iterable["pl.DataFrame"]) -> "pl.DataFrame":
    """The fields of Member for each file of a series, and the series' name, `volume`, which is its first file's id."""
    import polars as pl

    columns = *Member._fields, "series", "placement"
    slices = pl.concat(table.filter(pl.col("series").is_not_null()).select(columns) for table in tables)
    slices = slices.unique("entry", keep="first", maintain_order=True).with_columns(
        folder=pl.col("entry").str.replace(r"[^/]*$", ""), place=pl.col("placement").hash()
    )
    # One place in two folders means two scans that were given one UID, or one scan stored twice.
    repeated = (pl.col("folder").n_unique().over("series", "place") > 1).any().over("series")
    slices = slices.with_columns(folder=pl.when(repeated).then("folder"))
    slices = slices.filter(pl.col("place").n_unique().over("series", "folder") > 1)
    return slices.select(*Member._fields, volume=pl.col("entry").min().over("series", "folder"))


def series_units(series: "pl.DataFrame", first_number: int) -> list[Unit]:
    """One for each series of `find_series`, except that those in one archive share a pass through it."""
    by_file = defaultdict(list)
    for _, rows in series.sort("volume", "entry").group_by("volume", maintain_order=True):
        members = list(map(Member._make, rows.select(Member._fields).rows()))
        by_file[members[0].file].append(members)
    return [Unit(number, [], series=each) for number, each in enumerate(by_file.values(), first_number)]


def whole_series(series: Sequence[list[Member]], slices: Iterable[Item]) -> Iterator[tuple[list[Member], list[Item]]]:
    """Each series with its slices, as soon as the last of them has come."""
    owners = {member.entry: number for number, members in enumerate(series) for member in members}
    waiting = defaultdict(list)
    for item in slices:
        number = owners[item.id]
        waiting[number].append(item)
        if len(waiting[number]) == len(series[number]):
            yield series[number], waiting.pop(number)


def cut_series(slices: list[Item], options: ReadOptions) -> list[Picture]:
    """The pictures of a series that are in none of its files."""
    stacks = defaultdict(list)  # a series may hold a localizer too, or several orientations
    for item in sorted(slices, key=lambda item: (item.instance or 0, item.id)):
        if item.pixels is not None and item.placement:
            stacks[item.pixels.shape, *np.round(item.placement[:2], 2).ravel()].append(item)
    try:
        return [picture for stack in stacks.values() for picture in _cuts(stack, options)]
    except (RefusedError, MemoryError) as error:
        return [Picture(None, CUT, f"its series can't be cut: {str(error) or 'too large for the memory'}")]


def _cuts(stack: list[Item], options: ReadOptions) -> Iterator[Picture]:
    right, down, _ = np.array(stack[0].placement)
    normal = np.cross(right, down) / np.linalg.norm(np.cross(right, down))
    # The nth slice at each place belongs to the nth time point or echo.
    times: dict[int, dict[float, Item]] = defaultdict(dict)
    seen: Counter[float] = Counter()
    for item in stack:
        depth = round(float(np.array(item.placement)[2] @ normal), 2)
        times[seen[depth]][depth] = item
        seen[depth] += 1
    depths = np.array(sorted(seen))
    if len(depths) < 2:
        return
    count = min(round(np.ptp(depths) / np.median(np.diff(depths))) + 1, _MOST_GAPS * len(depths))
    even, first = np.linspace(depths[0], depths[-1], count), np.asarray(stack[0].pixels)
    check_size((len(times), count, *first.shape[:2]), options)
    array = np.empty((len(times), count, *first.shape), np.result_type(*{np.asarray(i.pixels).dtype for i in stack}))
    for time, by_depth in times.items():
        for number, depth in enumerate(even):
            array[time, number] = by_depth[min(by_depth, key=lambda own: abs(own - depth))].pixels
    start, end = (np.array(times[0][depth].placement)[2] for depth in depths[[0, -1]])
    affine = np.vstack([np.column_stack([(end - start) / (count - 1), down, right, start]), [0, 0, 0, 1]])
    volume = upright_volume(np.moveaxis(array, 0, 3), affine, colour=first.ndim == 3)
    for picture in further_pictures(volume, volume.plane_across(normal), volume.axes[-3:], options):
        yield replace(picture, frames=len(stack))

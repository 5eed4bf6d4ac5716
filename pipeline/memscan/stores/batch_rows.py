"""Read a large .npy batch some rows at a time, and give its images the ids that they have in the whole file."""

import hashlib
import math
from typing import IO, TYPE_CHECKING

import numpy as np

from memscan.stores.content import stacks
from memscan.stores.decoders import npy, sniff
from memscan.stores.decoders.arrays import MAX_CHANNELS, has_channels_first
from memscan.stores.decoders.pixels import MAX_IMAGES, Decoded, RefusedError, numeric
from memscan.stores.entry import Batch, Entry
from memscan.stores.items import SLACK, BatchRows, ReadOptions

if TYPE_CHECKING:
    import polars as pl

_BLOCK_BYTES = 8 * 2**20

# Panels and cuts are numbered after all of a file's own images, in order, which takes the counts of the earlier rows.
_UNSETTLED = "#{} of {} more from row {}"
_UNSETTLED_ID = _UNSETTLED.format(r"(?<number>\d+)", r"(?<more>\d+)", r"(?<first>\d+)") + "$"


def look_at(stream: IO[bytes], size: int, options: ReadOptions) -> Batch | None:
    """One pass over a file. None unless decoding it whole would give each row of its first axis its own images."""
    head = stream.read(SLACK)  # a longer header may hide a picture
    if not head.startswith(np.lib.format.MAGIC_PREFIX) or not is_within_limits(head, size, options):
        return None
    shape, fortran, dtype, offset = npy.header_of(head, options)
    row_shape, header = tuple(side for side in shape[1:] if side > 1), head[:offset]
    is_image = len(row_shape) > 2 or (len(row_shape) == 2 and row_shape[1] > MAX_CHANNELS)
    is_plain = not fortran and dtype.kind in "buif" and dtype.itemsize <= 8 and sniff.find_picture(header) is None
    if not (is_image and is_plain and shape[0] >= stacks.MIN_VOLUME and npy.claimed_bytes(head, options) == size):
        return None
    stream.seek(offset)
    digest, fill, sample = _pass_over(stream, header, dtype, (shape[0], *row_shape))
    channels_first = sample[0].shape == row_shape and has_channels_first(sample[0][None])
    if channels_first:
        sample = {row: np.moveaxis(values, 0, -1) for row, values in sample.items()}
    colour = channels_first or row_shape[-1] <= MAX_CHANNELS
    images = math.prod(sorted(row_shape)[colour:-2])  # about
    if images * shape[0] > MAX_IMAGES or not stacks.is_batch([sample.get(row, sample[0]) for row in range(shape[0])]):
        return None
    return Batch(header, digest, shape[0], math.prod(row_shape) * dtype.itemsize, images, fill, channels_first)


def is_within_limits(head: bytes, size: int, options: ReadOptions) -> bool:
    try:
        npy.header_of(head, options)
    except (RefusedError, ValueError):
        return False
    return size <= options.max_bytes


def entry_of(name: str, stream: IO[bytes], start: int, batch: Batch, rows: range) -> Entry:
    """Of a file that begins at `start` in the stream."""
    stream.seek(start + len(batch.header) + rows.start * batch.row_bytes)
    data = batch.header + stream.read(len(rows) * batch.row_bytes)
    return Entry(
        name, data, digest=batch.sha256, rows=BatchRows(rows.start, len(rows), batch.fill, batch.channels_first)
    )


def endings_of(decoded: Decoded, rows: BatchRows) -> list[str]:
    """What follows the entry's id in the id of each picture of some rows. `with_settled_ids` finishes them."""
    if not decoded.images:
        return [f"/rows-from-{rows.first}"]
    own = sum(not picture.extra_view for picture in decoded.images)
    more, in_row = len(decoded.images) + len(decoded.parts) - own, own // rows.length
    before, whole = rows.first * in_row, (decoded.images[0].rows or 0) * in_row
    return [
        *(f"#{before + number}" for number in range(own)),
        *(_UNSETTLED.format(whole + number, more, rows.first) for number in range(more)),
    ]


def with_settled_ids(table: "pl.DataFrame") -> "pl.DataFrame":
    """`table` has the `id`, `entry` and `part_of` of Items, and all the Items of each of its entries."""
    import polars as pl

    unsettled = table.filter(pl.col("id").str.contains(_UNSETTLED_ID), pl.col("id") != pl.col("entry"))
    if unsettled.is_empty():
        return table
    found = unsettled.select("id", "entry", fields=pl.col("id").str.extract_groups(_UNSETTLED_ID)).unique("id")
    found = found.unnest("fields").with_columns(pl.col("number", "more", "first").cast(int)).sort("first", "number")
    once = pl.col("more") * pl.col("first").is_first_distinct()
    earlier = (once.cum_sum() - pl.col("more")).over("entry")
    settled = found.select(pl.format("{}#{}", "entry", pl.col("number") + earlier)).to_series()
    return table.with_columns(pl.col("id", "part_of").replace(found["id"], settled))


def _pass_over(
    stream: IO[bytes], header: bytes, dtype: np.dtype, shape: tuple[int, ...]
) -> tuple[str, tuple[float, float] | None, dict[int, np.ndarray]]:
    """The sha256, the range of the finite values if there are others, and what tells a batch from a volume."""
    digest, row_bytes = hashlib.sha256(header), math.prod(shape[1:]) * dtype.itemsize
    step, compared = max(_BLOCK_BYTES // row_bytes, 1), stacks.compared_places(shape[0])
    sample, extremes, all_finite = {}, [], True
    for first in range(0, shape[0], step):
        digest.update(data := stream.read(min(step, shape[0] - first) * row_bytes))
        block = np.frombuffer(data, dtype).reshape(-1, *shape[1:])
        for row in compared.intersection(range(first, first + len(block))):
            values = block[row - first]
            sample[row] = (
                values if values.ndim == 3 and len(values) <= MAX_CHANNELS else stacks.middle_image(values)
            ).copy()
        if dtype.kind == "f":
            finite = np.isfinite(block)
            values = block if finite.all() else block[finite]
            all_finite &= values is block
            extremes += [float(values.min()), float(values.max())] if values.size else []
    fill = None if all_finite else (min(extremes, default=0), max(extremes, default=0))
    return digest.hexdigest(), fill, {row: numeric(npy.filled(values, fill)) for row, values in sample.items()}

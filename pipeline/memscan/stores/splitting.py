"""Cut a large tar, zip, Parquet or .npy file into shares, from one look at its directory.

Whatever depends on the whole file is settled here: repeated names, links, a batch's hash. A file that is damaged or
odd isn't cut, so that one job reads it and says what is wrong.
"""

import math
import zipfile
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import IO, Any

import numpy as np

from memscan.core.errors import MemscanError
from memscan.stores import batch_rows, detached, tars, zips
from memscan.stores.decoders import sniff
from memscan.stores.entries import gzip_text
from memscan.stores.entry import Share
from memscan.stores.items import ReadOptions

UNIT_BYTES = 64 * 2**20
MIN_UNIT_IMAGES, MAX_UNIT_IMAGES = 8, 512
MIN_SPLIT_BYTES = 2**20

# A compressed stream can't be entered in the middle, so each share unpacks all that comes before it. Unpacking this
# many bytes for each image, twice the mean, adds about a tenth to the time of its scan.
_PASSED_BYTES = 2**18
_FEWEST_PASSES, _MOST_PASSES = 4, 32


def split(stream: IO[bytes], size: int, fewest: float, options: ReadOptions) -> list[Share]:
    """At least `fewest` shares where there are images enough, or none if the file is best read by one job."""
    try:
        head = stream.read(sniff.HEAD_BYTES)
        kind = sniff.container(head, stream) or sniff.image_format(head)
        stream.seek(0)
        shares = list(_SPLITTERS[kind](stream, size, fewest, options)) if kind in _SPLITTERS else []
    except MemscanError:
        raise
    except Exception:  # archive libraries raise errors of many kinds on damaged input
        return []
    if len(shares) < 2:
        return []
    # A container's text goes with the first image of its last entry.
    ending = next(share for share in reversed(shares) if not share.batch or not share.rows.start)
    shares[-1].about, ending.about = [], [gzip_text(head), *shares[-1].about]
    return shares


def _tar(stream: IO[bytes], size: int, fewest: float, options: ReadOptions) -> Iterator[Share]:
    packed = sniff.compression(stream.read(sniff.HEAD_BYTES))
    if packed not in (None, "gzip"):  # the others are too slow to unpack again and again
        return
    directory, members = tars.Directory(), []
    for name, header, _ in directory.files(stream):
        if not header.isreg() or header.issparse():
            return
        members.append((name, tars.Span(header.offset_data, header.size)))
    runs = _runs([span.size for _, span in members], fewest, packed=bool(packed))
    yield from (Share("tar", members[run.start : run.stop], packed=bool(packed)) for run in runs[:-1])
    yield Share(
        "tar", members[runs[-1].start :], packed=bool(packed), about=[directory.text()], links=directory.links()
    )


def _zip(stream: IO[bytes], size: int, fewest: float, options: ReadOptions) -> Iterator[Share]:
    members, about = zips.directory(stream)
    if zips.is_pytorch(members) or any(name.lower().endswith(detached.HEADER_SUFFIXES) for name, _ in members):
        return  # a detached header needs another member
    shares: list[Share] = []
    plain: list[tuple[str, Any]] = []

    def add_plain() -> None:
        sizes = [header.file_size for _, header in plain]
        runs = _runs(sizes, fewest * sum(sizes) / total) if plain else []
        shares.extend(Share("zip", plain[run.start : run.stop]) for run in runs)
        plain.clear()

    total = sum(header.file_size for _, header in members) or 1
    for member in members:
        name, header = member
        wanted = fewest * header.file_size / total
        large = header.file_size >= MIN_SPLIT_BYTES and (wanted > 1 or header.file_size > UNIT_BYTES)
        if large and name.endswith(".npy") and (own := list(_batch_in_zip(stream, member, wanted, options))):
            add_plain()
            shares += own
        else:
            plain.append(member)
    add_plain()
    shares[-1].about = [about]
    yield from shares


def _batch_in_zip(
    stream: IO[bytes], member: tuple[str, zipfile.ZipInfo], fewest: float, options: ReadOptions
) -> Iterator[Share]:
    header = member[1]
    packed = header.compress_type != zipfile.ZIP_STORED
    with zips.reader(stream).open(header) as content:
        for share in _npy(content, header.file_size, fewest, options, packed):
            share.kind, share.members = "zip", [member]
            yield share


def _npy(stream: IO[bytes], size: int, fewest: float, options: ReadOptions, packed: bool = False) -> Iterator[Share]:
    if batch := batch_rows.look_at(stream, size, options):
        for run in _runs([batch.row_bytes] * batch.length, fewest, packed, batch.images_in_row):
            yield Share("npy", rows=run, batch=batch, packed=packed)


def _parquet(stream: IO[bytes], size: int, fewest: float, options: ReadOptions) -> Iterator[Share]:
    """Small row groups are joined. A large one is cut, though it can only be read from its start."""
    from memscan.stores import parquet

    file = parquet.open_file(stream)
    if not parquet.image_columns(file):
        return
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    length = file.metadata.num_rows
    most = _run_length(length, sum(group.total_byte_size for group in groups), fewest)
    ends, end = [0], 0
    for group in groups:
        start, end = end, end + group.num_rows
        if end - ends[-1] > most and start > ends[-1]:
            ends.append(start)
        if group.num_rows > most:
            count = min(round(group.num_rows / most), _most_passes(group.total_byte_size / group.num_rows))
            ends += [start + group.num_rows * (number + 1) // count for number in range(count)]
    yield from (Share("parquet", rows=range(*span)) for span in pairwise(sorted({*ends, length})))


def _run_length(images: int, size: int, fewest: float) -> int:
    """The images in a share, as in a unit of a folder."""
    most = min(max(int(images / max(fewest, 1)), MIN_UNIT_IMAGES), MAX_UNIT_IMAGES)
    return max(min(most, UNIT_BYTES * images // max(size, 1)), 1)


def _most_passes(image_bytes: float) -> int:
    return int(min(max(_PASSED_BYTES / max(image_bytes, 1), _FEWEST_PASSES), _MOST_PASSES))


def _runs(sizes: Sequence[int], fewest: float, packed: bool = False, images_in_each: int = 1) -> list[range]:
    """Consecutive members or rows of these sizes, in runs that are about as much work as each other."""
    images, size = len(sizes) * images_in_each, sum(sizes)
    count = math.ceil(images / _run_length(images, size, fewest))
    count = min(count, _most_passes(size / images)) if packed else count
    work = np.cumsum(np.asarray(sizes) / max(size, 1) + 1 / len(sizes))  # by bytes and by number alike
    starts = np.searchsorted(work, np.linspace(0, work[-1], count + 1)[1:-1], side="right")
    return [range(*span) for span in pairwise(sorted({0, *starts.tolist(), len(sizes)}))]


_SPLITTERS = {"tar": _tar, "zip": _zip, "parquet": _parquet, "npy": _npy}

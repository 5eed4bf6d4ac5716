"""Look inside tar, zip and Parquet shards, and write them again without some of their entries."""

import io
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from memscan.stores import ReadOptions, ids, parquet, tars
from memscan.stores.decoders import sniff
from memscan.stores.detached import Opener
from memscan.stores.entries import entries
from memscan.stores.entry import Entry, Request
from memscan.stores.items import SLACK

_ZIP_HEADER, _ZIP_DIRECTORY_LINE = 30, 46  # bytes in the fixed parts of a member's two records

# The endings of a WebDataset member. A numeric part belongs to the name, as in a DICOM UID or "slice.007.png".
_ENDINGS = re.compile(r"(\.[A-Za-z][^./]*)+\Z")


@dataclass(frozen=True)
class Changes:
    """To the entries of one shard."""

    left_out: Collection[str]
    edits: Mapping[str, Callable[[bytes], bytes]]  # what becomes of an entry's bytes

    def within(self, shard: str) -> bool:
        return any(entry.startswith((f"{shard}/", f"{shard}#")) for entry in chain(self.left_out, self.edits))


def sample_of(entry: str) -> str:
    """What `7.png`, `7.mask.png` and `7.json` share."""
    return _ENDINGS.sub("", entry)


def entries_of(name: str, stream: IO[bytes], options: ReadOptions, opener: Opener | None = None) -> Iterator[Entry]:
    """A file's entries, just as a scan sees them."""
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    return entries(name, stream, size, Request(options, opener=opener))


def carries_loose_data(stream: IO[bytes]) -> bool:
    """Whether an archive holds bytes that belong to no member, such as a comment or an unlisted member."""
    try:
        match _kind(stream):
            case "tar":
                return _loose_in_tar(stream)
            case "zip":
                return _loose_in_zip(stream)
    except (tarfile.TarError, zipfile.BadZipFile, RuntimeError):  # the last is an encrypted member
        return True
    return False


def rewrite(name: str, source: IO[bytes], out: IO[bytes], changes: Changes) -> bool:
    """Write a shard with its changes, and without loose data. False if nothing is left."""
    return {"tar": _rewrite_tar, "zip": _rewrite_zip, "parquet": _rewrite_parquet}[_kind(source) or ""](
        name, source, out, changes
    )


def _kind(stream: IO[bytes]) -> str | None:
    stream.seek(0)
    kind = sniff.container(stream.read(sniff.HEAD_BYTES), stream)
    stream.seek(0)
    return kind


def _open_tar(stream: IO[bytes]) -> tarfile.TarFile:
    return tarfile.open(fileobj=sniff.unpacked(stream), mode="r:", ignore_zeros=True)


def _loose_in_tar(stream: IO[bytes]) -> bool:
    with _open_tar(stream) as archive:
        for header in archive:
            extras = (len(key) + len(value) for key, value in header.pax_headers.items() if not key.endswith("path"))
            if sum(extras) > SLACK or (header.isreg() and carries_loose_data(_tar_member(archive, header))):
                return True
        return sum(map(len, archive.pax_headers.values())) > SLACK


def _loose_in_zip(stream: IO[bytes]) -> bool:
    size = stream.seek(0, io.SEEK_END)
    with zipfile.ZipFile(stream) as archive:
        headers = sorted(archive.infolist(), key=lambda header: header.header_offset)
        names = [len(header.orig_filename.encode()) for header in headers]
        stored = [_ZIP_HEADER + name + header.compress_size for name, header in zip(names, headers, strict=True)]
        notes = [len(header.extra) + len(header.comment) for header in headers]
        starts = [0, *(header.header_offset for header in headers), archive.start_dir, size]
        needed = [0, *stored, _ZIP_DIRECTORY_LINE * len(headers) + sum(names) + sum(notes)]
        spare = [end - start - need for (start, end), need in zip(pairwise(starts), needed, strict=True)]
        return max(spare + notes) > SLACK or any(carries_loose_data(io.BytesIO(archive.read(h))) for h in headers)


def _tar_member(archive: tarfile.TarFile, header: tarfile.TarInfo) -> io.BytesIO:
    content = archive.extractfile(header)
    return io.BytesIO(content.read() if content else b"")


def _member(name: str, content: io.BytesIO, changes: Changes) -> bytes | None:
    """A kept member's bytes. One that is itself a shard is rewritten in turn, if it has to be."""
    if _kind(content) and (changes.within(name) or carries_loose_data(content)):
        inner = io.BytesIO()
        return inner.getvalue() if rewrite(name, content, inner, changes) else None
    return changes.edits.get(name, bytes)(content.getvalue())


def _rewrite_tar(name: str, source: IO[bytes], out: IO[bytes], changes: Changes) -> bool:
    samples = set(map(sample_of, changes.left_out))
    names, written, links = ids.MemberNames(), set(), []
    with (
        sniff.packed(sniff.compression(source.read(sniff.HEAD_BYTES)), out) as packed,
        _open_tar(source) as archive,
        tarfile.open(fileobj=packed, mode="w|") as copy,
    ):
        for header in archive:
            if header.isdir():
                continue
            member = f"{name}/{names.add(header.name)}"
            if sample_of(member) in samples:
                continue
            header.pax_headers = {}
            if header.issym() or header.islnk():
                links.append(header)
            elif (data := _member(member, _tar_member(archive, header), changes)) is not None:
                header.type, header.size = tarfile.REGTYPE, len(data)
                copy.addfile(header, io.BytesIO(data))
                written.add(posixpath.normpath(header.name))
        for link in links:
            if tars.link_target(link) in written:
                copy.addfile(link)
    return bool(written)


def _rewrite_zip(name: str, source: IO[bytes], out: IO[bytes], changes: Changes) -> bool:
    names = ids.MemberNames()
    with zipfile.ZipFile(source) as archive, zipfile.ZipFile(out, "w") as copy:
        for header in sorted(archive.infolist(), key=lambda header: header.header_offset):
            if header.is_dir() and not header.file_size:
                continue
            member = f"{name}/{names.add(header.filename)}"
            if (
                member not in changes.left_out
                and (data := _member(member, io.BytesIO(archive.read(header)), changes)) is not None
            ):
                bare = zipfile.ZipInfo(header.filename, header.date_time)
                bare.external_attr = header.external_attr
                copy.writestr(bare, data, header.compress_type)
        return bool(copy.infolist())


def _rewrite_parquet(name: str, source: IO[bytes], out: IO[bytes], changes: Changes) -> bool:
    """A row goes whole if any of its cells does."""
    cell = re.compile(rf"{re.escape(name)}(?:/.*)?#([0-9]+)", re.DOTALL)
    rows = {int(found[1]) for found in map(cell.fullmatch, changes.left_out) if found}
    file = parquet.open_file(source)
    codec = file.metadata.row_group(0).column(0).compression.replace("UNCOMPRESSED", "NONE")
    start = kept = 0
    with pq.ParquetWriter(out, file.schema_arrow, compression=codec) as writer:
        for number in range(file.num_row_groups):
            group = file.read_row_group(number)
            runs = []  # slices, since not every Arrow type can be filtered
            for drop, run in groupby(range(start, start + len(group)), rows.__contains__):
                numbers = list(run)
                if not drop:
                    runs.append(group.slice(numbers[0] - start, len(numbers)))
            start += len(group)
            if runs:
                writer.write_table(_without_unused_values(pa.concat_tables(runs), parquet.image_columns(file)))
                kept += sum(map(len, runs))
    return bool(kept)


def _without_unused_values(table: pa.Table, columns: list[str]) -> pa.Table:
    """A dictionary column would take the dropped rows' images along in its dictionary."""
    for index, field in enumerate(table.schema):
        if field.name in columns and "dictionary" in str(field.type):
            table = table.set_column(index, field, pa.array(table.column(index).to_pylist(), field.type))
    return table

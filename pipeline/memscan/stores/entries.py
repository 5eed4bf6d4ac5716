"""From a file to its entries: the file itself, the members of an archive, or the cells of a Parquet file."""

import hashlib
import io
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import IO

from memscan.core.errors import MemscanError
from memscan.stores import batch_rows, detached, tars, zips
from memscan.stores.decoders import sniff
from memscan.stores.entry import Entry, Request, Share
from memscan.stores.items import CONTAINER, Status, Text

MAX_NESTING = 3
_ZIP_ENCRYPTED = 0x1  # a flag bit
MAX_UNKNOWN_BYTES = 256 * 2**20  # a larger entry is loaded only if it starts like an image


def entries(name: str, stream: IO[bytes], size: int, request: Request) -> Iterator[Entry]:
    """At least one entry, unless the request narrows them. `stream` must be seekable."""
    if request.share:
        kind, about = request.share.kind, list(request.share.about)
        found = _shared(name, stream, size, request, request.share, about)
    else:
        head = stream.read(sniff.HEAD_BYTES)
        if not (kind := sniff.container(head, stream) or ""):
            yield _load(name, head, stream, size, request)
            return
        if request.depth >= MAX_NESTING:
            yield Entry(name, None, f"archives nested more than {MAX_NESTING} deep", format=kind)
            return
        stream.seek(0)
        about = [gzip_text(head)]
        found = _READERS[kind](name, stream, size, request, about)
    count, held = 0, None
    try:
        # What a container says of itself goes with its last entry, so each is held until the next is found.
        for entry in found:
            count += 1
            if held:
                yield held
            held = entry
    except MemscanError:
        raise
    except Exception as error:  # archive libraries raise errors of many kinds on damaged input
        if held:
            yield held
        reason = f"a truncated or damaged {kind} file: {count} entries were read ({type(error).__name__})"
        entry_name = f"{name}/part-{request.part}" if request.part else name
        yield _whole(entry_name, stream, size, reason, Status.UNREADABLE, kind)
        return
    if count == 0 and not request.share and request.wanted is Request.wanted:
        held = _whole(name, stream, size, f"an empty {kind} file", Status.SKIPPED, kind)
    if held:
        held.texts += [text for text in about if text.text.strip() and request.options.ships]
        yield held


def gzip_text(head: bytes) -> Text:
    return Text(f"{CONTAINER}gzip header", sniff.gzip_header(head).decode(errors="replace"))


def _load(name: str, head: bytes, stream: IO[bytes], size: int, request: Request) -> Entry:
    limit = request.options.max_bytes
    if request.opener and detached.has_header(name, request.opener):
        digest = detached.digest_of(head, stream, size)
        return Entry(name, None, detached.REASON, Status.SKIPPED, detached.DATA, digest=digest)
    if size > MAX_UNKNOWN_BYTES and not (sniff.image_format(head) or sniff.compression(head)):
        limit = min(limit, MAX_UNKNOWN_BYTES)
    if size > limit:
        return Entry(name, None, f"{size:,} bytes, over the limit of {limit:,} for a file of its kind")
    data = head if len(head) < sniff.HEAD_BYTES else head + stream.read(max(size - len(head), 0))
    if request.opener and (found := detached.data_of(name, data, request.options, request.opener)):
        problem = None if found[1] else "its data file has another name, so the two can't be exported together"
        return Entry(name, data + found[0], header_bytes=len(data), problem=problem)
    return Entry(name, data)


def _whole(name: str, stream: IO[bytes], size: int, reason: str, status: Status, kind: str) -> Entry:
    """The container itself as an entry."""
    try:
        stream.seek(0)
        if size <= MAX_UNKNOWN_BYTES:
            return Entry(name, stream.read(size), reason, status, kind)
        return Entry(name, None, reason, status, kind, digest=hashlib.file_digest(stream, "sha256").hexdigest())  # type: ignore[call-overload]
    except OSError:
        return Entry(name, None, reason, Status.UNREADABLE, kind)


def _member(name: str, stream: IO[bytes], size: int, request: Request) -> Iterator[Entry]:
    """A member is read once, in sequence, and opened in turn if it is an archive."""
    entry = _load(name, stream.read(min(sniff.HEAD_BYTES, size)), stream, size, request)
    if entry.data is not None and sniff.container(entry.data[: sniff.HEAD_BYTES], io.BytesIO(entry.data)):
        return entries(name, io.BytesIO(entry.data), len(entry.data), request.inner())
    return iter([entry])


def _shared(
    name: str, stream: IO[bytes], size: int, request: Request, share: Share, about: list[Text]
) -> Iterator[Entry]:
    if share.batch:
        yield from _batch_rows(name, stream, size, request, share)
    elif share.kind == "tar":
        unpacked, request = sniff.unpacked(stream) if share.packed else stream, replace(request, opener=None)
        for member, span in share.members:
            unpacked.seek(span.offset)
            yield from _member(f"{name}/{member}", unpacked, span.size, request)
        yield from _links(name, share.links)
    elif share.kind == "zip":
        yield from _zip_members(name, stream, share.members, request)
    else:
        yield from _parquet(name, stream, size, request, about)


def _batch_rows(name: str, stream: IO[bytes], size: int, request: Request, share: Share) -> Iterator[Entry]:
    assert share.batch
    member, header = share.members[0] if share.members else ("", None)
    if not batch_rows.is_within_limits(share.batch.header, header.file_size if header else size, request.options):
        if share.rows.start == 0:  # it is refused once, as a whole
            yield from (
                _zip_members(name, stream, share.members, request) if header else _member(name, stream, size, request)
            )
    elif not header:
        yield batch_rows.entry_of(name, stream, 0, share.batch, share.rows)
    elif share.packed:
        with zips.reader(stream).open(header) as content:
            yield batch_rows.entry_of(f"{name}/{member}", content, 0, share.batch, share.rows)
    else:
        yield batch_rows.entry_of(f"{name}/{member}", stream, zips.data_offset(stream, header), share.batch, share.rows)


def _tar(name: str, stream: IO[bytes], size: int, request: Request, about: list[Text]) -> Iterator[Entry]:
    directory, request = tars.Directory(), replace(request, opener=None)
    for member, header, archive in directory.files(stream):
        if not request.wanted(entry := f"{name}/{member}"):
            continue
        if (content := archive.extractfile(header)) is None:
            yield Entry(entry, b"", "not a regular file")
        else:
            yield from _member(entry, content, header.size, request)
    about.append(directory.text())
    yield from _links(name, directory.links())


def _links(name: str, links: Iterable[tuple[str, bool]]) -> Iterator[Entry]:
    for member, leads_inside in links:
        if leads_inside:
            yield Entry(f"{name}/{member}", b"", "a link to another member, which is read", Status.SKIPPED, "link")
        else:
            yield Entry(
                f"{name}/{member}", b"", "a link to something that is not a file of this archive", format="link"
            )


def _zip(name: str, stream: IO[bytes], size: int, request: Request, about: list[Text]) -> Iterator[Entry]:
    members, text = zips.directory(stream)
    if zips.is_pytorch(members):
        yield _whole(name, stream, size, "a PyTorch file, which isn't opened", Status.UNREADABLE, "pytorch")
        return
    about.append(text)
    yield from _zip_members(name, stream, members, request)


def _zip_members(
    name: str, stream: IO[bytes], members: list[tuple[str, zipfile.ZipInfo]], request: Request
) -> Iterator[Entry]:
    archive, headers = zips.reader(stream), {f"{name}/{member}": header for member, header in members}

    @contextmanager
    def opener(other: str, is_partner: bool) -> Iterator[tuple[IO[bytes], int] | None]:
        with archive.open(headers[other]) if other in headers else nullcontext() as content:
            yield (content, headers[other].file_size) if content else None

    request = replace(request, opener=opener)
    for entry, header in headers.items():
        if not request.wanted(entry):
            continue
        try:
            with archive.open(header) as content:
                found = _member(entry, content, header.file_size, request)
        except MemscanError:
            raise
        except Exception as error:
            damage = f"damaged or oddly compressed ({type(error).__name__})"
            cause = "encrypted" if header.flag_bits & _ZIP_ENCRYPTED else damage
            found = iter([Entry(entry, None, f"a zip member that is {cause}")])
        yield from found


def _parquet(name: str, stream: IO[bytes], size: int, request: Request, about: list[Text]) -> Iterator[Entry]:
    from memscan.stores import parquet, parquet_text

    file = parquet.open_file(stream)
    columns = parquet.image_columns(file)
    rows = request.share.rows if request.share else None
    if columns:
        yield from parquet.cells(name, file, request, rows)
    if rows is None or rows.stop == file.metadata.num_rows:
        about += parquet_text.metadata(file)
        if reason := parquet_text.hidden_picture(file, columns):
            yield _whole(name, stream, size, reason, Status.UNREADABLE, "parquet")
        elif not columns:
            table = _whole(name, stream, size, "a table without images", Status.SKIPPED, "parquet")
            table.texts += parquet_text.columns(file) if request.options.ships else []
            yield table


_READERS = {"tar": _tar, "zip": _zip, "parquet": _parquet}

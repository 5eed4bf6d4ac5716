"""From a file to its entries: the file itself, the members of an archive, or the cells of a Parquet file."""

import hashlib
import io
import posixpath
import zipfile
from collections.abc import Iterator
from typing import IO

from memscan.core.errors import MemscanError
from memscan.stores import ids, tars
from memscan.stores.decoders import sniff
from memscan.stores.entry import Entry, Request
from memscan.stores.items import CONTAINER, Status, Text

MAX_NESTING = 3
_ZIP_ENCRYPTED = 0x1  # a flag bit
MAX_UNKNOWN_BYTES = 256 * 2**20  # a larger entry is loaded only if it starts like an image


def entries(name: str, stream: IO[bytes], size: int, request: Request) -> Iterator[Entry]:
    """At least one entry, unless the request narrows them. `stream` must be seekable."""
    head = stream.read(sniff.HEAD_BYTES)
    kind = sniff.container(head, stream)
    if kind is None:
        if request.part == 0:
            yield _load(name, head, stream, size, request)
        return
    if request.depth >= MAX_NESTING:
        yield Entry(name, None, f"archives nested more than {MAX_NESTING} deep", format=kind)
        return
    if kind == "tar" and request.part:
        return
    stream.seek(0)
    count, held = 0, None
    about = [Text(f"{CONTAINER}gzip header", sniff.gzip_header(head).decode(errors="replace"))]
    try:
        # What a container says of itself goes with its last entry, so each is held until the next is found.
        for entry in _READERS[kind](name, stream, size, request, about):
            count += 1
            if held:
                yield held
            held = entry
    except MemscanError:
        raise
    except Exception as error:  # archive libraries raise errors of many kinds on damaged input
        if held:
            yield held
        # Every part meets the same damaged directory, and only the first reports it.
        if request.part == 0 or _directory_opens(kind, stream):
            reason = f"a truncated or damaged {kind} file: {count} entries were read ({type(error).__name__})"
            entry_name = f"{name}/part-{request.part}" if request.part else name
            yield _whole(entry_name, stream, size, reason, Status.UNREADABLE, kind)
        return
    if count == 0 and request.part == 0 and request.wanted is Request.wanted:
        held = _whole(name, stream, size, f"an empty {kind} file", Status.SKIPPED, kind)
    if held:
        held.texts += [text for text in about if text.text.strip() and request.options.ships and request.part == 0]
        yield held


def _directory_opens(kind: str, stream: IO[bytes]) -> bool:
    from memscan.stores import parquet

    try:
        (zipfile.ZipFile if kind == "zip" else parquet.open_file)(stream)
    except MemscanError:
        raise
    except Exception:
        return False
    return True


def _load(name: str, head: bytes, stream: IO[bytes], size: int, request: Request) -> Entry:
    limit = request.options.max_bytes
    if size > MAX_UNKNOWN_BYTES and not (sniff.image_format(head) or sniff.compression(head)):
        limit = min(limit, MAX_UNKNOWN_BYTES)
    if size > limit:
        return Entry(name, None, f"{size:,} bytes, over the limit of {limit:,} for a file of its kind")
    return Entry(name, head if len(head) < sniff.HEAD_BYTES else head + stream.read(size))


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
    entry = _load(name, stream.read(sniff.HEAD_BYTES), stream, size, request)
    if entry.data is not None and sniff.container(entry.data[: sniff.HEAD_BYTES], io.BytesIO(entry.data)):
        return entries(name, io.BytesIO(entry.data), len(entry.data), request.inner())
    return iter([entry])


def _tar(name: str, stream: IO[bytes], size: int, request: Request, about: list[Text]) -> Iterator[Entry]:
    names, files, links = ids.MemberNames(), set(), []
    notes: dict[str, None] = {}
    for header, content in tars.members(stream):
        notes |= dict.fromkeys(tars.notes(header))
        if header.isdir():
            continue
        member = f"{name}/{names.add(header.name)}"
        if header.issym() or header.islnk():
            links.append((member, tars.link_target(header)))
            continue
        files.add(posixpath.normpath(header.name))
        if not request.wanted(member):
            continue
        if content is None:
            yield Entry(member, b"", "not a regular file")
        else:
            yield from _member(member, content, header.size, request)
    about.append(Text(f"{CONTAINER}tar headers", "\n".join(notes)))
    for member, target in links:
        if target in files:
            yield Entry(member, b"", "a link to another member, which is read", Status.SKIPPED, "link")
        else:
            yield Entry(member, b"", "a link to something that is not a file of this archive", format="link")


def _zip(name: str, stream: IO[bytes], size: int, request: Request, about: list[Text]) -> Iterator[Entry]:
    with zipfile.ZipFile(stream) as archive:
        headers = [header for header in archive.infolist() if header.file_size or not header.is_dir()]
        if any(header.filename.endswith("/data.pkl") for header in headers):
            if request.part == 0:
                yield _whole(name, stream, size, "a PyTorch file, which isn't opened", Status.UNREADABLE, "pytorch")
            return
        comments = b"\n".join([archive.comment, *(header.comment for header in archive.infolist() if header.comment)])
        folders = [header.filename for header in archive.infolist() if header.is_dir()]
        about.append(Text(f"{CONTAINER}zip directory", "\n".join([comments.decode(errors="replace"), *folders])))
        names, share = ids.MemberNames(), request.share(len(headers))
        for index, header in enumerate(sorted(headers, key=lambda header: header.header_offset)):
            member = f"{name}/{names.add(header.filename)}"
            if index not in share or not request.wanted(member):
                continue
            try:
                with archive.open(header) as content:
                    found = _member(member, content, header.file_size, request)
            except MemscanError:
                raise
            except Exception as error:
                cause = (
                    "encrypted"
                    if header.flag_bits & _ZIP_ENCRYPTED
                    else f"damaged or oddly compressed ({type(error).__name__})"
                )
                found = iter([Entry(member, None, f"a zip member that is {cause}")])
            yield from found


def _parquet(name: str, stream: IO[bytes], size: int, request: Request, about: list[Text]) -> Iterator[Entry]:
    from memscan.stores import parquet, parquet_text

    file = parquet.open_file(stream)
    columns = parquet.image_columns(file)
    about += parquet_text.metadata(file)
    if columns:
        yield from parquet.cells(name, file, request)
    if request.part == 0:
        if reason := parquet_text.hidden_picture(file, columns):
            yield _whole(name, stream, size, reason, Status.UNREADABLE, "parquet")
        elif not columns:
            table = _whole(name, stream, size, "a table without images", Status.SKIPPED, "parquet")
            table.texts += parquet_text.columns(file) if request.options.ships else []
            yield table


_READERS = {"tar": _tar, "zip": _zip, "parquet": _parquet}

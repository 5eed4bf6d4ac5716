"""From a file to its entries: the file itself, the members of an archive, or the cells of a Parquet file."""

import hashlib
import io
import posixpath
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

from memscan.core.errors import MemscanError
from memscan.stores import ids
from memscan.stores.decoders import sniff
from memscan.stores.items import ReadOptions, Status

MAX_NESTING = 3
MAX_UNKNOWN_BYTES = 256 * 2**20  # a larger entry is loaded only if it starts like an image


@dataclass
class Entry:
    """The bytes that one sha256 covers. With a `reason`, what became of them is known without decoding."""

    id: str
    data: bytes | None
    reason: str | None = None
    status: Status = Status.UNREADABLE
    format: str = "unknown"
    subject: str | None = None
    digest: str | None = None  # of bytes that were too many to keep

    def sha256(self) -> str | None:
        return self.digest if self.data is None else hashlib.sha256(self.data).hexdigest()


@dataclass(frozen=True)
class Request:
    """Which entries of a file are asked for."""

    options: ReadOptions
    part: int = 0
    parts: int = 1
    wanted: Callable[[str], bool] = lambda entry: True  # also true of an archive that holds a wanted entry
    depth: int = 0

    def share(self, count: int) -> range:
        """This part's share of `count` members or row groups. The first part's is never empty."""
        return range(-(-count * self.part // self.parts), -(-count * (self.part + 1) // self.parts))

    def inner(self) -> "Request":
        return replace(self, part=0, parts=1, depth=self.depth + 1)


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
    count = 0
    try:
        for entry in _READERS[kind](name, stream, size, request):
            count += 1
            yield entry
    except MemscanError:
        raise
    except Exception as error:  # archive libraries raise errors of many kinds on damaged input
        # Every part meets the same damaged directory, and only the first reports it.
        if request.part == 0 or _directory_opens(kind, stream):
            reason = f"a truncated or damaged {kind} file: {count} entries were read ({type(error).__name__})"
            entry_name = f"{name}/part-{request.part}" if request.part else name
            yield _whole(entry_name, stream, size, reason, Status.UNREADABLE, kind)
        return
    if count == 0 and request.part == 0 and request.wanted is Request.wanted:
        yield _whole(name, stream, size, f"an empty {kind} file", Status.SKIPPED, kind)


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


def _tar(name: str, stream: IO[bytes], size: int, request: Request) -> Iterator[Entry]:
    closed = False

    class Header(tarfile.TarInfo):
        """tarfile takes a cut or damaged header for the end of the archive. This one doesn't."""

        @classmethod
        def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
            nonlocal closed
            try:
                header = super().fromtarfile(archive)
            except tarfile.HeaderError as error:
                closed |= isinstance(error, tarfile.EOFHeaderError)  # type: ignore[attr-defined]
                if not closed or not isinstance(error, tarfile.EOFHeaderError | tarfile.EmptyHeaderError):  # type: ignore[attr-defined]
                    raise tarfile.ReadError from error
                raise
            closed = False
            return header

        def _proc_member(self, archive: tarfile.TarFile) -> Any:
            if self.type in b"xgXLK" and self.size > 2**24:  # tarfile would load a long name of any size
                raise tarfile.ReadError
            return super()._proc_member(archive)  # type: ignore[misc]

    names, files, links = ids.MemberNames(), set(), []
    # ignore_zeros reads on past the closing blocks, so that archives joined with `cat` hide nothing.
    with tarfile.open(fileobj=sniff.unpacked(stream), mode="r:", tarinfo=Header, ignore_zeros=True) as archive:
        while (header := archive.next()) is not None:
            archive.members.clear()  # type: ignore[attr-defined]
            if header.isdir():
                continue
            member = f"{name}/{names.add(header.name)}"
            if header.issym() or header.islnk():
                folder = posixpath.dirname(header.name) if header.issym() else ""
                links.append((member, posixpath.normpath(posixpath.join(folder, header.linkname))))
                continue
            files.add(posixpath.normpath(header.name))
            if not request.wanted(member):
                continue
            if (content := archive.extractfile(header)) is None:
                yield Entry(member, b"", "not a regular file")
            else:
                yield from _member(member, content, header.size, request)
    for member, target in links:
        if target in files:
            yield Entry(member, b"", "a link to another member, which is read", Status.SKIPPED, "link")
        else:
            yield Entry(member, b"", "a link to something that is not a file of this archive", format="link")


def _zip(name: str, stream: IO[bytes], size: int, request: Request) -> Iterator[Entry]:
    with zipfile.ZipFile(stream) as archive:
        headers = [header for header in archive.infolist() if header.file_size or not header.is_dir()]
        if any(header.filename.endswith("/data.pkl") for header in headers):
            if request.part == 0:
                yield _whole(name, stream, size, "a PyTorch file, which isn't opened", Status.UNREADABLE, "pytorch")
            return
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
                cause = "encrypted" if header.flag_bits & 1 else f"damaged or oddly compressed ({type(error).__name__})"
                found = iter([Entry(member, None, f"a zip member that is {cause}")])
            yield from found


def _parquet(name: str, stream: IO[bytes], size: int, request: Request) -> Iterator[Entry]:
    from memscan.stores import parquet

    file = parquet.open_file(stream)
    if parquet.image_columns(file):
        yield from parquet.cells(name, file, request)
    if request.part == 0:
        if reason := parquet.hidden_picture(file):
            yield _whole(name, stream, size, reason, Status.UNREADABLE, "parquet")
        elif not parquet.image_columns(file):
            yield _whole(name, stream, size, "a table without images", Status.SKIPPED, "parquet")


_READERS = {"tar": _tar, "zip": _zip, "parquet": _parquet}

"""Open listed files, and notice those that are no longer what was listed."""

import errno
import io
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from memscan.core.errors import MemscanError
from memscan.storage import s3
from memscan.storage.location import READ_BUFFER, Location, size_and_version
from memscan.stores.ahead import map_ahead
from memscan.stores.detached import Opener
from memscan.stores.items import Listed
from memscan.stores.store import Store

PREFETCH_BYTES = 4 * 2**20  # an S3 object up to this size is fetched whole, ahead of its turn
UNLISTED = -1  # the size of a file that is read without a listing

# Faults of one file. Any other error of the operating system means that the store itself is failing.
_FILE_FAULTS = {errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.EPERM, errno.ELOOP, errno.ENAMETOOLONG, errno.ENXIO}


@dataclass
class Source:
    listed: Listed
    stream: BinaryIO | None = None
    size: int = 0
    version: str = ""
    problem: str | None = None  # why there is no stream
    opener: Opener | None = None

    def changed(self) -> bool:
        raw = getattr(self.stream, "raw", None)
        if isinstance(raw, s3.Download) and len(raw.versions) > 1:
            return True
        if isinstance(raw, _LocalFile) and size_and_version(os.fstat(raw.fileno())) != (self.size, self.version):
            return True
        if self.listed.size == UNLISTED:
            return self.stream is None
        return (self.size, self.version) != (self.listed.size, self.listed.version)


class _LocalFile(io.FileIO):
    """Its read errors are MemscanError, so that a failing disk is never taken for a damaged archive."""

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        try:
            return super().readinto(buffer)
        except OSError as error:
            raise MemscanError(f"can't read {self.name}: {error.strerror}") from error


def open_sources(store: Store, files: Iterable[Listed]) -> Iterator[Source]:
    """Each file in turn, closed when the next is asked for."""
    places = [(listed, store.locate(listed.file)) for listed in files]
    local = all(place.is_local for _, place in places)
    opener = partial(open_other, store)
    for source in (map if local else map_ahead)(lambda pair: _open(*pair), places):
        if source.stream is None and source.listed.size > 0 and not store.base.exists():
            raise MemscanError(f"the store {store.uri} has disappeared")
        try:
            source.opener = opener
            yield source
        finally:
            if source.stream is not None:
                source.stream.close()


@contextmanager
def open_other(store: Store, file: str, is_partner: bool) -> Iterator[tuple[BinaryIO, int] | None]:
    """An Opener. A folder holds whatever lies in it, and other stores only their files and those files' partners."""
    allowed = is_partner or store.kind == "folder"
    source = _open(Listed(file, UNLISTED, ""), store.locate(file)) if allowed else None
    if source is None or source.stream is None:
        yield None
    else:
        with source.stream:
            yield source.stream, source.size


def _open(listed: Listed, place: Location) -> Source:
    if not place.is_local:
        return _open_remote(listed, place)
    try:
        # Without O_NONBLOCK, opening a named pipe would wait for a writer.
        raw = _LocalFile(place.uri, opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK))
    except IsADirectoryError:
        return Source(listed, problem="a folder that can't be listed")
    except OSError as error:
        if error.errno not in _FILE_FAULTS:
            raise MemscanError(f"can't read {place}: {error.strerror}") from error
        size, version = place.stat() or (0, "")
        broken = os.path.islink(place.uri) and not version
        return Source(listed, None, size, version, "a broken link" if broken else f"can't be opened: {error.strerror}")
    status = os.fstat(raw.fileno())
    if not stat.S_ISREG(status.st_mode):
        raw.close()
        return Source(listed, problem="not a regular file")
    return Source(listed, io.BufferedReader(raw, 2**16), *size_and_version(status))


def _open_remote(listed: Listed, place: Location) -> Source:
    try:
        size = listed.size
        if not 0 <= size <= PREFETCH_BYTES:
            download = s3.Download(place.uri)
            if download.size > PREFETCH_BYTES:
                return Source(listed, io.BufferedReader(download, READ_BUFFER), download.size, min(download.versions))
        response = s3.call("get_object", place.uri)
    except FileNotFoundError:
        return Source(listed, problem=f"can't be opened: {os.strerror(errno.ENOENT)}")
    return Source(listed, io.BytesIO(response["Body"]), len(response["Body"]), s3.etag(response))

"""Requests to S3. A lasting error leaves as one line without credentials, and a missing key as FileNotFoundError."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from memscan.core.errors import MemscanError
from memscan.storage.errors import ConditionFailedError

PART_BYTES = 32 * 2**20  # S3 allows 10,000 parts, so an object can have 335 GB


@contextmanager
def _filesystem(uri: str) -> Iterator[Any]:
    from memscan.storage import s3_client

    with s3_client.plain_errors(uri):
        environment = frozenset((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))
        yield s3_client.connect(os.getpid(), environment)


def split(uri: str) -> tuple[str, str]:
    """The bucket and the key."""
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return bucket, key


def call(operation: str, uri: str, **arguments: Any) -> dict[str, Any]:
    """One request about `uri`. The `Body` of the answer is bytes."""
    bucket, key = split(uri)
    if operation != "delete_objects":
        arguments["Key"] = key
    with _filesystem(uri) as filesystem:
        response = filesystem.call_s3(operation, Bucket=bucket, **arguments)
    # Servers that keep real folders answer for them as if they were empty objects, but give no ETag.
    if response.get("ContentLength") == 0 and not etag(response):
        raise FileNotFoundError(uri)
    return response


def etag(response: dict[str, Any]) -> str:
    return response.get("ETag", "").strip('"')


def pages(uri: str, stem: str = "", **arguments: Any) -> Iterator[dict[str, Any]]:
    """The listing of the keys inside the folder `uri` whose names start with `stem`."""
    from fsspec.asyn import sync

    bucket, key = split(uri)
    with _filesystem(uri) as filesystem:
        paginator = filesystem.s3.get_paginator("list_objects_v2")
        listing = aiter(paginator.paginate(Bucket=bucket, Prefix=f"{key}/{stem}" if key else stem, **arguments))
        while page := sync(filesystem.loop, anext, listing, None):
            yield page


def objects(uri: str, stem: str = "") -> Iterator[tuple[str, int, str]]:
    """Each object inside the folder `uri`: its key from there on, its size and its ETag."""
    key = split(uri)[1]
    start = len(key) + 1 if key else 0
    for page in pages(uri, stem):
        for found in page.get("Contents", ()):
            yield found["Key"][start:], found["Size"], etag(found)


class Download(io.RawIOBase):
    """A seekable object, read in ranges. `versions` holds every ETag that was served."""

    def __init__(self, uri: str) -> None:
        head = call("head_object", uri)
        self.uri, self.size, self.versions, self.position = uri, head["ContentLength"], {etag(head)}, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = max(0, offset + (0, self.position, self.size)[whence])
        return self.position

    def readall(self) -> bytes:
        return self._fetch(self.size)

    def readinto(self, buffer: Any) -> int:
        data = self._fetch(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _fetch(self, count: int) -> bytes:
        end = min(self.position + count, self.size)
        if end <= self.position:
            return b""
        try:
            response = call("get_object", self.uri, Range=f"bytes={self.position}-{end - 1}")
        except (FileNotFoundError, ConditionFailedError):
            self.versions.add("")
            raise OSError("it was removed or replaced while it was read") from None
        self.versions.add(etag(response))
        self.position += len(response["Body"])
        return response["Body"]


class _Upload(io.RawIOBase):
    """Closing s3fs's file would publish it, and some libraries close their stream even when they fail."""

    def __init__(self, uri: str) -> None:
        with _filesystem(uri) as filesystem:
            self.uri, self.file = uri, filesystem.open(uri, "wb", block_size=PART_BYTES)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.file.tell()

    def write(self, data: Any) -> int:
        with _filesystem(self.uri):
            return self.file.write(data)


@contextmanager
def upload(uri: str) -> Iterator[Any]:
    """A stream that becomes the object `uri` only if the block ends without an error."""
    stream = _Upload(uri)
    try:
        yield stream
        with _filesystem(uri):
            stream.file.close()
    except BaseException:
        stream.file.closed = True  # or the garbage collector would close it
        with suppress(MemscanError, FileNotFoundError), _filesystem(uri):
            stream.file.discard()
        raise

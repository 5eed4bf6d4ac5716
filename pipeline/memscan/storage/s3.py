"""Requests to S3. Passing errors are retried here, and lasting ones leave as one line without credentials."""

import asyncio
import functools
import io
import os
import random
import time
from collections.abc import Iterator
from typing import Any

from memscan.core.errors import InputError, MemscanError

ATTEMPTS = 6
FIRST_PAUSE = 0.25  # seconds, doubled after each attempt
PATIENCE = 120  # seconds after which no new attempt starts
REQUEST_SECONDS = 300  # to send a request, which the socket's read timeout doesn't cover
CONNECTIONS = 32
PART_BYTES = 16 * 2**20

_PASSING_CODES = {"RequestTimeout", "SlowDown", "Throttling", "ConditionalRequestConflict", "OperationAborted"}


class ConditionFailedError(MemscanError):
    """The object was not in the state that a conditional request asked for."""


class NotSupportedError(MemscanError):
    """The server lacks a feature."""


@functools.cache
def _connect(process: int, settings: frozenset[tuple[str, str]]) -> Any:
    """The arguments are only the cache's key: a forked process or new settings need a new client."""
    import s3fs
    from botocore.handlers import add_expect_header

    config = {
        "connect_timeout": 10,
        "read_timeout": 45,
        "max_pool_connections": CONNECTIONS,
        "retries": {"total_max_attempts": 1},
        # Many S3-compatible servers reject the optional checksum trailers.
        "request_checksum_calculation": "when_required",
    }
    filesystem = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True, config_kwargs=config)
    # aiohttp would wait without end for a "100 Continue" that some proxies never send.
    filesystem.connect().meta.events.unregister("before-call.s3", add_expect_header)
    return filesystem


def split(uri: str) -> tuple[str, str]:
    """The bucket and the key."""
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return bucket, key


async def _send(client: Any, operation: str, arguments: dict[str, Any]) -> dict[str, Any]:
    response = await asyncio.wait_for(getattr(client, operation)(**arguments), REQUEST_SECONDS)
    if "Body" in response:  # read here, so that a connection lost halfway is retried too
        body = response["Body"]
        try:
            response["Body"] = await body.read()
        finally:
            body.close()
    return response


def call(operation: str, uri: str, **arguments: Any) -> dict[str, Any]:
    """One request about `uri`. A missing key is FileNotFoundError."""
    import aiohttp
    from botocore import exceptions
    from fsspec.asyn import sync

    passing = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)
    bucket, key = split(uri)
    arguments["Bucket"] = bucket
    if operation not in ("list_objects_v2", "delete_objects"):
        arguments["Key"] = key
    deadline = time.monotonic() + PATIENCE
    for attempt in range(1, ATTEMPTS + 1):
        try:
            settings = frozenset((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))
            filesystem = _connect(os.getpid(), settings)
            response = sync(filesystem.loop, _send, filesystem.s3, operation, arguments)
        except exceptions.ClientError as error:
            cause = _passing_cause(error.response, uri)
        except (*passing, aiohttp.ClientError, OSError, TimeoutError) as error:
            cause = type(error).__name__
        except (exceptions.BotoCoreError, ValueError) as error:
            # Only the kind of error is named: the library's own text may quote the endpoint or a key.
            kind = type(error).__name__
            raise InputError(f"can't use {uri} ({kind}): check the name, AWS credentials and endpoint") from None
        else:
            # Servers that keep real folders answer for them as if they were empty objects, but give no ETag.
            if response.get("ContentLength") == 0 and not etag(response):
                raise FileNotFoundError(uri)
            return response
        if attempt == ATTEMPTS or time.monotonic() > deadline:
            break
        time.sleep(FIRST_PAUSE * 2 ** (attempt - 1) * random.uniform(0.5, 1))
    raise MemscanError(f"can't reach {uri}: S3 still failed after {attempt} attempts ({cause})")


def _passing_cause(response: dict[str, Any], uri: str) -> str:
    """The code of an error that is worth another try. Any other is raised."""
    code = response.get("Error", {}).get("Code", "")
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    if code == "NoSuchBucket":
        raise InputError(f"the bucket of {uri} doesn't exist") from None
    if status == 404:
        raise FileNotFoundError(uri) from None
    if status in (401, 403):
        raise InputError(f"S3 refused access to {uri} ({code}): check the AWS credentials and their rights") from None
    if status in (412, 416):
        raise ConditionFailedError(f"{uri} changed while it was in use") from None
    if status == 501:
        raise NotSupportedError(f"the S3 server of {uri} doesn't support a request ({code})") from None
    if status < 500 and status not in (408, 429) and code not in _PASSING_CODES:
        raise MemscanError(f"S3 rejected a request for {uri} ({code})") from None
    return code or str(status)


def etag(response: dict[str, Any]) -> str:
    return response.get("ETag", "").strip('"')


def pages(uri: str, stem: str = "", **arguments: Any) -> Iterator[dict[str, Any]]:
    """The listing of the keys inside the folder `uri` whose names start with `stem`."""
    key = split(uri)[1]
    arguments["Prefix"] = f"{key}/{stem}" if key else stem
    while True:
        page = call("list_objects_v2", uri, **arguments)
        yield page
        if not page.get("IsTruncated"):
            return
        arguments["ContinuationToken"] = page["NextContinuationToken"]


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


class Upload(io.RawIOBase):
    """An object written in parts, which appears only on `commit`."""

    def __init__(self, uri: str) -> None:
        self.uri, self.pending, self.written = uri, bytearray(), 0
        self.upload_id: str | None = None
        self.parts: list[dict[str, Any]] = []

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.written

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        for start in range(0, len(view), PART_BYTES):
            self.pending += view[start : start + PART_BYTES]
            # S3 allows 10,000 parts, so they grow with the object.
            if len(self.pending) >= PART_BYTES * (1 + len(self.parts) // 500):
                self._send_part()
        self.written += len(view)
        return len(view)

    def _send_part(self) -> None:
        self.upload_id = self.upload_id or call("create_multipart_upload", self.uri)["UploadId"]
        number = len(self.parts) + 1
        part = call("upload_part", self.uri, UploadId=self.upload_id, PartNumber=number, Body=bytes(self.pending))
        self.parts.append({"PartNumber": number, "ETag": part["ETag"]})
        self.pending.clear()

    def commit(self) -> None:
        if self.upload_id is None:
            call("put_object", self.uri, Body=bytes(self.pending))
            return
        if self.pending:
            self._send_part()
        call("complete_multipart_upload", self.uri, UploadId=self.upload_id, MultipartUpload={"Parts": self.parts})

    def abort(self) -> None:
        if self.upload_id is not None:
            call("abort_multipart_upload", self.uri, UploadId=self.upload_id)

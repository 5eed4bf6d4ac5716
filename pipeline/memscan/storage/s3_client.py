"""The s3fs client, and when botocore repeats a request. It is slow to import, so only the first request does."""

import asyncio
import functools
import logging
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import aiohttp
import s3fs
from aiobotocore.httpsession import AIOHTTPSession
from botocore import exceptions
from botocore.handlers import add_expect_header
from botocore.parsers import ResponseParserError

from memscan.core.errors import InputError, MemscanError
from memscan.storage.errors import ConditionFailedError, NotSupportedError

OUTAGE_SECONDS = 120  # the longest outage that a request outlasts
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 10
CONNECT_SECONDS, READ_SECONDS, SEND_SECONDS = 10, 45, 300
CONNECTIONS = 32
_ATTEMPTS_BEFORE_WARNING = 6  # about ten seconds

_TRANSIENT_CODES = {"RequestTimeout", "SlowDown", "Throttling", "ConditionalRequestConflict", "OperationAborted"}
_TRANSIENT_STATUSES = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS, *range(500, 600)}
_TRANSIENT_STATUSES -= {HTTPStatus.NOT_IMPLEMENTED}
_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    aiohttp.ClientError,
    OSError,
)


class _Session(AIOHTTPSession):
    async def send(self, request: Any) -> Any:
        """aiohttp's read timeout starts once a request is sent, so alone it misses a server that stops reading."""
        return await asyncio.wait_for(super().send(request), SEND_SECONDS)


class _FileSystem(s3fs.S3FileSystem):
    retries = 1  # botocore retries, and attempts here would multiply its own

    def split_path(self, path: str) -> tuple[str, str, None]:
        """s3fs would cut a key at "?versionId="."""
        bucket, _, key = path.removeprefix("s3://").partition("/")
        return bucket, key, None


@functools.cache
def connect(process: int, environment: frozenset[tuple[str, str]]) -> Any:
    """The arguments are only the cache's key: a forked process or new AWS variables need a new client."""
    config = {
        "connect_timeout": CONNECT_SECONDS,
        "read_timeout": READ_SECONDS,
        "http_session_cls": _Session,
        "max_pool_connections": CONNECTIONS,
        "retries": {"total_max_attempts": 1},  # `_pause_before_retry` takes the place of the built-in rules
        "request_checksum_calculation": "when_required",  # many S3-compatible servers reject the optional trailers
    }
    filesystem = _FileSystem(
        use_listings_cache=False, skip_instance_cache=True, fixed_upload_size=True, config_kwargs=config
    )
    events = filesystem.connect().meta.events
    events.register("needs-retry.s3", _pause_before_retry)
    # aiohttp would wait without end for a "100 Continue" that some proxies never send.
    events.unregister("before-call.s3", add_expect_header)
    return filesystem


async def _pause_before_retry(
    attempts: int, response: Any, caught_exception: Exception | None, request_dict: dict[str, Any], **_: Any
) -> float | None:
    """Seconds until botocore repeats a request, or None if it shouldn't.

    Its own rules count attempts, not time, draw on a quota that parallel reads use up at once, and end before a
    download's body is read.
    """
    error, answer = caught_exception, response[1] if response else {}
    if "Body" in answer:
        try:
            async with (stream := answer["Body"]):
                answer["Body"] = await stream.read()
        except _NETWORK_ERRORS as cut:
            error = cut
    if not (isinstance(error, _NETWORK_ERRORS) or _is_transient(answer)):
        return None
    now, times = time.monotonic(), request_dict["context"]
    if times.get("attempt_started", now) > times.setdefault("outage_started", now) + OUTAGE_SECONDS:
        if error:
            raise error
        return None
    if attempts == _ATTEMPTS_BEFORE_WARNING:
        logging.getLogger(__name__).warning("S3 is busy or out of reach: trying for up to %s s", OUTAGE_SECONDS)
    pause = min(FIRST_PAUSE_SECONDS * 2**attempts, LONGEST_PAUSE_SECONDS) * random.uniform(0.5, 1)
    times["attempt_started"] = now + pause
    return pause


def _code_and_status(answer: dict[str, Any]) -> tuple[str, int]:
    return answer.get("Error", {}).get("Code", ""), answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def _is_transient(answer: dict[str, Any]) -> bool:
    code, status = _code_and_status(answer)
    return code in _TRANSIENT_CODES or status in _TRANSIENT_STATUSES


@contextmanager
def plain_errors(uri: str) -> Iterator[None]:
    """Only the kind of error is named: the libraries' own text may quote the endpoint or a key."""
    try:
        yield
    except (exceptions.ClientError, ResponseParserError, *_NETWORK_ERRORS) as error:
        # s3fs wraps a server's refusal in an OSError.
        refusal = next((each for each in (error, error.__cause__) if isinstance(each, exceptions.ClientError)), None)
        raise (_refused(uri, refusal.response) if refusal else _unreachable(uri, type(error).__name__)) from None
    except (exceptions.BotoCoreError, ValueError) as error:
        kind = type(error).__name__
        raise InputError(f"can't use {uri} ({kind}): check the name, AWS credentials and endpoint") from None


def _unreachable(uri: str, cause: str) -> MemscanError:
    return MemscanError(f"can't reach {uri}: S3 still failed after retries ({cause})")


def _refused(uri: str, answer: dict[str, Any]) -> Exception:
    code, status = _code_and_status(answer)
    if code == "NoSuchBucket":
        return InputError(f"the bucket of {uri} doesn't exist")
    match status:
        case HTTPStatus.NOT_FOUND:
            return FileNotFoundError(uri)
        case HTTPStatus.UNAUTHORIZED | HTTPStatus.FORBIDDEN:
            return InputError(f"S3 refused access to {uri} ({code}): check the AWS credentials and their rights")
        case HTTPStatus.PRECONDITION_FAILED | HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return ConditionFailedError(f"{uri} changed while it was in use")
        case HTTPStatus.NOT_IMPLEMENTED:
            return NotSupportedError(f"the S3 server of {uri} doesn't support a request ({code})")
    if _is_transient(answer):
        return _unreachable(uri, code or str(status))
    return MemscanError(f"S3 rejected a request for {uri} ({code})")

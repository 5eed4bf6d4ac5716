"""One writer at a time for an output folder, without a lock that outlives a killed process."""

import fcntl
import json
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from memscan.core.errors import InputError, MemscanError
from memscan.storage import s3
from memscan.storage.errors import ConditionFailedError, NotSupportedError
from memscan.storage.location import Location

LOCK_NAME = ".memscan.lock"
LEASE_SECONDS = 20.0
_RENEWALS_PER_LEASE = 10


def exclusive(out: Location, lease_seconds: float = LEASE_SECONDS) -> AbstractContextManager[None]:
    """Hold `out` for the length of a block. InputError if a living process holds it."""
    return _flock(out) if out.is_local else _lease(out, lease_seconds)


def _busy(out: Location) -> InputError:
    return InputError(f"another memscan run is writing to {out}")


@contextmanager
def _flock(out: Location) -> Iterator[None]:
    out.mkdir()
    path = (out / LOCK_NAME).path
    while True:
        with out.failing("lock"):
            handle = path.open("ab")
        with handle:
            with out.failing("lock"):
                try:
                    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise _busy(out) from None
            if not os.fstat(handle.fileno()).st_nlink:
                continue  # its last holder removed it between our opening and our locking
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


class _Lease:
    """An object that its holder keeps rewriting. Others watch it for change, so no two clocks need agree."""

    def __init__(self, out: Location, seconds: float) -> None:
        self.out, self.uri, self.seconds = out, str(out / LOCK_NAME), seconds
        self.owner, self.renewals, self.lost = uuid.uuid4().hex, 0, False

    def read(self) -> tuple[str | None, dict]:
        """The ETag and the content."""
        try:
            response = s3.call("get_object", self.uri)
            return response["ETag"], json.loads(response["Body"])
        except FileNotFoundError:
            return None, {}
        except ValueError:
            raise InputError(f"{self.uri} is not a lock that memscan wrote") from None

    def write(self, over: str | None) -> None:
        """Write unless the object changed since it had the ETag `over`. The caller reads back who won."""
        self.renewals += 1
        body = json.dumps({"format_version": 1, "owner": self.owner, "beat": self.renewals, "seconds": self.seconds})
        condition = {"IfMatch": over} if over else {"IfNoneMatch": "*"}
        try:
            with suppress(ConditionFailedError, FileNotFoundError):
                s3.call("put_object", self.uri, Body=body.encode(), **condition)
        except NotSupportedError:
            s3.call("put_object", self.uri, Body=body.encode())
            time.sleep(self.seconds / _RENEWALS_PER_LEASE)  # lets another run's write land before the reading back

    def take(self) -> None:
        version, held = self.read()
        deadline = time.monotonic() + held.get("seconds", 0)
        while version and time.monotonic() < deadline:
            time.sleep(held["seconds"] / _RENEWALS_PER_LEASE / 2)
            latest = self.read()[0]
            if latest not in (version, None):
                raise _busy(self.out)
            version = latest
        self.write(version)
        if self.read()[1].get("owner") != self.owner:
            raise _busy(self.out)

    def renew_until(self, stop: threading.Event) -> None:
        while not stop.wait(self.seconds / _RENEWALS_PER_LEASE):
            with suppress(MemscanError):  # an outage is the scan's to report; the next renewal tries again
                version, held = self.read()
                if held.get("owner", self.owner) != self.owner:
                    self.lost = True
                    return
                self.write(version)

    def release(self) -> None:
        self.lost |= self.read()[1].get("owner", self.owner) != self.owner
        if not self.lost:
            s3.call("delete_object", self.uri)


@contextmanager
def _lease(out: Location, seconds: float) -> Iterator[None]:
    lease, stop = _Lease(out, seconds), threading.Event()
    lease.take()
    heartbeat = threading.Thread(target=lease.renew_until, args=(stop,), daemon=True)
    heartbeat.start()
    try:
        yield
    finally:
        stop.set()
        heartbeat.join()
        with suppress(MemscanError):  # a lease that can't be removed lapses
            lease.release()
    if lease.lost:
        raise MemscanError(f"another memscan run took over {out} while this one was stalled")

"""Decode in a child process, so that a file that crashes or hangs a decoder costs only itself."""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Self

from memscan.core.errors import MemscanError
from memscan.stores.decoders import Decoded, decode
from memscan.stores.items import ReadOptions

TIMEOUT_SECONDS = 600
_ATTEMPTS = 2  # the first death may be no fault of the file's


class ChildDecoder:
    def __init__(self) -> None:
        self.child: subprocess.Popen | None = None

    def decode(self, name: str, data: bytes, options: ReadOptions) -> Decoded:
        for _ in range(_ATTEMPTS):
            child = self.child = self.child or _start()
            assert child.stdin and child.stdout
            watchdog = threading.Timer(TIMEOUT_SECONDS, child.kill)
            watchdog.start()
            try:
                pickle.dump((name, data, options), child.stdin)
                child.stdin.flush()
                outcome = pickle.load(child.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                self.close()
                continue
            finally:
                watchdog.cancel()
            if isinstance(outcome, MemscanError):
                raise outcome
            return outcome
        return Decoded("unknown", reason=f"it crashes or hangs the decoder (exit status {child.returncode})")

    def close(self) -> None:
        if self.child is not None:
            self.child.kill()
            with suppress(OSError, ValueError):
                self.child.communicate()
            self.child.wait()
            self.child = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _start() -> subprocess.Popen:
    # A Ray worker may have found memscan through a path that only its own sys.path holds.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-m", __name__]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
    if child.stdout is None or not child.stdout.read(1):
        raise MemscanError(f"can't start a process for decoding (exit status {child.wait()})")
    return child


def _serve() -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold pixels
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a codec prints must not reach the replies
    replies.write(b"!")
    while replies.flush() or sys.stdin.buffer.peek(1):  # type: ignore[union-attr,func-returns-value]
        try:
            pickle.dump(decode(*pickle.load(sys.stdin.buffer)), replies)
        except MemscanError as error:
            pickle.dump(error, replies)


if __name__ == "__main__":
    _serve()

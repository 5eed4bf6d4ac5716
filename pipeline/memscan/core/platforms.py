"""Where memscan runs. pip checks Python's version, but has no way to refuse an operating system."""

import sys

from memscan.core.errors import InputError

_ADVICE = {
    "darwin": "on macOS, FAISS and torch each load an OpenMP runtime and crash. Use a Linux container or machine",
    "win32": "on Windows, use WSL 2",
}


def require_linux() -> None:
    if sys.platform != "linux":
        raise InputError(f"memscan runs only on Linux: {_ADVICE.get(sys.platform, f'this is {sys.platform}')}")

"""Run as a script: waits until its input closes, then kills the processes that it was given, and their children.

If a scan is killed outright, the agents of its private Ray wait a minute for the rest of it to come back.
"""

import sys
from contextlib import suppress

import psutil


def main() -> None:
    watched = []
    for pid in map(int, sys.argv[1:]):
        with suppress(psutil.Error):
            watched.append(psutil.Process(pid))  # it remembers the start time, so a reused id is never killed
    sys.stdin.read()
    for parent in watched:
        with suppress(psutil.Error):
            for process in [*parent.children(recursive=True), parent]:
                with suppress(psutil.Error):
                    process.kill()


if __name__ == "__main__":
    main()

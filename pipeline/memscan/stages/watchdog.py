"""Run as a script with a private Ray's home folder and process ids: once its input closes, it kills that Ray.

If a scan is killed outright, Ray's agents and any workers that were just starting wait a minute for the rest of it.
"""

import sys
from contextlib import suppress

import psutil


def main(home: str, *pids: str) -> None:
    watched = []
    for pid in pids:
        with suppress(psutil.Error):
            watched.append(psutil.Process(int(pid)))  # it remembers the start time, so a reused id is never killed
    sys.stdin.read()
    # Workers start later than this script. Only that Ray's processes have that home folder.
    watched += [each for each in psutil.process_iter(["environ"]) if (each.info["environ"] or {}).get("HOME") == home]
    for process in watched:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])

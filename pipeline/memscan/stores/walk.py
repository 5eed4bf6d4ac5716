"""List a local folder tree or an S3 prefix in a fixed order."""

import os
import stat
from collections.abc import Iterator

from memscan.storage import s3
from memscan.storage.location import Location, size_and_version
from memscan.stores import globs, ids
from memscan.stores.items import Listed


def walk(base: Location, pattern: str = "**") -> Iterator[Listed]:
    state = globs.start(pattern)
    if base.is_local:
        with base.failing("list"):
            yield from _LocalWalk(base, state).folder(str(base / ""), "", state, ())
        return
    found = s3.objects(str(base), globs.MAGIC.split(pattern)[0])
    # An empty object whose key ends in a slash only marks a folder.
    files = (row for row in found if (row[1] or row[0][-1:] not in "/") and globs.matches(state, row[0]))
    yield from (Listed(*row) for row in ids.escape_sorted(files))


class _LocalWalk:
    """Follows links, and enters each folder once however many links lead to it."""

    def __init__(self, base: Location, state: globs.State) -> None:
        self.whole_tree = str(base.resolved() / "") if state is globs.EVERYTHING else None
        self.entered: set[tuple[str, globs.State]] = set()

    def folder(self, path: str, prefix: str, state: globs.State, above: tuple[str, ...]) -> Iterator[Listed]:
        real = os.path.join(os.path.realpath(path), "")
        if real in above:
            return
        if not self.whole_tree or not real.startswith(self.whole_tree):
            if (real, state) in self.entered:
                return
            self.entered.add((real, state))
        elif real != self.whole_tree + ids.unescape(prefix):
            return  # a link to a folder that is listed under its own name
        try:
            with os.scandir(path) as found:
                names = [entry.name + "/" if _is_folder(entry) else entry.name for entry in found]
        except OSError:
            if not above:
                raise
            yield Listed(ids.escape(ids.unescape(prefix[:-1])), 0, "")  # read later as `unreadable`
            return
        names.sort()
        for name in names:
            below = globs.step(state, name.removesuffix("/"))
            if name[-1] == "/":
                if below:
                    yield from self.folder(path + name, prefix + ids.escape(name), below, (*above, real))
            elif below is globs.EVERYTHING:
                yield Listed(prefix + ids.escape(name), *_size_and_version(path + name))


def _is_folder(entry: os.DirEntry) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads back to itself
        return False


def _size_and_version(path: str) -> tuple[int, str]:
    try:
        status = os.stat(path)
    except OSError:
        return 0, ""
    return size_and_version(status) if stat.S_ISREG(status.st_mode) else (0, "")

"""A set of images: what kind of place it is, and which files it holds."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from memscan.core.errors import InputError
from memscan.storage.location import Location
from memscan.stores import detached, globs, ids
from memscan.stores.ahead import map_ahead
from memscan.stores.items import Listed
from memscan.stores.manifests import MANIFEST_SUFFIXES, manifest_rows
from memscan.stores.walk import walk


@dataclass(frozen=True)
class Store:
    kind: Literal["folder", "glob", "file", "manifest"]
    root: Location  # the folder, file, manifest or pattern that the user named
    base: Location  # the folder that ids start from

    @property
    def uri(self) -> str:
        return str(self.root)

    @property
    def _pattern(self) -> str:
        return self.uri.removeprefix(str(self.base / ""))

    def files(self) -> Iterator[Listed]:
        return walk(self.base) if self.kind == "folder" else self._with_partners(self._named_files())

    def _with_partners(self, files: Iterator[Listed]) -> Iterator[Listed]:
        """To name a detached header or its data file is to name both."""
        named: dict[str, str | None] = {}
        for listed in files:
            if detached.partners(listed.file):
                named[listed.file] = listed.subject
            yield listed
        others = {
            other: subject for file, subject in named.items() for other in detached.partners(file) if other not in named
        }
        yield from (listed for listed in self._stats(iter(others.items())) if listed.version)

    def _named_files(self) -> Iterator[Listed]:
        if self.kind == "glob" and globs.WILDCARD.search(self._pattern):
            return walk(self.base, self._pattern)
        if self.kind == "manifest":
            rows = ids.escape_sorted(manifest_rows(self.root, self._exists))
        else:  # a shard that braces name is expected, so a missing one is listed and becomes a gap
            names = globs.expand_braces(self._pattern) if self.kind == "glob" else [self.root.name]
            rows = ((ids.escape(name), None) for name in names)
        return self._look_up(rows)

    def _stats(self, rows: Iterator[tuple]) -> Iterator[Listed]:
        def look_up(row: tuple) -> Listed:
            return Listed(row[0], *(self.locate(row[0]).stat() or (0, "")), row[1])

        return (map if self.base.is_local else map_ahead)(look_up, rows)

    def _look_up(self, rows: Iterator[tuple]) -> Iterator[Listed]:
        for listed in self._stats(rows):
            if not listed.version and (folder := self.locate(listed.file)).is_folder():
                for inner in walk(folder):  # such as a DICOM series
                    yield inner._replace(file=f"{listed.file.rstrip('/')}/{inner.file}", subject=listed.subject)
            else:
                yield listed

    def _exists(self, path: str) -> bool:
        return self.locate(ids.escape(path)).exists()

    def locate(self, file: str) -> Location:
        """Where a listed file lies."""
        name = ids.unescape(file)
        if self.kind != "manifest":
            return self.base / name
        # Windows writes backslashes, and macOS writes an accent apart from its letter.
        slashed = name.replace("\\", "/")
        spellings = dict.fromkeys([name, slashed, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))])
        found = filter(Location.exists, map(self._place, spellings if len(spellings) > 1 else ()))
        return next(found, None) or self._place(slashed)

    def _place(self, name: str) -> Location:
        if name.startswith("/") or "://" in name:
            return Location.of(name)
        if self.base.is_local:
            return self.base / name
        return Location("s3://" + os.path.normpath(str(self.base / name).removeprefix("s3://")))

    def overlaps(self, other: "Store | Location") -> bool:
        """Like `root.overlaps`, but also true for a place that a glob matches."""
        if isinstance(other, Store):
            return self.overlaps(other.root) or other.overlaps(self.root)
        inside = str(other.resolved()).removeprefix(str(self.base.resolved() / ""))
        if self.kind == "glob" and inside != str(other.resolved()):
            return self.root == other or globs.matches(globs.start(self._pattern), inside)
        return self.root.overlaps(other)


def open_store(spec: "str | Path | Location") -> Store:
    root = Location.of(spec)
    if root.is_folder():
        return Store("folder", root, root)
    if root.exists():
        return Store("manifest" if _is_manifest(root) else "file", root, root.parent)
    base, wild = root, False
    while globs.MAGIC.search(str(base)) and not base.is_folder():
        base, wild = base.parent, True
    if not wild or not base.is_folder():
        raise InputError(f"{root} doesn't exist")
    return Store("glob", root, base)


def _is_manifest(file: Location) -> bool:
    if file.stat() is None:
        raise InputError(f"{file} is neither a file nor a folder")
    if file.name.lower().endswith(MANIFEST_SUFFIXES):
        return True
    with file.open_read() as stream:
        if stream.read(4) != b"PAR1":
            return False
        from memscan.stores.parquet import holds_bytes

        return not holds_bytes(stream, file)

"""Find the releases, and name what is written about each."""

import logging
from dataclasses import dataclass

from memscan.core.errors import InputError
from memscan.storage.location import Location
from memscan.stores import ids

MARKER = "_SUCCESS"
_FINGERPRINT_DIGITS = 16

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Release:
    location: Location

    @property
    def name(self) -> str:
        return ids.escape(self.location.name)

    def folder(self, under: str, fingerprint: str) -> Location:
        return Location.of(under) / f"{self.name}-{fingerprint[:_FINGERPRINT_DIGITS]}"


def find_releases(uri: str) -> list[Release]:
    """The folders directly under `uri` that hold a marker, by name."""
    prefix = Location.of(uri)
    if prefix.is_local and not prefix.is_folder():  # on S3, a prefix exists only once something is in it
        raise InputError(f"{prefix} is not a folder of releases")
    ready = []
    for release in (Release(prefix / name) for name in prefix.names()):
        if (release.location / MARKER).stat() is not None:
            ready.append(release)
        else:
            log.info("%r: not audited, since it holds no %s", release.name, MARKER)
    if not ready:
        log.warning("No release under %s is ready", prefix)
    return ready

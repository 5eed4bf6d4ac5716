"""An entry of a store, and a request for some of a file's entries."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from memscan.stores.items import ReadOptions, Status, Text


@dataclass
class Entry:
    """The bytes that one sha256 covers. With a `reason`, what became of them is known without decoding."""

    id: str
    data: bytes | None
    reason: str | None = None
    status: Status = Status.UNREADABLE
    format: str = "unknown"
    subject: str | None = None
    digest: str | None = None  # of bytes that were too many to keep
    texts: list[Text] = field(default_factory=list)  # what its container says about it, in a release

    def sha256(self) -> str | None:
        return self.digest if self.data is None else hashlib.sha256(self.data).hexdigest()


@dataclass(frozen=True)
class Request:
    """Which entries of a file are asked for."""

    options: ReadOptions
    part: int = 0
    parts: int = 1
    wanted: Callable[[str], bool] = lambda entry: True  # also true of an archive that holds a wanted entry
    depth: int = 0

    def share(self, count: int) -> range:
        """This part's share of `count` members or row groups. The first part's is never empty."""
        return range(-(-count * self.part // self.parts), -(-count * (self.part + 1) // self.parts))

    def inner(self) -> "Request":
        return replace(self, part=0, parts=1, depth=self.depth + 1)

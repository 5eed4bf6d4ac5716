"""An entry of a store, a share of a large file, and a request for some of a file's entries."""

import hashlib
import pickle
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from memscan.stores.detached import Opener
from memscan.stores.items import BatchRows, ReadOptions, Status, Text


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
    problem: str | None = None  # why it can't ship, though it can be decoded
    texts: list[Text] = field(default_factory=list)  # what its container says about it, in a release
    rows: BatchRows | None = None  # if `data` holds only these rows of a batch, after its header
    header_bytes: int | None = None  # if `data` is a detached header of this length and then its data file

    def options(self, usual: ReadOptions) -> ReadOptions:
        """To decode `data` with."""
        return (
            replace(usual, rows=self.rows, header_bytes=self.header_bytes) if self.rows or self.header_bytes else usual
        )

    def sha256(self) -> str | None:
        return self.digest if self.digest or self.data is None else hashlib.sha256(self.data).hexdigest()


class Batch(NamedTuple):
    """What one pass over an .npy file of separate images found."""

    header: bytes
    sha256: str
    length: int
    row_bytes: int
    images_in_row: int
    fill: tuple[float, float] | None  # BatchRows explains these two
    channels_first: bool


@dataclass
class Share:
    """Some members or rows of a large file, with all that is needed to read them alone."""

    kind: str  # "tar", "zip", "parquet" or "npy"
    members: list[tuple[str, Any]] = field(default_factory=list)  # each one's name in an id, and its Span or ZipInfo
    rows: range = range(0)  # of a Parquet file or of `batch`
    batch: Batch | None = None  # the file itself, or the one member
    packed: bool = False  # the tar or the batch is compressed
    about: list[Text] = field(default_factory=list)  # the container's own text, if this share is to tell it
    links: list[tuple[str, bool]] = field(default_factory=list)  # of a tar, as `Directory.links` gives them

    def pack(self) -> bytes:
        return zlib.compress(pickle.dumps(self), 1)

    @staticmethod
    def unpack(packed: bytes) -> "Share | None":
        return pickle.loads(zlib.decompress(packed)) if packed else None


@dataclass(frozen=True)
class Request:
    """Which entries of a file are asked for."""

    options: ReadOptions
    part: int = 0
    share: Share | None = None  # the `part`-th of the file
    wanted: Callable[[str], bool] = lambda entry: True  # also true of an archive that holds a wanted entry
    depth: int = 0
    opener: Opener | None = None  # without it, a detached header has no data

    def inner(self) -> "Request":
        return replace(self, part=0, share=None, opener=None, depth=self.depth + 1)

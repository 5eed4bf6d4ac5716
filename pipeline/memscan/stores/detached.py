"""A header and its data file, as in `scan.mhd` and `scan.raw`.

The images are the header's, and their sha256 is of both files end to end: headers alone are often equal. The data file
is `skipped`, and goes wherever its header goes.
"""

import hashlib
import io
import posixpath
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import IO

from memscan.stores import ids
from memscan.stores.decoders import decoder_of, sniff
from memscan.stores.items import ReadOptions

DATA = "detached data"  # the format of a data file
REASON = "the data of a header, with which it is read"  # by which a report tells it
HEADER_SUFFIXES = (".mhd", ".nhdr", ".hdr", ".hdr.gz")
DATA_SUFFIXES = (".raw", ".zraw", ".img", ".dat", ".bin", ".raw.gz", ".raw.bz2", ".img.gz")
_MAX_HEADER_BYTES = 2**24

# Opens another entry of the same store or zip, and gives its size. It is told whether that is one of the `partners`.
Opener = Callable[[str, bool], AbstractContextManager[tuple[IO[bytes], int] | None]]


def partners(name: str) -> list[str]:
    """The names that the other file of its pair may have."""
    for own, others in ((HEADER_SUFFIXES, DATA_SUFFIXES), (DATA_SUFFIXES, HEADER_SUFFIXES)):
        if name.lower().endswith(own):
            length = next(len(suffix) for suffix in own if name.lower().endswith(suffix))
            return [name[:-length] + (suffix.upper() if name[-length:].isupper() else suffix) for suffix in others]
    return []


def data_of(name: str, header: bytes, options: ReadOptions, opener: Opener) -> tuple[bytes, bool] | None:
    """The bytes that a header points to, and whether their file is one of its `partners`. None if there are none."""
    for data_name in _data_names(name, header):
        is_partner = data_name in partners(name)
        with opener(data_name, is_partner) as found:
            if found and found[1] <= options.max_bytes:
                return found[0].read(found[1]), is_partner
    return None


def has_header(name: str, opener: Opener) -> bool:
    """Whether this is the data file that its header is read with."""
    for partner in partners(name) if name.lower().endswith(DATA_SUFFIXES) else ():
        with opener(partner, True) as found:
            header = found[0].read(found[1]) if found and found[1] <= _MAX_HEADER_BYTES else b""
        for data_name in _data_names(partner, header):
            if data_name == name:
                return True
            with opener(data_name, True) as earlier:  # `scan.img` is read, and `scan.img.gz` beside it is not
                if earlier:
                    break
    return False


def digest_of(head: bytes, rest: IO[bytes], size: int) -> str:
    digest, left = hashlib.sha256(head), size - len(head)
    while left > 0 and (chunk := rest.read(min(left, _MAX_HEADER_BYTES))):
        digest.update(chunk)
        left -= len(chunk)
    return digest.hexdigest()


def _data_names(name: str, header: bytes) -> Iterator[str]:
    """Where its data may be, in order. Never outside the header's own folder."""
    kind = sniff.image_format(header)
    unpacked = sniff.unpacked_head(io.BytesIO(header)) if name.lower().endswith(".hdr.gz") else b""
    if "analyze" in (kind, sniff.image_format(unpacked)):
        yield from (partner for partner in partners(name) if partner.lower().endswith((".img", ".img.gz")))
    elif kind in ("nrrd", "metaimage"):
        try:
            written = decoder_of(kind).data_file(header)
        except Exception:  # decoding it will say what is wrong
            return
        path = ids.escape(posixpath.normpath(written.replace("\\", "/"))) if written else ""
        if path and "\0" not in path and ":" not in path and path.split("/")[0] not in ("", ".", ".."):
            own = [partner for partner in partners(name) if partner.replace("\\", "/").rpartition("/")[2] == path]
            yield own[0] if own else posixpath.join(posixpath.dirname(name), path)

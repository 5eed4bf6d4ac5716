"""Tell formats by their first bytes. Names are not trusted."""

import bz2
import gzip
import lzma
import re
import tarfile
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import IO, cast

HEAD_BYTES = 4096
_COMPRESSION_BYTES = 16  # enough to tell each compression
_TAR_MAGIC_OFFSET = 257

_IMAGES = re.compile(
    b"|".join(
        b"(?P<%s>%s)" % pair
        for pair in {
            # First, since a DICOM file's preamble may hold a TIFF header. Old files lack the preamble.
            b"dicom": rb".{128}DICM|[\x02\x08]\0[\0-\x20]\0(?:UL|CS|UI|OB|SH|DA|.\0\0\0)",
            b"png": rb"\x89PNG\r\n\x1a\n",
            b"jpeg": rb"\xff\xd8\xff",
            b"tiff": rb"II[*+]\0|MM\0[*+]",
            b"webp": rb"RIFF....WEBP",
            b"gif": rb"GIF8[79]a",
            b"bmp": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
            b"npy": rb"\x93NUMPY",
            b"nifti": rb"(?:\x5c\x01\0\0|\0\0\x01\x5c).{340}n\+1\0|(?:\x1c\x02\0\0|\0\0\x02\x1c)n\+2\0",
            b"analyze": rb"(?:\x5c\x01\0\0.{36}[\1-\7]\0|\0\0\x01\x5c.{36}\0[\1-\7]).{306}|....ni2\0\r\n\x1a\n",
            b"nrrd": rb"NRRD000\d\r?\n",
            b"metaimage": rb"(?:[ \t]*\w+ *=[^\n]{0,999}\n){0,9}?[ \t]*(?:ObjectType *= *Image|NDims *= *\d)\s",
            b"mgh": rb"\0\0\0\x01(?:\0(?!\0\0\0)...){4}\0\0\0[\0\1\3\4\x0a]",
            b"jpeg2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
            b"avif": rb"....ftypavi[fs]",
            b"hdf5": rb"\x89HDF\r\n\x1a\n",
            b"pytorch": rb"PK\x03\x04.{26}[^/]{1,255}/data\.pkl",
            b"safetensors": rb'....\0\0\0\0\{\s*"',
        }.items()
    ),
    re.DOTALL,
)
_EMBEDDED = re.compile(
    rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff[\xc0-\xc4\xdb\xe0-\xef\xfe]|GIF8[79]a|RIFF....WEBP|\0\0\0\x0cjP  "
    rb"|\xff\x4f\xff\x51\0",
    re.DOTALL,
)
_GZIP_FIXED = 10  # bytes
_COMPRESSIONS = re.compile(rb"(?P<gzip>\x1f\x8b\x08)|(?P<bzip2>BZh[1-9]1AY&SY)|(?P<xz>\xfd7zXZ\0)")
_UNPACKERS = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_PACKERS: dict[str, Callable[[IO[bytes]], object]] = {
    "gzip": lambda out: gzip.GzipFile("", "wb", 6, out, mtime=0),  # no time, so that an export can be repeated
    "bzip2": lambda out: bz2.open(out, "wb"),  # noqa: SIM115
    "xz": lambda out: lzma.open(out, "wb"),  # noqa: SIM115
}


def image_format(head: bytes) -> str | None:
    found = _IMAGES.match(head)
    return found.lastgroup if found else None


def find_picture(data: bytes, start: int = 0) -> int | None:
    """Where the first encoded picture begins, among other bytes."""
    found = _EMBEDDED.search(data, start)
    return found.start() if found else None


def gzip_header(head: bytes) -> bytes:
    """Its optional fields, which often hold the name that the file had when it was packed."""
    if compression(head) != "gzip" or len(head) <= _GZIP_FIXED:
        return b""
    end = _GZIP_FIXED
    if head[3] & gzip.FEXTRA:
        end += 2 + int.from_bytes(head[end : end + 2], "little")
    for flag in (gzip.FNAME, gzip.FCOMMENT):
        if head[3] & flag:
            end = head.find(b"\0", end) + 1 or len(head)
    return head[_GZIP_FIXED:end]


def compression(head: bytes) -> str | None:
    found = _COMPRESSIONS.match(head)
    return found.lastgroup if found else None


def unpacked(stream: IO[bytes]) -> IO[bytes]:
    """The stream from its start, decompressed if it is compressed."""
    stream.seek(0)
    kind = compression(stream.read(_COMPRESSION_BYTES))
    stream.seek(0)
    return cast(IO[bytes], _UNPACKERS[kind](stream)) if kind else stream  # type: ignore[operator]


def packed(kind: str | None, out: IO[bytes]) -> AbstractContextManager[IO[bytes]]:
    """A stream that compresses into `out`, if `kind` is a compression."""
    return cast(AbstractContextManager[IO[bytes]], _PACKERS[kind](out)) if kind else nullcontext(out)


def container(head: bytes, stream: IO[bytes]) -> str | None:
    """Whether a stream, of which `head` was read, is a "tar", "zip" or "parquet" file."""
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return None if image_format(head) else "zip"
    if head.startswith(b"PAR1"):
        return "parquet"
    if compression(head):
        head = unpacked_head(stream)
    return "tar" if head.startswith(b"ustar", _TAR_MAGIC_OFFSET) else None


def unpacked_head(stream: IO[bytes]) -> bytes:
    """As much as a tar's first header, or nothing if it is damaged. The stream keeps its position."""
    position = stream.tell()
    try:
        return unpacked(stream).read(tarfile.BLOCKSIZE)
    except (OSError, EOFError, lzma.LZMAError, zlib.error):
        return b""
    finally:
        stream.seek(position)

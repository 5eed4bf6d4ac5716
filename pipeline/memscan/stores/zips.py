"""A zip file's directory, and its members read without that directory."""

import io
import struct
import zipfile
from typing import IO

from memscan.stores import ids
from memscan.stores.items import CONTAINER, Text

LOCAL_HEADER = struct.Struct("<26x2H")  # it ends in the lengths of the name and of the extra field, which follow it
_EMPTY = b"PK\x05\x06".ljust(22, b"\0")


def directory(stream: IO[bytes]) -> tuple[list[tuple[str, zipfile.ZipInfo]], Text]:
    """Each member's name in an id and its header, in the order of the file. Then the text that is in no id."""
    with zipfile.ZipFile(stream) as archive:
        headers, names = archive.infolist(), ids.MemberNames()
        comments = b"\n".join([archive.comment, *(header.comment for header in headers if header.comment)])
    folders = [header.filename for header in headers if header.is_dir()]
    files = [header for header in headers if header.file_size or not header.is_dir()]
    members = [(names.add(header.filename), header) for header in sorted(files, key=lambda file: file.header_offset)]
    return members, Text(f"{CONTAINER}zip directory", "\n".join([comments.decode(errors="replace"), *folders]))


def is_pytorch(members: list[tuple[str, zipfile.ZipInfo]]) -> bool:
    return any(header.filename.endswith("/data.pkl") for _, header in members)


def reader(stream: IO[bytes]) -> zipfile.ZipFile:
    """It opens any header of `directory`. An ordinary ZipFile would first read every line of the directory again."""
    archive = zipfile.ZipFile(io.BytesIO(_EMPTY))
    archive.fp = stream
    return archive


def data_offset(stream: IO[bytes], header: zipfile.ZipInfo) -> int:
    stream.seek(header.header_offset)
    return header.header_offset + LOCAL_HEADER.size + sum(LOCAL_HEADER.unpack(stream.read(LOCAL_HEADER.size)))

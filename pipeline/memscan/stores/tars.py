"""Read a tar's members strictly and in bounded memory. Nothing else in memscan uses tarfile's private names."""

import posixpath
import tarfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from memscan.stores import ids
from memscan.stores.decoders import sniff
from memscan.stores.items import CONTAINER, Text

MAX_HEADER_BYTES = 2**24  # of a long name or of extended attributes, which tarfile would load at any size
_EXTENDED_HEADERS = (
    *(tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE),
    *(tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK),
)
_PLAIN_ATTRIBUTES = ("path", "time", "size", "id")


class Span(NamedTuple):
    """Where a member's content lies in the unpacked archive."""

    offset: int
    size: int


class Directory:
    """A tar has none, so this is gathered while its `files` go by."""

    def __init__(self) -> None:
        self._paths: set[str] = set()
        self._links: list[tuple[str, str]] = []
        self._notes: dict[str, None] = {}

    def files(self, stream: IO[bytes]) -> Iterator[tuple[str, tarfile.TarInfo, tarfile.TarFile]]:
        """Each member that is no folder or link: its name in an id, its header, and the archive that can open it."""
        names = ids.MemberNames()
        for header, archive in _members(stream):
            self._notes |= dict.fromkeys(_notes(header))
            if header.issym() or header.islnk():
                self._links.append((names.add(header.name), link_target(header)))
            elif not header.isdir():
                self._paths.add(posixpath.normpath(header.name))
                yield names.add(header.name), header, archive

    def links(self) -> list[tuple[str, bool]]:
        """Each one's name in an id, and whether it leads to a file of this archive."""
        return [(name, target in self._paths) for name, target in self._links]

    def text(self) -> Text:
        return Text(f"{CONTAINER}tar headers", "\n".join(self._notes))


def _members(stream: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, tarfile.TarFile]]:
    """Each header, and the archive. A member's content must be read before the next is asked for.

    tarfile takes a cut or damaged header for the end of the archive. Here it is a ReadError.
    """
    library: Any = tarfile  # its kinds of HeaderError are not in its public interface
    after_closing_block = False

    class Header(tarfile.TarInfo):
        @classmethod
        def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
            nonlocal after_closing_block
            try:
                header = super().fromtarfile(archive)
            except tarfile.HeaderError as error:
                after_closing_block |= isinstance(error, library.EOFHeaderError)
                if not after_closing_block or not isinstance(error, library.EOFHeaderError | library.EmptyHeaderError):
                    raise tarfile.ReadError from error
                raise
            after_closing_block = False
            return header

        def _proc_member(self, archive: tarfile.TarFile) -> Any:
            if self.type in _EXTENDED_HEADERS and self.size > MAX_HEADER_BYTES:
                raise tarfile.ReadError
            return super()._proc_member(archive)  # type: ignore[misc]

    # ignore_zeros reads on past the closing blocks, so that archives joined with `cat` hide nothing.
    with tarfile.open(fileobj=sniff.unpacked(stream), mode="r:", tarinfo=Header, ignore_zeros=True) as archive:
        while (header := archive.next()) is not None:
            archive.members.clear()  # type: ignore[attr-defined]  # tarfile would keep every header
            yield header, archive


def _notes(header: tarfile.TarInfo) -> list[str]:
    """The text of a header that is in no entry's id."""
    attributes = (f"{key} {value}" for key, value in header.pax_headers.items() if not key.endswith(_PLAIN_ATTRIBUTES))
    texts = [header.uname, header.gname, *attributes, header.name if header.isdir() else ""]
    return [text.encode(errors="replace").decode() for text in texts]


def link_target(link: tarfile.TarInfo) -> str:
    """The member that a link names. A symbolic link starts from its own folder, and a hard link from the top."""
    folder = posixpath.dirname(link.name) if link.issym() else ""
    return posixpath.normpath(posixpath.join(folder, link.linkname))

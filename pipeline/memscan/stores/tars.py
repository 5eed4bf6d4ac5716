"""Read a tar's members strictly and in bounded memory. Nothing else in memscan uses tarfile's private names."""

import posixpath
import tarfile
from collections.abc import Iterator
from typing import IO, Any

from memscan.stores.decoders import sniff

MAX_HEADER_BYTES = 2**24  # of a long name or of extended attributes, which tarfile would load at any size
_EXTENDED_HEADERS = (
    *(tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE),
    *(tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK),
)
_PLAIN_ATTRIBUTES = ("path", "time", "size", "id")


def members(stream: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Each header and, for a regular file, its content, which must be read before the next is asked for.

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
            yield header, None if header.issym() or header.islnk() else archive.extractfile(header)


def notes(header: tarfile.TarInfo) -> list[str]:
    """The text of a header that is in no entry's id."""
    attributes = (f"{key} {value}" for key, value in header.pax_headers.items() if not key.endswith(_PLAIN_ATTRIBUTES))
    texts = [header.uname, header.gname, *attributes, header.name if header.isdir() else ""]
    return [text.encode(errors="replace").decode() for text in texts]


def link_target(link: tarfile.TarInfo) -> str:
    """The member that a link names. A symbolic link starts from its own folder, and a hard link from the top."""
    folder = posixpath.dirname(link.name) if link.issym() else ""
    return posixpath.normpath(posixpath.join(folder, link.linkname))

"""Write a new folder so that it is either complete or visibly not."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from memscan.core.errors import InputError, MemscanError
from memscan.core.summary import Sources
from memscan.storage.location import Location
from memscan.storage.lock import LOCK_NAME, exclusive
from memscan.stores import open_store

UNFINISHED_FILE = "MEMSCAN-UNFINISHED.txt"


@contextmanager
def new_folder(folder: Location, sources: Sources, private: bool = False) -> Iterator[None]:
    """An error removes what was written. A killed process leaves a marker, which also fails `check --release`."""
    for side in ("synthetic", "reference", "holdout"):
        if (store := getattr(sources, side)) and _overlaps(folder, store):
            raise InputError(f"{folder} overlaps the {side} images: choose a place outside {store}")
    _refuse_unless_empty(folder)
    existed = folder.exists()
    folder.mkdir(private)
    try:
        with exclusive(folder):
            _refuse_unless_empty(folder)  # another run may have finished since the first look
            try:
                (folder / UNFINISHED_FILE).write_bytes(b"memscan has not finished writing this folder.\n")
                yield
            except BaseException:
                with suppress(MemscanError):
                    for name in set(folder.names()) - {LOCK_NAME, UNFINISHED_FILE}:
                        (folder / name).remove()
                    (folder / UNFINISHED_FILE).remove()
                raise
            (folder / UNFINISHED_FILE).remove()
    except BaseException:
        if folder.is_local and not existed:
            with suppress(OSError):
                folder.path.rmdir()
        raise


def _overlaps(folder: Location, store: str) -> bool:
    try:
        return open_store(store).overlaps(folder)
    except InputError:  # an export needs no access to the real images
        return Location.of(store).overlaps(folder)


def _refuse_unless_empty(folder: Location) -> None:
    if folder.stat() is not None:
        raise InputError(f"{folder} is a file: name a new or empty folder")
    names = set(folder.names()) - {LOCK_NAME}
    if UNFINISHED_FILE in names:
        raise InputError(f"{folder} holds an unfinished run: delete it, or name another folder")
    if names:
        raise InputError(f"{folder} is not empty: name a new or empty folder")

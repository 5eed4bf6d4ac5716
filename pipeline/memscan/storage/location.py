"""A local path or an s3:// URI, and the few things that memscan does with either."""

import errno
import io
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from memscan.core.errors import InputError, MemscanError
from memscan.storage import s3

Where = str | Path  # a local path or an s3:// URI, as a user gives it

READ_BUFFER = 8 * 2**20
_INPUT_ERRNOS = {errno.EACCES, errno.EPERM, errno.EROFS, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG}


def size_and_version(status: os.stat_result) -> tuple[int, str]:
    """With ctime, since `cp -p` and tar can put other bytes of the same size under the same mtime."""
    return status.st_size, f"{status.st_mtime_ns}-{status.st_ctime_ns}"


@dataclass(frozen=True, order=True)
class Location:
    uri: str  # absolute, without a closing slash

    @classmethod
    def of(cls, where: "str | Path | Location") -> "Location":
        if isinstance(where, Location):
            return where
        text = os.fspath(where)
        if not text or "\0" in text:
            raise InputError("a path is empty or holds a null character")
        # pathlib folds "s3://bucket" into "s3:/bucket".
        remote = re.match(r"([A-Za-z][A-Za-z0-9+.-]+)://(.*)", text, re.S) or re.match(r"(s3):/(.*)", text, re.S)
        if not remote:
            path = Path(os.path.expanduser(text)).absolute()
            # ".." after a link leads to the parent of the link's target.
            return cls(os.path.realpath(path) if ".." in path.parts else str(path))
        scheme, rest = remote.groups()
        if scheme.lower() != "s3":
            raise InputError(f"{scheme}:// is not supported: give a local path or an s3:// URI")
        if re.match(r"[^/]*[@:]", rest) or re.search(r"[?&](X-Amz-|AWSAccessKeyId=)", rest, re.I):
            raise InputError("an s3:// URI can't hold credentials or a port: use the AWS environment variables")
        if not re.fullmatch(r"[\w.-]+", rest.partition("/")[0]):
            raise InputError(f"{text} doesn't start with a bucket's name")
        return cls("s3://" + rest.rstrip("/"))

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.uri.removesuffix('/')}/{name}")

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        if self.is_local:
            return Location(os.path.dirname(self.uri))
        return Location(self.uri.rpartition("/")[0]) if s3.split(self.uri)[1] else self

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith("s3://")

    @property
    def path(self) -> Path:
        if not self.is_local:
            raise InputError(f"{self} is not a local path")
        return Path(self.uri)

    def stat(self) -> tuple[int, str] | None:
        """The size and version (its times, or its ETag) of a file. None for a folder or a missing file."""
        with suppress(FileNotFoundError):
            if self.is_local and os.path.isfile(self.uri):
                return size_and_version(os.stat(self.uri))
            if not self.is_local and s3.split(self.uri)[1]:
                head = s3.call("head_object", self.uri)
                return head["ContentLength"], s3.etag(head)
        return None

    def is_folder(self) -> bool:
        if self.is_local:
            return os.path.isdir(self.uri)
        return any(page.get("Contents") for page in s3.pages(self.uri, MaxKeys=1)) or not s3.split(self.uri)[1]

    def exists(self) -> bool:
        return os.path.exists(self.uri) if self.is_local else self.stat() is not None or self.is_folder()

    def names(self) -> list[str]:
        """The direct children, sorted."""
        if self.is_local:
            with self.failing("list"):
                return sorted(os.listdir(self.uri)) if self.is_folder() else []
        keys = set()
        for page in s3.pages(self.uri, Delimiter="/"):
            keys |= {found["Key"] for found in page.get("Contents", ())}
            folders = (found["Prefix"].removesuffix("/") for found in page.get("CommonPrefixes", ()))
            # Some servers go on listing a folder for a while after its last object is removed.
            keys |= {key for key in folders if (self / key.rpartition("/")[2]).is_folder()}
        return sorted({key.rpartition("/")[2] for key in keys} - {""})

    def read_bytes(self) -> bytes:
        if not self.is_local:
            return s3.call("get_object", self.uri)["Body"]
        with self.open_read() as stream, self.failing("read"):
            return stream.read()

    def open_read(self) -> BinaryIO:
        """A seekable stream."""
        if not self.is_local:
            return io.BufferedReader(s3.Download(self.uri), READ_BUFFER)
        with self.failing("read"), suppress(FileNotFoundError, NotADirectoryError):
            return open(self.uri, "rb")
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.uri)

    def write_bytes(self, data: bytes) -> None:
        with self.open_write() as stream:
            stream.write(data)

    @contextmanager
    def open_write(self) -> Iterator[BinaryIO]:
        """A stream whose bytes appear under this name, all at once, when the block ends without an error."""
        if not self.is_local:
            with s3.upload(self.uri) as stream:
                yield stream
            return
        draft = self.path.with_name(f".{uuid.uuid4().hex}.tmp")
        with self.failing("write"):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("xb") as stream:
                    yield stream
                with draft.open("rb") as written:  # opened again, since a library may have closed the stream
                    os.fsync(written.fileno())
                draft.replace(self.uri)
            finally:
                draft.unlink(missing_ok=True)

    def mkdir(self, private: bool = False) -> None:
        if self.is_local:
            with self.failing("create"):
                self.path.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
                if private:
                    self.path.chmod(0o700)

    def remove(self) -> None:
        """Remove a file or a tree. A link is removed, not followed."""
        if self.is_local:
            with self.failing("remove"), suppress(FileNotFoundError):
                if self.path.is_dir() and not self.path.is_symlink():
                    shutil.rmtree(self.uri)
                else:
                    self.path.unlink()
            return
        for page in s3.pages(self.uri):
            keys = [{"Key": found["Key"]} for found in page.get("Contents", ())]
            if keys and s3.call("delete_objects", self.uri, Delete={"Objects": keys}).get("Errors"):
                raise MemscanError(f"can't remove everything in {self}")
        if self.stat() is not None:
            s3.call("delete_object", self.uri)

    def resolved(self) -> "Location":
        return Location(os.path.realpath(self.uri)) if self.is_local else self

    def within(self, other: "Location") -> bool:
        """Whether this is `other` or lies inside it, as written or with links resolved."""
        return any(
            f"{inner}/".startswith(str(outer / ""))
            for inner in (self, self.resolved())
            for outer in (other, other.resolved())
        )

    def overlaps(self, other: "Location") -> bool:
        return self.within(other) or other.within(self)

    @contextmanager
    def failing(self, action: str) -> Iterator[None]:
        """Turn an error of the operating system into one line that names this place."""
        try:
            yield
        except OSError as error:
            kind = InputError if error.errno in _INPUT_ERRNOS else MemscanError
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            raise kind(f"can't {action} {self}: {'the disk is full' if full else error.strerror or error}") from error

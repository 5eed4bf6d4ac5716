"""The manifest of an exported release. Its own sha256 names the release."""

from collections.abc import Container
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

MANIFEST_FILE = "memscan-manifest.json"

Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Name = Annotated[str, Field(max_length=4096)]


class Member(BaseModel):
    id: Name
    sha256: Sha256
    audited_as: Sha256 | None = None  # if it is a batch that was written again


class ReleasedFile(BaseModel):
    path: Name
    sha256: Sha256
    audited_as: Sha256 | None = None  # or a detached header, which was audited together with its data
    members: list[Member] | None = None  # of a shard

    @property
    def entry_hashes(self) -> list[str]:
        """As the audit knows them."""
        if self.members:
            return [member.audited_as or member.sha256 for member in self.members]
        return [self.audited_as or self.sha256]


class Manifest(BaseModel):
    format_version: Literal[1] = 1
    files: list[ReleasedFile]

    def names(self) -> set[str]:
        return {name for file in self.files for name in (file.path, *(member.id for member in file.members or ()))}

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1, exclude_none=True).encode() + b"\n"


def read_manifest(data: bytes, audited: Container[str]) -> Manifest | None:
    """None unless these bytes list audited entries just as an export does, and so carry nothing else."""
    try:
        manifest = Manifest.model_validate_json(data)
    except ValidationError:
        return None
    known = all(sha256 in audited for file in manifest.files for sha256 in file.entry_hashes)
    return manifest if known and manifest.to_bytes() == data else None

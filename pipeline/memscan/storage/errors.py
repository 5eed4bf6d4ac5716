"""S3's refusals that a caller can act on."""

from memscan.core.errors import MemscanError


class ConditionFailedError(MemscanError):
    """The object was not in the state that a conditional request asked for."""


class NotSupportedError(MemscanError):
    """The server lacks a feature."""

"""The settings of a scan, for programs that build them themselves."""

from memscan.core.settings import Settings

__all__ = ["Settings"]

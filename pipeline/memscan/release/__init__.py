"""From a report and a reviewer's decisions to a release that may ship. docs/release.md describes the rules."""

from memscan.release.exporting import export
from memscan.release.gate import Judgement, Outcome, check
from memscan.release.signoff import Exported

__all__ = ["Exported", "Judgement", "Outcome", "check", "export"]

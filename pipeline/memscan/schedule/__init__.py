"""Audit each new release under a prefix, once. docs/operations.md describes the job."""

from memscan.schedule.run import plan, run_schedule
from memscan.schedule.settings import ScheduleSettings

__all__ = ["ScheduleSettings", "plan", "run_schedule"]

"""The scheduled job's settings file."""

from itertools import combinations
from typing import Any, Self

from pydantic import model_validator

from memscan.core.settings import Settings, StrictModel
from memscan.storage.location import Location

_PLACES = ("releases", "index", "reports", "evidence", "holdout")


class ScheduleSettings(StrictModel):
    releases: str
    index: str
    reports: str
    evidence: str
    holdout: str | None = None
    scan: Settings = Settings()

    @model_validator(mode="after")
    def _places_are_apart(self) -> Self:
        # Evidence and work hold pixels, which the readers of the other places must not get to see.
        uris = {name: getattr(self, name) for name in _PLACES} | {"scan.work": self.scan.work}
        places = {name: Location.of(uri) for name, uri in uris.items() if uri is not None}
        for one, other in combinations(places, 2):
            if places[one].overlaps(places[other]):
                raise ValueError(f"'{one}' and '{other}' overlap: give each a place of its own")
        return self

    def scan_arguments(self) -> dict[str, Any]:
        """Only the settings that the file names, so that the index's own apply to the rest."""
        return {"index": self.index, "holdout": self.holdout, **self.scan.model_dump(exclude_unset=True)}

"""The decisions file: what the evidence site downloads, perhaps after a spreadsheet has saved it."""

import re
from dataclasses import dataclass
from pathlib import Path

from memscan.core.errors import InputError
from memscan.storage.location import Location
from memscan.stores import read_table

FORMAT_VERSION = 1
COLUMNS = (
    *("decision", "reason", "reviewer", "time"),
    *("category", "subject", "synthetic_id", "reference_id"),  # for people: only the key says what was decided
    *("key", "format_version"),
)
# A cell that starts so is written after an apostrophe, which keeps a spreadsheet from running it.
FORMULA_START = r"^['\s]*[=+\-@]"

CONFIRMED, DISMISSED, ACCEPTED = "confirmed", "dismissed", "accepted"
_CHOICES = {"finding": (CONFIRMED, DISMISSED), "gap": (ACCEPTED,)}
_CONTENT = r"[0-9a-f]{64}(#\d+)?"
_KEY = re.compile(rf"finding:{_CONTENT}:{_CONTENT}|gap:[a-z_]+:\d+:[0-9a-f]{{64}}")


@dataclass(frozen=True)
class Decision:
    decision: str
    reason: str
    reviewer: str
    time: str  # as written, since spreadsheets respell dates


def read_decisions(file: str | Path | Location | None) -> dict[str, Decision]:
    """Decisions by key. A row that can't be taken at its word stops the reading."""
    if file is None:
        return {}
    table = read_table(file, dict.fromkeys(COLUMNS, ()), required=("decision", "key", "reason", "reviewer"))
    decisions: dict[str, Decision] = {}
    first_row: dict[str, int] = {}
    for row in table.iter_rows(named=True):
        try:
            decision = _decision(row)
        except ValueError as error:
            raise InputError(f"{file}, row {row['row']}: {error}") from None
        if decision is None:
            continue
        key = row["key"].lower()
        earlier = decisions.setdefault(key, decision)
        first_row.setdefault(key, row["row"])
        if earlier.decision != decision.decision:
            raise InputError(
                f"{file}, rows {first_row[key]} and {row['row']}: the same two images are both "
                f"{earlier.decision} and {decision.decision}; keep one decision"
            )
    return decisions


def _decision(row: dict) -> Decision | None:
    if not re.fullmatch(rf"{FORMAT_VERSION}([.,]0*)?", row["format_version"] or str(FORMAT_VERSION)):
        raise ValueError(f"format_version is {row['format_version']!r}, and this memscan reads {FORMAT_VERSION}")
    word, key = (row["decision"] or "undecided").lower(), (row["key"] or "").lower()
    if word == "undecided":
        return None
    if not _KEY.fullmatch(key):
        raise ValueError("the key is missing or was altered; take this row from a fresh download")
    kind = key.partition(":")[0]
    if word not in _CHOICES[kind]:
        raise ValueError(
            f"{row['decision']!r} is no decision on a {kind}: write {', '.join(_CHOICES[kind])} or nothing"
        )
    for column in ("reason", "reviewer"):
        if word != CONFIRMED and not row[column]:
            raise ValueError(f"a {kind} can't be {word} without a {column}")
    return Decision(word, *(_text(row[column]) for column in ("reason", "reviewer", "time")))


def _text(cell: str | None) -> str:
    return cell.removeprefix("'") if cell and re.match(FORMULA_START, cell) else cell or ""

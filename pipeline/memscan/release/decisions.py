"""The decisions file: what the evidence site downloads, perhaps joined to others or saved by a spreadsheet.

Files may be joined in any order, because no row overrules another by its place or its time. A decision stands until
a row with its id withdraws it, and an objection that stands outweighs any number of dismissals.
The evidence site's decisions.js applies the same rules in the browser.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from memscan.core.errors import InputError
from memscan.storage.location import Location
from memscan.stores import read_table

FORMAT_VERSION = 2
COLUMNS = (
    *("decision", "reason", "reviewer", "time"),
    *("category", "subject", "synthetic_id", "reference_id"),  # for people: only the key says what was decided
    *("key", "format_version", "id", "withdrawn_by"),
)
REQUIRED = ("decision", "key", "reason", "reviewer")
# A cell that starts so is written after an apostrophe, which keeps a spreadsheet from running it.
FORMULA_START = r"^['\s]*[=+\-@]"

CONFIRMED, WITHHELD, DISMISSED, ACCEPTED, WITHDRAWN = "confirmed", "withheld", "dismissed", "accepted", "withdrawn"
OBJECTIONS = (CONFIRMED, WITHHELD)  # the others let something ship, and so need a name and a reason

_HASH = "[0-9a-f]{64}"
_CONTENT = rf"{_HASH}(#[^:\s]+)?"  # an entry's sha256, and which of its images
# A key is `KIND:REST`. For each kind: the pattern of the rest, and what may be decided.
KINDS = {
    "finding": (f"{_CONTENT}:{_CONTENT}", (CONFIRMED, DISMISSED)),  # the synthetic and the real image
    "image": (_CONTENT, (WITHHELD,)),  # a synthetic image, flagged or not
    "identifier": (f"{_CONTENT}:{_HASH}", (CONFIRMED, DISMISSED)),  # the synthetic entry, and what was found where
    "foreign": (rf"\d+:{_HASH}", (ACCEPTED,)),  # a group of foreign files: how many, and which
    "gap": (rf"[a-z_]+:\d+:{_HASH}", (ACCEPTED,)),
}


@dataclass(frozen=True)
class Decision:
    key: str
    id: str  # starts with the decision as it was made, such as `dismissed-`. One step on many keys has one id
    decision: str
    reason: str
    reviewer: str
    time: str  # as written, since spreadsheets respell dates
    withdrawn_by: str = ""


class Decisions:
    """Every reviewer's decisions, and what they add up to."""

    def __init__(self, rows: Iterable[Decision] = ()) -> None:
        rows = list(rows)
        withdrawn = {(row.key, row.id) for row in rows if row.decision == WITHDRAWN}
        kept = (row for row in rows if row.decision == WITHDRAWN or (row.key, row.id) not in withdrawn)
        self.rows = list({(row.key, row.id, row.decision, row.reviewer, row.reason): row for row in kept}.values())
        standing = defaultdict(list)
        for row in self.rows:
            if row.decision != WITHDRAWN:
                standing[row.key].append(row)
        self.standing: dict[str, list[Decision]] = dict(standing)
        self.objected = {row.key for row in self.rows if row.decision in OBJECTIONS}
        self.allowed = self.standing.keys() - self.objected  # dismissed or accepted, and nobody objects

    def allowing(self, key: str) -> Decision | None:
        """The first dismissal or acceptance of this key, unless somebody objects."""
        return self.standing[key][0] if key in self.allowed else None


def image_of(key: str) -> str | None:
    """The synthetic image that an objection to this key keeps out, whatever a later audit says of it."""
    kind, content, *_ = key.split(":")
    return content if kind in ("finding", "image") else None


def read_decisions(file: str | Path | Location | None) -> Decisions:
    """A row that can't be taken at its word stops the reading."""
    if file is None:
        return Decisions()
    rows = []
    for row in read_table(file, dict.fromkeys(COLUMNS, ()), REQUIRED, joined=True).iter_rows(named=True):
        try:
            rows.append(_decision(row))
        except ValueError as error:
            raise InputError(f"{file}, row {row['row']}: {error}") from None
    return Decisions(filter(None, rows))


def _decision(row: dict) -> Decision | None:
    if not re.fullmatch(rf"[1-{FORMAT_VERSION}]([.,]0*)?", row["format_version"] or "1"):
        raise ValueError(f"format_version is {row['format_version']!r}, and this memscan reads up to {FORMAT_VERSION}")
    word, key, id_ = ((row[column] or "").lower() for column in ("decision", "key", "id"))
    if word in ("", "undecided") and id_.startswith((DISMISSED, ACCEPTED)):
        word = WITHDRAWN  # its cell was emptied. An objection is withdrawn only in so many words
    if word in ("", "undecided") or (word == WITHDRAWN and not id_):
        return None
    kind, _, rest = key.partition(":")
    if kind not in KINDS or not re.fullmatch(KINDS[kind][0], rest):
        raise ValueError("the key is missing or was altered; take this row from a fresh download")
    reason, reviewer, time, withdrawn_by = (_text(row[name]) for name in ("reason", "reviewer", "time", "withdrawn_by"))
    if word == WITHDRAWN:
        return Decision(key, id_, word, reason, reviewer, time, withdrawn_by)
    if word not in (choices := KINDS[kind][1]):
        raise ValueError(f"{row['decision']!r} is no decision on this {kind}: write {', '.join(choices)} or nothing")
    if word not in OBJECTIONS and not (reason and reviewer):
        raise ValueError(f"nothing can be {word} without a {'reviewer' if reason else 'reason'}")
    if not id_.startswith(f"{word}-"):  # of format version 1, or typed into a spreadsheet
        id_ = f"{word}-by-{reviewer}".lower()
    return Decision(key, id_, word, reason, reviewer, time)


def _text(cell: str | None) -> str:
    return cell.removeprefix("'") if cell and re.match(FORMULA_START, cell) else cell or ""

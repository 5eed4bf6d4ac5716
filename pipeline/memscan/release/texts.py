"""The gate's test of text that no entry's hash covers: names, archive headers, and Parquet's other columns."""

import polars as pl

from memscan.release.audit import SHIPS, Audit
from memscan.release.held import identifier_key
from memscan.stores.entry import Entry
from memscan.stores.identifiers.known import known_identifiers
from memscan.stores.identifiers.matching import Matcher
from memscan.stores.identifiers.words import digest_of, is_plain, normalized, path_of
from memscan.stores.items import CONTAINER, Text

_PLAIN_LENGTH = 64  # characters: enough for a file's name or a label, and too few for a picture
_SCHEMA = dict.fromkeys(("entry", "sha256", "place", "text"), pl.String)


class TextCheck:
    """Text that the audit saw on an entry that ships is settled. The rest is searched for identifiers again."""

    def __init__(self, audit: Audit) -> None:
        self.audit = audit
        self.names = set(audit.having(*SHIPS)["entry"])
        shipping = audit.images.filter(pl.col("entry").is_in(list(self.names)))
        self.settled, self.audited = (
            set(table["text_digests"].explode().drop_nulls()) for table in (shipping, audit.images)
        )
        self.entries: list[str] = []
        self.unsettled: list[tuple[str, str | None, str, str]] = []

    def add(self, entry: Entry, sha256: str | None) -> bool:
        """False if a Parquet file has text that the audit didn't see, beyond labels and counters."""
        self.entries.append(entry.id)
        texts = [text for text in entry.texts if digest_of(text) not in self.settled]
        for place, text in texts if entry.id in self.names else [path_of(entry.id), *texts]:
            self.unsettled.append((entry.id, sha256, place, normalized(text)))
        return self.audit.report.summary.format_version == 1 or not any(map(self._is_new_in_parquet, texts))

    def identifying(self) -> list[str]:
        """The entries with an identifier that is not dismissed."""
        if not self.unsettled:
            return []
        matcher = Matcher(known_identifiers(self.audit.references))
        matcher.note_names(pl.concat([self.audit.entries["entry"], pl.Series("entry", self.entries)]))
        hits = matcher.without_counters(
            matcher.find(pl.DataFrame(self.unsettled, _SCHEMA, orient="row")), "entry", "place"
        )
        # A container's text goes with its last entry, which changes when the container is written again.
        dismissed = set(self.audit.identifiers.filter("dismissed")["place", "identifier"].rows())
        return [
            entry
            for entry, sha256, place, text in hits["entry", "sha256", "place", "identifier"].rows()
            if identifier_key(sha256 or "", place, text) not in self.audit.decisions.allowed
            and not (place.startswith(CONTAINER) and (place, text) in dismissed)
        ]

    def _is_new_in_parquet(self, text: Text) -> bool:
        of_parquet = not text.place.startswith(CONTAINER) or "Parquet" in text.place
        plain = len(text.text) <= _PLAIN_LENGTH and is_plain(normalized(text.text))
        return of_parquet and not plain and digest_of(text) not in self.audited

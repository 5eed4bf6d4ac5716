"""Search the release's text for the reference's identifiers, a chunk of its table at a time."""

from collections.abc import Iterable

import polars as pl

from memscan.stores.identifiers.known import is_real_name, known_identifiers
from memscan.stores.identifiers.matching import Matcher

_NAMED_SHARE = 0.25  # of a release's images' files: with patients' names in more, it looks like real data


class IdentifierSearch:
    def __init__(self, reference_tables: Iterable[pl.DataFrame]) -> None:
        columns = pl.col("id").alias("reference_id"), "entry", "subject", "status", "identifiers", "subject_source"
        references = pl.concat(
            table.unique("entry", keep="first", maintain_order=True).select(columns) for table in reference_tables
        )
        # A subject that is only the first file of a series is no more an id than a file that is its own subject.
        is_file = pl.col("subject").is_in(pl.col("entry").implode())
        known = known_identifiers(references.with_columns(subject=pl.when(is_file).then("entry").otherwise("subject")))
        self._matcher = Matcher(known.update(references.select("reference_id", "subject"), on="reference_id"))
        self.headers_unread = references.filter(subject_source="dicom")["identifiers"].has_nulls()
        self._reference_is_named = self.headers_unread or not _patient_names(references).is_empty()
        self._hits: list[pl.DataFrame] = []
        self._names: list[pl.DataFrame] = []

    def add(self, release: pl.DataFrame) -> None:
        texts = release.select("texts", synthetic_id="entry").explode("texts").unnest("texts").drop_nulls("text")
        self._hits.append(self._matcher.find(texts))
        self._matcher.note_names(release["entry"])
        if not self._reference_is_named:
            self._names.append(_patient_names(release))

    def hits(self) -> pl.DataFrame:
        return self._matcher.without_counters(pl.concat(self._hits), "synthetic_id", "place")

    def named_files(self, scored_files: int) -> int:
        """If the stores look swapped: how many of the release's files name a patient, while no reference file does."""
        if not self._names:
            return 0
        names = pl.concat(self._names)
        count = names["entry"].n_unique()
        # One name in every file is a generator's stand-in.
        return count if names["value"].n_unique() > 1 and count > _NAMED_SHARE * scored_files else 0


def _patient_names(table: pl.DataFrame) -> pl.DataFrame:
    names = table.select("entry", "identifiers").explode("identifiers").unnest("identifiers").filter(kind="PatientName")
    return names.filter(pl.col("value").is_in(list(filter(is_real_name, names["value"].unique()))))

"""The subject of each row of a decoded store."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Subjects:
    read: Callable[[], Iterable[pl.DataFrame]]  # tables of DECODED, in order
    placeholder: bool = True  # whether a PatientID that every DICOM file shares is taken for one

    def tables(self) -> Iterator[pl.DataFrame]:
        """With each file as its own subject where every DICOM file has one PatientID, which is then a placeholder."""
        for table in self.read():
            shared = (pl.col("subject_source") == "dicom") & (self.placeholder and self._one_patient_id)
            yield table.with_columns(
                subject=pl.when(shared).then("entry").otherwise("subject"),
                named=(pl.col("subject_source") != "file") & ~shared,
            )

    def rows(self, *columns: str) -> pl.DataFrame:
        """One for each plane. The columns are those of `tables`, and `plane` and `digest`."""
        scored = (table.filter(pl.col("status") == "scored") for table in self.tables())
        renamed = (
            table.explode("planes", "digests").rename({"planes": "plane", "digests": "digest"}) for table in scored
        )
        return pl.concat(table.select(columns) for table in renamed)

    def numbers(self) -> np.ndarray:
        return (self.rows("subject")["subject"].rank("dense") - 1).to_numpy().astype(np.int64)

    @cached_property
    def _one_patient_id(self) -> bool:
        ids: set[str] = set()
        for table in self.read():
            ids.update(table.filter(subject_source="dicom")["subject"].unique().head(2))
            if len(ids) > 1:
                return False
        return True

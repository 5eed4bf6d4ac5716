"""The subject of each row of a decoded store."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from memscan.core.schemas import ROW_NAME
from memscan.reference.volumes import with_volumes
from memscan.stores.series import find_series

_MOST_STUDIES = 5  # that one patient is believed to have, where no other PatientID is in the store
_BY_HEADER = pl.col("subject_source") == "dicom"


@dataclass(frozen=True)
class Subjects:
    read: Callable[[], Iterable[pl.DataFrame]]  # tables of DECODED, in order
    placeholder: bool = True  # whether a PatientID that every DICOM file shares may be taken for one

    def tables(self) -> Iterator[pl.DataFrame]:
        """Adds `volume`, and whether the subject is `named` by an id. If not, it is a study, series, row or file."""
        for table in self.read():
            table = with_volumes(table, self._series)
            named = (pl.col("subject_source") != "file") & ~(_BY_HEADER & bool(self._studies))
            study = pl.col("entry").replace_strict(self._studies, default=None, return_dtype=pl.String)
            series = pl.when(pl.col("entry").is_in(self._series["entry"].implode())).then("volume")
            row = pl.when(pl.col("row").is_not_null()).then(pl.format(ROW_NAME, "entry", "row"))
            yield table.with_columns(
                subject=pl.when(named).then("subject").otherwise(pl.coalesce(study, series, row, "entry")), named=named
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
    def _series(self) -> pl.DataFrame:
        return find_series(self.read())

    @cached_property
    def _studies(self) -> dict[str, str]:
        """If the only PatientID is a placeholder: for each file that has it, the first file of its study.

        A template gives 2-D files one study as readily as one PatientID, so only a study with a volume counts.
        """
        if not (self.placeholder and self._one_patient_id()):
            return {}
        kind, value = map(pl.element().struct.field, ("kind", "value"))
        study = pl.col("identifiers").list.eval(value.filter(kind == "StudyInstanceUID")).list.first()
        files = pl.concat(
            with_volumes(table.filter(_BY_HEADER), self._series).select("entry", "volume", study=study)
            for table in self.read()
        ).unique("entry", keep="first")
        in_study = pl.col("study").is_not_null() & pl.col("volume").is_not_null().any().over("study")
        first = pl.when(in_study).then(pl.col("entry").min().over("study")).otherwise(pl.coalesce("volume", "entry"))
        files = files.with_columns(first=first)
        believed = files["first"].n_unique() <= _MOST_STUDIES and files["volume"].is_not_null().any()
        return {} if believed else dict(files.select("entry", "first").rows())

    def _one_patient_id(self) -> bool:
        ids: set[str] = set()
        for table in self.read():
            ids.update(table.filter(_BY_HEADER)["subject"].unique().head(2))
            if len(ids) > 1:
                return False
        return bool(ids)

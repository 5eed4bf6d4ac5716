"""Write the three Parquet files a chunk at a time, count what the summary needs, and reconcile it with the listing."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from memscan.core import schemas
from memscan.core.errors import MemscanError
from memscan.core.schemas import FLAGGED, Category
from memscan.core.summary import SideCounts
from memscan.reference.subjects import Roster
from memscan.storage.location import Location

_SCORED = pl.col("status") == "scored"
_SEVERITY = pl.col("category").replace_strict({category.value: rank for rank, category in enumerate(FLAGGED)})


@dataclass(frozen=True)
class Holdout:
    """What the holdout has that must be nowhere else."""

    digests: list[int] = field(default_factory=list)
    subjects: list[str] = field(default_factory=list)
    matched_rows: list[int] = field(default_factory=list)  # of the reference

    def __add__(self, other: "Holdout") -> "Holdout":
        return Holdout(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))


class Side:
    """Running counts of the reference or the release."""

    def __init__(self, name: str, listed_files: int, changed: Iterable[str]) -> None:
        self.name, self.listed_files, self.changed = name, listed_files, set(changed)
        self.by_status: Counter[str] = Counter()
        self.entries = self.scored_entries = self.unscored_entries = self.in_holdout = 0
        self._ids: list[np.ndarray] = []  # hashes
        self._files: list[np.ndarray] = []

    def add(self, table: pl.DataFrame, in_holdout: pl.Expr) -> pl.DataFrame:
        changed = pl.col("changed") | pl.col("file").is_in(pl.Series(list(self.changed), dtype=pl.String).implode())
        table = table.with_columns(changed=changed, in_holdout=in_holdout)
        self.changed.update(table.filter("changed")["file"])
        self.by_status.update(dict(table["status"].value_counts().rows()))
        self.entries += table["entry"].n_unique()
        self.scored_entries += table.filter(_SCORED)["entry"].n_unique()
        self.unscored_entries += table.filter(pl.col("status").is_in(["unreadable", "too_small"]))["entry"].n_unique()
        self.in_holdout += int(table["in_holdout"].sum())
        self._ids.append(table["id"].hash().to_numpy())
        self._files.append(table["file"].unique().hash().to_numpy())
        return table

    def reconcile(self) -> None:
        repeated = self.by_status.total() - _distinct(self._ids)
        if repeated or (files := _distinct(self._files)) != self.listed_files:
            found = f"{repeated} id(s) twice" if repeated else f"rows for {files} of {self.listed_files} files"
            raise MemscanError(f"the {self.name} table has {found}, so no report was written")

    def counts(self) -> SideCounts:
        return SideCounts(files=self.entries, images=self.by_status.total(), by_status=dict(self.by_status))


def _distinct(hashes: list[np.ndarray]) -> int:
    joined = np.concatenate(hashes)
    hashes.clear()
    joined.sort()
    return int(np.count_nonzero(joined[1:] != joined[:-1])) + bool(len(joined))


@dataclass
class Tally:
    reference: Side
    synthetic: Side
    score_edges: np.ndarray
    scores: np.ndarray = field(init=False)  # a histogram
    by_category: Counter[str] = field(default_factory=Counter)
    copies: Counter[str] = field(default_factory=Counter)  # subject -> synthetic images
    subjects: int = 0
    pairs: int = 0
    flagged_entries: int = 0
    foreign: int = 0
    cut: int = 0

    def __post_init__(self) -> None:
        self.scores = self.histogram(np.zeros(0))

    def histogram(self, scores: np.ndarray) -> np.ndarray:
        return np.histogram(scores.clip(self.score_edges[0], self.score_edges[-1]), self.score_edges)[0]


def write_tables(
    out: Location, roster: Roster, labelled: Iterable[pl.DataFrame], holdout: Holdout, tally: Tally
) -> None:
    shared_pixels = pl.col("digests").list.eval(pl.element().is_in(_among(holdout.digests, pl.Int64))).list.any()
    rows = roster.rows("id", "subject", "plane")
    tally.subjects = rows["subject"].n_unique()
    copies = np.zeros((len(rows), len(FLAGGED)), np.uint32)
    with (
        _writer(out / schemas.IMAGES_FILE, schemas.IMAGES) as write_images,
        _writer(out / schemas.PAIRS_FILE, schemas.PAIRS) as write_pairs,
    ):
        for table in labelled:
            table = tally.synthetic.add(table, shared_pixels).rename({"id": "synthetic_id"})
            pairs = _named_pairs(table, rows)
            images = _with_strongest_pair(table, pairs)
            np.add.at(copies, (pairs["row"].to_numpy(), pairs["severity"].to_numpy()), 1)
            _count(tally, images, pairs)
            write_pairs(pairs)
            write_images(images)
        tally.synthetic.reconcile()
    del rows

    matched = np.zeros((len(copies), 1), np.uint32)
    matched[holdout.matched_rows] = 1
    running = np.cumsum(np.vstack([np.zeros((1, 4), np.uint32), np.hstack([copies, matched])]), axis=0, dtype=np.uint32)
    shared_subject = _SCORED & pl.col("named") & pl.col("subject").is_in(_among(holdout.subjects, pl.String))
    with _writer(out / schemas.REFERENCES_FILE, schemas.REFERENCES) as write_references:
        first = 0
        for table in roster.tables():
            bounds = first + np.concatenate([[0], table["planes"].list.len().to_numpy()]).cumsum().astype(np.int64)
            sums, first = np.diff(running[bounds], axis=0), bounds[-1]  # over each image's planes
            table = table.hstack(
                pl.DataFrame(sums, schema=[*(category.value for category in FLAGGED), "matched"], orient="row")
            )
            table = tally.reference.add(table, shared_pixels | shared_subject | (pl.col("matched") > 0))
            write_references(table.rename({"id": "reference_id"}))
        tally.reference.reconcile()


def _among(values: list, kind: type[pl.DataType]) -> pl.Series:
    return pl.Series(values, dtype=kind).implode()


def _named_pairs(table: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Strongest first for each image. Two images that match in several planes are one pair."""
    pairs = (
        table.select("synthetic_id", "pairs").filter(pl.col("pairs").list.len() > 0).explode("pairs").unnest("pairs")
    )
    return (
        pairs.hstack(rows[pairs["row"]].rename({"id": "reference_id", "plane": "reference_plane"}))
        .with_columns(nearest_unrelated_id=rows["id"].gather(pairs["nearest_unrelated_row"]), severity=_SEVERITY)
        .sort("synthetic_id", "severity", "score", "reference_id", descending=[False, False, True, False])
        .unique(["synthetic_id", "reference_id"], keep="first", maintain_order=True)
    )


def _with_strongest_pair(table: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    strongest = pairs.unique("synthetic_id", keep="first").select(
        "synthetic_id", "reference_id", "category", top="score"
    )
    return table.join(strongest, on="synthetic_id", how="left", maintain_order="left").with_columns(
        pl.col("matches_cut", "foreign").fill_null(False),
        category=pl.when(_SCORED).then(pl.col("category").fill_null(Category.UNRELATED.value)),
        score=pl.coalesce("top", "score"),
    )


def _count(tally: Tally, images: pl.DataFrame, pairs: pl.DataFrame) -> None:
    tally.by_category.update(dict(images["category"].drop_nulls().value_counts().rows()))
    tally.copies.update(dict(pairs.unique(["synthetic_id", "subject"])["subject"].value_counts().rows()))
    tally.scores += tally.histogram(images["score"].drop_nulls().to_numpy())
    tally.pairs += len(pairs)
    tally.flagged_entries += images.drop_nulls("reference_id")["entry"].n_unique()
    tally.foreign += int(images["foreign"].sum())
    tally.cut += int(images["matches_cut"].sum())


@contextmanager
def _writer(file: Location, schema: pl.Schema) -> Iterator[Callable[[pl.DataFrame], None]]:
    arrow = schema.to_frame().to_arrow().schema.with_metadata({"memscan_format_version": str(schemas.FORMAT_VERSION)})
    with file.open_write() as stream, pq.ParquetWriter(stream, arrow, compression="zstd") as writer:
        yield lambda table: writer.write_table(table.select(*schema).cast(schema).to_arrow()) if len(table) else None

"""Write the Parquet files a chunk at a time, count what the summary needs, and reconcile it with the listing."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from memscan.core import schemas
from memscan.core.errors import MemscanError
from memscan.core.schemas import FLAGGED, Category
from memscan.core.summary import SideCounts
from memscan.reference.stored import Overlap
from memscan.reference.subjects import Subjects
from memscan.report.foreign import with_foreign_groups
from memscan.report.identifiers import IdentifierSearch
from memscan.report.volumes import VOLUME_PAIR, match_volumes, volume_table
from memscan.storage.location import Location
from memscan.stores.items import CUTS
from memscan.verdict.findings import Findings

_SCORED = pl.col("status") == "scored"
_UNSCORED = pl.col("status").is_in(["unreadable", "too_small"])
_REPORTED_AS = {
    "id": "synthetic_id",
    "plane": "synthetic_plane",
    "texture": "agreement",
    "coarse": "coarse_shape",
    "fine": "fine_shape",
    "aligned": "aligned_shape",
}
_OF_STRONGEST_PAIR = ("synthetic_id", "reference_id", "subject", "category", "score", "severity")
_SEVERITY = pl.col("category").replace_strict({category.value: rank for rank, category in enumerate(FLAGGED)})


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
        stored = table.filter(~pl.col("part").is_in(CUTS).fill_null(False))  # a series' cuts come long after its files
        self.entries += stored["entry"].n_unique()
        self.scored_entries += stored.filter(_SCORED)["entry"].n_unique()
        self.unscored_entries += table.filter(pl.any_horizontal(_UNSCORED, pl.col("^foreign$")))["entry"].n_unique()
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


class Budgets:
    """Counts what has one budget of false flags: an entry, or all the files of a series."""

    def __init__(self) -> None:
        self._scored, self._flagged = [np.zeros(0, np.uint64)], [np.zeros(0, np.uint64)]  # hashes

    def add(self, images: pl.DataFrame) -> None:
        whole = pl.coalesce(pl.when(pl.col("row").is_null()).then("volume"), "entry").unique().hash()
        self._scored.append(images.filter(_SCORED).select(whole).to_series().to_numpy())
        self._flagged.append(images.drop_nulls("reference_id").select(whole).to_series().to_numpy())

    def scored_and_flagged(self) -> tuple[int, int]:
        return _distinct([*self._scored]), _distinct([*self._flagged])


@dataclass
class Tally:
    reference: Side
    synthetic: Side
    score_edges: np.ndarray
    scores: np.ndarray = field(init=False)  # a histogram
    by_category: Counter[str] = field(default_factory=Counter)
    copies: Counter[str] = field(default_factory=Counter)  # subject -> synthetic images
    copies_of_people: Counter[int] = field(default_factory=Counter)
    subjects: int = 0
    people: int = 0
    people_unnamed: int = 0
    pairs: int = 0
    volume_pairs: int = 0
    budgets: Budgets = field(default_factory=Budgets)
    foreign: int = 0
    looks: set[str] = field(default_factory=set)  # of the foreign images
    cut: int = 0
    identifiers: pl.DataFrame = field(default_factory=schemas.IDENTIFIERS.to_frame)
    named_files: int = 0  # see IdentifierSearch
    too_coarse: int = 0  # large images of the reference that lack tiles as small as the release's images
    headers_unread: bool = False  # the index was made before DICOM headers were kept

    def __post_init__(self) -> None:
        self.scores = self.histogram(np.zeros(0))

    def histogram(self, scores: np.ndarray) -> np.ndarray:
        return np.histogram(scores.clip(self.score_edges[0], self.score_edges[-1]), self.score_edges)[0]


def write_tables(out: Location, subjects: Subjects, findings: Findings, holdout: Overlap, tally: Tally) -> None:
    shared_pixels = pl.col("digests").list.eval(pl.element().is_in(_among(holdout.digests, pl.Int64))).list.any()
    rows = subjects.rows("id", "subject", "plane", "named", "volume", "placement").with_columns(
        person=findings.real.people
    )
    tally.subjects, tally.people = rows["subject"].n_unique(), rows["person"].n_unique()
    tally.people_unnamed = tally.people - rows.filter("named")["person"].n_unique()
    volumes, of_volumes = match_volumes(findings, rows), []
    rows = rows.drop("named", "placement")
    search = IdentifierSearch(subjects.tables())
    copies, exposure = np.zeros((len(rows), len(FLAGGED)), np.uint32), np.zeros(len(rows), np.float32)
    with (
        _writer(out / schemas.IMAGES_FILE, schemas.IMAGES) as write_images,
        _writer(out / schemas.PAIRS_FILE, schemas.PAIRS) as write_pairs,
    ):
        for decided in findings.chunks(volumes.supported):
            images = _with_nearest_ids(
                tally.synthetic.add(with_foreign_groups(decided.images), shared_pixels), rows["id"]
            )
            search.add(images)
            pairs = _named_pairs(decided.pairs, images, rows)
            images, pairs = _with_strongest_pair(images, pairs, findings.settings.max_matches)
            np.add.at(copies, (pairs["row"].to_numpy(), pairs["severity"].to_numpy()), 1)
            np.maximum.at(exposure, decided.candidates["row"].to_numpy(), decided.candidates["score"].to_numpy())
            _count(tally, images, pairs)
            of_volumes.append(pairs.drop_nulls(VOLUME_PAIR).select(*VOLUME_PAIR, *_OF_STRONGEST_PAIR))
            write_pairs(pairs)
            write_images(images)
        tally.synthetic.reconcile()
    del rows
    with _writer(out / schemas.VOLUMES_FILE, schemas.VOLUMES) as write_volumes:
        write_volumes(table := volume_table(of_volumes, volumes.poses))
        tally.volume_pairs = len(table)
    tally.identifiers, tally.headers_unread = search.hits(), search.headers_unread
    tally.named_files = search.named_files(tally.synthetic.scored_entries)
    with _writer(out / schemas.IDENTIFIERS_FILE, schemas.IDENTIFIERS) as write_identifiers:
        write_identifiers(tally.identifiers)

    by_row = pl.DataFrame(copies, [category.value for category in FLAGGED], orient="row").with_columns(
        exposure=exposure, person=findings.real.people, matched=np.isin(np.arange(len(copies)), holdout.matched_rows)
    )
    shared_subject = _SCORED & pl.col("named") & pl.col("subject").is_in(_among(holdout.subjects, pl.String))
    with _writer(out / schemas.REFERENCES_FILE, schemas.REFERENCES) as write_references:
        first = 0
        for table in subjects.tables():
            planes = table["planes"].list.len().to_numpy()
            own, first = by_row.slice(first, int(planes.sum())), first + int(planes.sum())
            table = tally.reference.add(
                _with_planes_joined(table, own), shared_pixels | shared_subject | pl.col("matched")
            )
            write_references(table.rename({"id": "reference_id"}))
        tally.reference.reconcile()


def _with_planes_joined(table: pl.DataFrame, by_row: pl.DataFrame) -> pl.DataFrame:
    """`by_row` has a row for each plane of the table's images."""
    owners = np.repeat(np.arange(len(table), dtype=np.uint32), table["planes"].list.len().to_numpy())
    copies = pl.col(*(category.value for category in FLAGGED))
    by_image = by_row.group_by(pl.Series("index", owners)).agg(
        copies.sum(), pl.col("exposure", "person", "matched").max()
    )
    joined = table.with_row_index().join(by_image, on="index", how="left", maintain_order="left")
    return joined.with_columns(copies.fill_null(0), pl.col("matched").fill_null(False))


def _among(values: list, kind: type[pl.DataType]) -> pl.Series:
    return pl.Series(values, dtype=kind).implode()


def _with_nearest_ids(images: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    others = images.select("id", "other_rows").explode("other_rows").drop_nulls()
    others = others.with_columns(other_ids=ids.gather(others["other_rows"])).group_by("id").agg("other_ids")
    images = images.with_columns(nearest_id=ids.gather(images["nearest_row"]))
    return images.join(others, on="id", how="left", maintain_order="left").rename({"id": "synthetic_id"})


def _named_pairs(pairs: pl.DataFrame, images: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Strongest first for each image. Two images that match in several planes are one pair."""
    unrelated = images.select(
        "synthetic_id", synthetic_volume="volume", nearest_unrelated_id=pl.col("other_ids").list.first()
    )
    return (
        pairs.rename(_REPORTED_AS)
        .hstack(
            rows[pairs["row"]].rename({"id": "reference_id", "plane": "reference_plane", "volume": "reference_volume"})
        )
        .join(unrelated, on="synthetic_id", how="left")
        .with_columns(severity=_SEVERITY)
        .sort("synthetic_id", "severity", "score", "reference_id", descending=[False, False, True, False])
        .unique(["synthetic_id", "reference_id"], keep="first", maintain_order=True)
    )


def _with_strongest_pair(images: pl.DataFrame, pairs: pl.DataFrame, most: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The images, and up to `most` pairs for each."""
    strongest = pairs.group_by("synthetic_id").agg(
        pl.col("reference_id", "category").first(), top=pl.col("score").first(), too_many=pl.len() > most
    )
    images = images.join(strongest, on="synthetic_id", how="left", maintain_order="left").with_columns(
        matches_cut=pl.col("flagged") & (pl.col("matches_cut") | pl.col("too_many")),
        category=pl.when(_SCORED).then(pl.col("category").fill_null(Category.UNRELATED.value)),
        score=pl.coalesce("top", "score"),
        nearest_id=pl.coalesce("reference_id", "nearest_id"),
    )
    return images, pairs.filter(pl.int_range(pl.len()).over("synthetic_id") < most)


def _count(tally: Tally, images: pl.DataFrame, pairs: pl.DataFrame) -> None:
    tally.by_category.update(dict(images["category"].drop_nulls().value_counts().rows()))
    tally.copies.update(dict(pairs.unique(["synthetic_id", "subject"])["subject"].value_counts().rows()))
    tally.scores += tally.histogram(images["score"].drop_nulls().to_numpy())
    tally.pairs += len(pairs)
    tally.copies_of_people.update(dict(pairs.unique(["synthetic_id", "person"])["person"].value_counts().rows()))
    tally.budgets.add(images)
    tally.foreign += int(images["foreign"].sum())
    tally.looks.update(images["foreign_group"].drop_nulls().unique())
    tally.cut += int(images["matches_cut"].sum())


@contextmanager
def _writer(file: Location, schema: pl.Schema) -> Iterator[Callable[[pl.DataFrame], None]]:
    arrow = schema.to_frame().to_arrow().schema.with_metadata({"memscan_format_version": str(schemas.FORMAT_VERSION)})
    with file.open_write() as stream, pq.ParquetWriter(stream, arrow, compression="zstd") as writer:
        yield lambda table: writer.write_table(table.select(*schema).cast(schema).to_arrow()) if len(table) else None

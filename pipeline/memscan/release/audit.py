"""A report under a set of decisions: which findings and gaps stand, and which bytes may ship."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from memscan.core.errors import InputError
from memscan.core.schemas import FLAGGED
from memscan.core.settings import Settings, load_settings
from memscan.core.summary import Gap, GapCode, Verdict
from memscan.release.decisions import Decision, image_of, read_decisions
from memscan.release.held import content_of, foreign_groups, keyed_identifiers
from memscan.release.units import IN_SERIES, with_volume_contents
from memscan.report.load import Report, open_report
from memscan.storage.location import Location
from memscan.stores import MAX_PIXELS, ReadOptions, Status
from memscan.stores.items import CONTAINER

UNSCORED = ~pl.col("status").is_in([Status.SCORED, Status.BLANK, Status.SKIPPED])


class State(StrEnum):
    """What became of an entry: a file, a shard member or a Parquet cell."""

    FLAGGED = "flagged"  # a pair or an identifier
    WITHHELD = "withheld"  # no finding of this audit keeps it out, but a reviewer does
    CHANGED = "changed"
    UNSCORED = "unscored"
    FOREIGN = "foreign"  # unlike any reference image, in a group that nobody accepted
    SKIPPED = "skipped"  # not an image, and nothing in it can be one
    CLEARED = "cleared"


SHIPS = (State.SKIPPED, State.CLEARED)
HELD = (State.FLAGGED, State.WITHHELD, State.CHANGED, State.UNSCORED, State.FOREIGN)  # the worst first
FINDINGS = (State.FLAGGED, State.WITHHELD)  # the scan's, and the reviewers'


@dataclass(frozen=True)
class KeyedGap:
    gap: Gap
    key: str
    files: pl.DataFrame  # `entry` and `reason` of those that it concerns, where the tables name them


class Audit:
    def __init__(self, report: Report | str | Path | Location, decisions: str | Path | Location | None = None) -> None:
        self.report = report if isinstance(report, Report) else open_report(report)
        self.decisions = read_decisions(decisions)
        self.images = with_volume_contents(self.report.images().collect(), "synthetic")
        self.references = with_volume_contents(self.report.references().collect(), "reference")
        identifiers = keyed_identifiers(self.report.identifiers().collect(), self.images)
        self.identifiers = identifiers.with_columns(dismissed=pl.col("key").is_in(list(self.decisions.allowed)))
        self.findings = self._findings()
        self.foreign = foreign_groups(self.images)
        # Foreign files count towards `unscored_synthetic`, but are accepted by group and not through its key.
        self.gaps = [keyed for keyed in map(self._keyed, self.report.summary.gaps) if keyed.gap.count]

    def _findings(self) -> pl.DataFrame:
        """The flagged pairs, with each side's file, entry and sha256, and the key of their decision.

        All the pairs of two volumes have one key, except a pair of slices that was decided by its own.
        """
        findings = self.report.pairs().collect()
        for side, table in (("synthetic", self.images), ("reference", self.references)):
            columns = table.with_columns(content=content_of(side)).select(
                f"{side}_id",
                pl.col("file", "entry", "sha256", "content", "volume", "volume_content").name.prefix(f"{side}_"),
            )
            findings = findings.join(columns, on=f"{side}_id", how="left", maintain_order="left")
        own, whole = (
            pl.format("finding:{}:{}", f"synthetic_{name}", f"reference_{name}")
            for name in ("content", "volume_content")
        )
        decided = own.is_in(list(self.decisions.standing))
        findings = findings.with_columns(key=pl.when(decided).then(own).otherwise(pl.coalesce(whole, own)))
        summary = self.report.summary
        if (
            findings["key"].has_nulls()
            or findings.height != summary.counts.pairs_flagged
            or self.identifiers.height != summary.counts.identifiers
            or self.identifiers["synthetic_file"].has_nulls()
            or (findings.is_empty() and self.identifiers.is_empty()) == (summary.verdict == Verdict.FINDINGS)
            or (summary.verdict == Verdict.INCONCLUSIVE and not summary.gaps)
        ):
            raise InputError(f"the files in {self.report.location} don't agree with each other: scan again")
        return findings.with_columns(dismissed=pl.col("key").is_in(list(self.decisions.allowed)))

    @cached_property
    def objected(self) -> pl.Expr:
        """Of a row of `images`: a reviewer withheld it, or confirmed it as a copy in this audit or another."""
        contents = list(set(filter(None, map(image_of, self.decisions.objected))))
        names = content_of("synthetic"), pl.col("sha256"), pl.col("volume_content")
        return pl.any_horizontal(name.is_in(contents) for name in names).fill_null(False)

    def _keyed(self, gap: Gap) -> KeyedGap:
        """An acceptance holds for the same unscored files in any audit, and for other gaps in this audit alone."""
        sides = {GapCode.UNSCORED_SYNTHETIC: self.images, GapCode.UNSCORED_REFERENCE: self.references}
        extent = [self.report.summary.provenance.fingerprint]
        if gap.code in sides:
            files = sides[gap.code].filter(UNSCORED)
            # A file that couldn't even be hashed may be another one next time.
            if files.height and not files["sha256"].has_nulls():
                extent = files["sha256"].sort().to_list()
            files = files.select("entry", "reason")
            if gap.code == GapCode.UNSCORED_SYNTHETIC and self.foreign:
                gap = Gap(code=gap.code, count=files["entry"].n_unique())
        else:
            column = {GapCode.CHANGED_INPUT: "changed", GapCode.HOLDOUT_OVERLAP: "in_holdout"}.get(gap.code, False)
            files = pl.concat(table.filter(column).select("entry", reason=None) for table in sides.values())
        digest = hashlib.sha256(" ".join(extent).encode()).hexdigest()
        return KeyedGap(gap, f"gap:{gap.code}:{gap.count}:{digest}", files.unique("entry", maintain_order=True))

    @cached_property
    def holds(self) -> pl.DataFrame:
        """`images`, with a column for each State that keeps an image out."""
        standing = self.findings.filter(~pl.col("dismissed"))["synthetic_id"].implode()
        listed = pl.col("synthetic_id").is_in(self.findings["synthetic_id"].implode())
        # Matches that aren't listed can't have been dismissed.
        unlisted = pl.col("category").is_in(FLAGGED) & (~listed | pl.col("matches_cut"))
        copy = (pl.col("synthetic_id").is_in(standing) | unlisted).fill_null(False)
        named = self.identifiers.filter(~pl.col("dismissed"))
        whole_files = named.filter(pl.col("place").str.starts_with(CONTAINER))["synthetic_file"].implode()
        identifying = pl.col("entry").is_in(named["synthetic_id"].implode()) | pl.col("file").is_in(whole_files)
        unaccepted = [group.look for group in self.foreign if not self.decisions.allowing(group.key)]
        images = self.images.with_columns(content=content_of("synthetic"), copy=copy, withheld=self.objected)
        # One slice keeps its whole series out.
        images = images.with_columns(
            pl.col(name) | (IN_SERIES & pl.col(name).any().over("volume")) for name in ("copy", "withheld")
        )
        return images.with_columns(
            flagged=pl.col("copy")
            | (pl.col("copy").any().over("content") & pl.col("content").is_not_null())
            | identifying,
            unscored=UNSCORED.fill_null(True) | pl.col("sha256").is_null(),
            foreign=pl.col("foreign_group").is_in(unaccepted).fill_null(False),
        )

    @cached_property
    def entries(self) -> pl.DataFrame:
        """`file`, `entry`, `sha256` and `state` of each synthetic entry. Its worst image decides."""
        entries = self.holds.group_by("file", "entry", maintain_order=True).agg(
            pl.col("sha256").first(), pl.col(*HELD, "copy").any(), skipped=(pl.col("status") == Status.SKIPPED).all()
        )
        same_bytes_copy = pl.col("copy").any().over("sha256") & pl.col("sha256").is_not_null()
        states = (pl.when(state.value).then(pl.lit(state.value)) for state in (*HELD, State.SKIPPED))
        state = pl.coalesce(
            pl.when(same_bytes_copy).then(pl.lit(State.FLAGGED.value)), *states, pl.lit(State.CLEARED.value)
        )
        return entries.select("file", "entry", "sha256", state=state)

    def having(self, *states: State) -> pl.DataFrame:
        return self.entries.filter(pl.col("state").is_in(states))

    def acceptance(self, gap: KeyedGap) -> Decision | None:
        return self.decisions.allowing(gap.key)

    def open_gaps(self, only_cleared_ships: bool) -> list[Gap]:
        """Gaps that nobody accepted, less those about synthetic files if such files stay out of the release."""
        unaccepted = {keyed.gap.code for keyed in self.gaps if not self.acceptance(keyed)}
        if not all(self.decisions.allowing(group.key) for group in self.foreign):
            unaccepted.add(GapCode.UNSCORED_SYNTHETIC)
        gaps = (gap for gap in self.report.summary.gaps if gap.code in unaccepted)
        return [gap for gap in gaps if not (only_cleared_ships and self._about_synthetic_files(gap))]

    def _about_synthetic_files(self, gap: Gap) -> bool:
        if gap.code != GapCode.CHANGED_INPUT:
            return gap.code == GapCode.UNSCORED_SYNTHETIC
        # The holdout has no table, so a change that the synthetic files don't account for may be there.
        return not self.references["changed"].any() and gap.count <= self.images.filter("changed")["file"].n_unique()

    @cached_property
    def settings(self) -> Settings:
        return load_settings(Settings, **self.report.sources.settings)

    @cached_property
    def read_options(self) -> ReadOptions:
        """Needs only the summary, so that a gate can run without sources.json."""
        return ReadOptions(max_pixels=self.report.summary.provenance.settings.get("max_pixels", MAX_PIXELS))

    def options_of(self, side: str) -> dict[str, Any]:
        """With these, `stores.read_images` gives each id of a side the image that the scan gave it."""
        options = self.settings.read_options | {"subject_pattern": None}
        if side == "synthetic":
            options = self.settings.release_options(self.report.sources.sizes)
        return options | {"format_version": self.report.summary.format_version}

    @property
    def unused_decisions(self) -> int:
        """How many decisions are about other images or gaps than this report's."""
        own = {
            *self.findings["key"],
            *self.identifiers["key"],
            *(each.key for each in self.gaps),
            *(each.key for each in self.foreign),
        }
        others = self.decisions.standing.keys() - own
        held = self.images.filter(self.objected)
        contents = {*held["sha256"], *held["volume_content"], *held.select(content_of("synthetic")).to_series()}
        return sum(key not in self.decisions.objected or image_of(key) not in contents for key in others)

"""A report under a set of decisions: which findings and gaps stand, and which bytes may ship."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path

import polars as pl

from memscan.core.errors import InputError
from memscan.core.schemas import FLAGGED
from memscan.core.settings import Settings, load_settings
from memscan.core.summary import Gap, GapCode, Verdict
from memscan.release.decisions import Decision, image_of, read_decisions
from memscan.report.load import Report, open_report
from memscan.storage.location import Location
from memscan.stores import MAX_PIXELS, ReadOptions, Status

UNSCORED = ~pl.col("status").is_in([Status.SCORED, Status.BLANK, Status.SKIPPED])


def content_of(side: str) -> pl.Expr:
    """What names an image across audits, from a row of that side's table: its entry's sha256, and any `#57`."""
    return pl.col("sha256") + pl.col(f"{side}_id").str.strip_prefix(pl.col("entry")).str.to_lowercase()


class State(StrEnum):
    """What became of an entry: a file, a shard member or a Parquet cell."""

    FLAGGED = "flagged"
    WITHHELD = "withheld"  # no finding of this audit keeps it out, but a reviewer does
    CHANGED = "changed"
    UNSCORED = "unscored"
    SKIPPED = "skipped"  # not an image, so it ships unexamined
    CLEARED = "cleared"


SHIPS = (State.SKIPPED, State.CLEARED)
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
        self.images = self.report.images().collect()
        self.references = self.report.references().collect()
        self.findings = self._findings()
        self.gaps = [self._keyed(gap) for gap in self.report.summary.gaps]

    def _findings(self) -> pl.DataFrame:
        """The flagged pairs, with each side's file, entry and sha256, and the key of their decision."""
        findings = self.report.pairs().collect()
        for side, table in (("synthetic", self.images), ("reference", self.references)):
            columns = table.with_columns(content=content_of(side)).select(
                f"{side}_id", pl.col("file", "entry", "sha256", "content").name.prefix(f"{side}_")
            )
            findings = findings.join(columns, on=f"{side}_id", how="left", maintain_order="left")
        findings = findings.with_columns(key=pl.format("finding:{}:{}", "synthetic_content", "reference_content"))
        summary = self.report.summary
        if (
            findings["key"].has_nulls()
            or findings.height != summary.counts.pairs_flagged
            or findings.is_empty() == (summary.verdict == Verdict.FINDINGS)
            or (summary.verdict == Verdict.INCONCLUSIVE and not summary.gaps)
        ):
            raise InputError(f"the files in {self.report.location} don't agree with each other: scan again")
        return findings.with_columns(dismissed=pl.col("key").is_in(list(self.decisions.allowed)))

    @cached_property
    def objected(self) -> pl.Expr:
        """Of a row of `images`: a reviewer withheld it, or confirmed it as a copy in this audit or another."""
        contents = list(set(filter(None, map(image_of, self.decisions.objected))))
        return (content_of("synthetic").is_in(contents) | pl.col("sha256").is_in(contents)).fill_null(False)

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
        else:
            column = {GapCode.CHANGED_INPUT: "changed", GapCode.HOLDOUT_OVERLAP: "in_holdout"}.get(gap.code, False)
            files = pl.concat(table.filter(column).select("entry", reason=None) for table in sides.values())
        digest = hashlib.sha256(" ".join(extent).encode()).hexdigest()
        return KeyedGap(gap, f"gap:{gap.code}:{gap.count}:{digest}", files.unique("entry", maintain_order=True))

    @cached_property
    def entries(self) -> pl.DataFrame:
        """`file`, `entry`, `sha256` and `state` of each synthetic entry. Its worst image decides."""
        standing = self.findings.filter(~pl.col("dismissed"))["synthetic_id"].implode()
        listed = pl.col("synthetic_id").is_in(self.findings["synthetic_id"].implode())
        # Matches that aren't listed can't have been dismissed.
        unlisted = pl.col("category").is_in(FLAGGED) & (~listed | pl.col("matches_cut"))
        entries = self.images.group_by("file", "entry", maintain_order=True).agg(
            pl.col("sha256").first(),
            flagged=(pl.col("synthetic_id").is_in(standing) | unlisted).any(),
            withheld=self.objected.any(),
            changed=pl.col("changed").any(),
            unscored=(UNSCORED.fill_null(True) | pl.col("sha256").is_null()).any(),
            skipped=(pl.col("status") == Status.SKIPPED).all(),
        )
        same_bytes_flagged = pl.col("flagged").any().over("sha256") & pl.col("sha256").is_not_null()
        state = (
            pl.when(pl.col("flagged") | same_bytes_flagged).then(pl.lit(State.FLAGGED.value))
            .when("withheld").then(pl.lit(State.WITHHELD.value))
            .when("changed").then(pl.lit(State.CHANGED.value))
            .when("unscored").then(pl.lit(State.UNSCORED.value))
            .when("skipped").then(pl.lit(State.SKIPPED.value))
            .otherwise(pl.lit(State.CLEARED.value))
        )  # fmt: skip
        return entries.select("file", "entry", "sha256", state=state)

    def having(self, *states: State) -> pl.DataFrame:
        return self.entries.filter(pl.col("state").is_in(states))

    def acceptance(self, gap: KeyedGap) -> Decision | None:
        return self.decisions.allowing(gap.key)

    def open_gaps(self, only_cleared_ships: bool) -> list[Gap]:
        """Gaps that nobody accepted, less those about synthetic files if such files stay out of the release."""
        return [
            keyed.gap
            for keyed in self.gaps
            if not self.acceptance(keyed) and not (only_cleared_ships and self._about_synthetic_files(keyed.gap))
        ]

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

    @property
    def unused_decisions(self) -> int:
        """How many decisions are about other images or gaps than this report's."""
        others = self.decisions.standing.keys() - set(self.findings["key"]) - {gap.key for gap in self.gaps}
        held = self.images.filter(self.objected)
        contents = {*held["sha256"], *held.select(content_of("synthetic")).to_series()}
        return sum(key not in self.decisions.objected or image_of(key) not in contents for key in others)

"""Test the release as a whole: samples too vague to flag one by one can still lean towards the people trained on."""

import numpy as np
import polars as pl

from memscan.core.summary import Membership
from memscan.verdict.measurements import rows_of

_PERMUTATIONS = 100_000
_EDGES = np.linspace(0, 10, 41)  # of closeness, in standard deviations


class MembershipTest:
    """Gathers a few numbers for each person, the reference's first, from any number of tables."""

    def __init__(self, reference_people: int, holdout_people: int) -> None:
        self.members, people = reference_people, reference_people + holdout_people
        self.nearest_to = np.zeros(people, np.int64)  # unflagged images whose closest person this is
        self.closest_unflagged, self.closest = np.zeros(people), np.zeros(people)

    def add(self, images: pl.DataFrame) -> None:
        """`images` has a row for each, with its `closest_people` and whether it was `flagged`."""
        listed = rows_of(images.with_row_index(), "closest_people", "index", "flagged")
        listed = listed.with_columns(pl.col("person") + self.members * pl.col("in_holdout").cast(pl.Int32))
        unflagged = listed.filter(~pl.col("flagged"))
        for best, rows in ((self.closest, listed), (self.closest_unflagged, unflagged)):
            np.maximum.at(best, rows["person"].to_numpy(), rows["closeness"].to_numpy())
        np.add.at(self.nearest_to, unflagged.filter(pl.col("index").is_first_distinct())["person"].to_numpy(), 1)

    def result(self, seed: int) -> Membership:
        images, sides = int(self.nearest_to.sum()), np.split(self.closest_unflagged, [self.members])
        reference, holdout = (np.histogram(side.clip(0, _EDGES[-1]), _EDGES)[0].tolist() for side in sides)
        return Membership(
            p_value=self._p_value(np.random.default_rng(seed)),
            auc=self._auc(self.closest_unflagged),
            auc_with_flagged=self._auc(self.closest),
            images=images,
            nearest_in_reference=self.nearest_to[: self.members].sum() / images if images else None,
            by_chance=self.members / len(self.nearest_to),
            edges=_EDGES.tolist(),
            reference=reference,
            holdout=holdout,
        )

    def _p_value(self, rng: np.random.Generator) -> float:
        """People are permuted, not images, so a release that keeps drawing one look counts about once.

        A person weighs the bits of their count. Drawing the reference's people at random then comes down to drawing
        how many of each weight it gets, which costs the same for any number of people.
        """
        weights = np.ceil(np.log2(1 + self.nearest_to)).astype(np.int64)
        drawn = rng.multivariate_hypergeometric(np.bincount(weights), self.members, _PERMUTATIONS)
        as_high = np.count_nonzero(drawn @ np.arange(drawn.shape[1]) >= weights[: self.members].sum())
        return (1 + int(as_high)) / (1 + _PERMUTATIONS)

    def _auc(self, closeness: np.ndarray) -> float:
        ranks, others = pl.Series(closeness).rank().to_numpy(), len(closeness) - self.members
        return float((ranks[: self.members].mean() - (self.members + 1) / 2) / others)

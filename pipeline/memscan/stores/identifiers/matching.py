"""Look for identifiers as whole tokens, in time that grows with the text and not with their number."""

from collections import defaultdict

import numpy as np
import polars as pl

from memscan.stores.identifiers.known import KNOWN, SUBJECT, names_in
from memscan.stores.identifiers.words import runs

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # any large odd number
_MOST_TOKENS = 64  # of an identifier; a UID has at most 32
_SLICE_BYTES = 2**25  # of text, matched at a time
_LONG_SERIES = 8  # names that make a counter, wherever it starts


class Matcher:
    """A trie of tokens, held as the sorted hashes of every identifier's prefixes."""

    def __init__(self, known: pl.DataFrame) -> None:
        self.known = known
        hashes, ends = _token_hashes(known["identifier"])
        starts = np.r_[0, ends[:-1]][: len(ends)]
        lengths = np.minimum(ends - starts, _MOST_TOKENS)
        whole, prefixes = np.zeros(len(known), np.uint64), [np.zeros(1, np.uint64)]
        for depth in range(lengths.max(initial=0)):
            longer = np.flatnonzero(lengths > depth)
            whole[longer] = whole[longer] * _MULTIPLIER + hashes[starts[longer] + depth]
            prefixes.append(np.unique(whole[longer]))
        self._prefixes = np.sort(np.concatenate(prefixes))
        self._order = np.argsort(whole)
        self._whole = whole[self._order]
        self._series = known["series"].drop_nulls().unique()
        self._numbered: dict[str, set[str]] = defaultdict(set)  # the release's own names in each of those

    def find(self, texts: pl.DataFrame) -> pl.DataFrame:
        """The other columns of `texts`, whose `text` is normalized, beside those of each identifier in it."""
        found = [pl.DataFrame(schema={**texts.drop("text").schema, **KNOWN})]
        if len(self.known):
            numbered = texts.with_columns(slice=pl.col("text").str.len_bytes().cast(pl.Int64).cum_sum() // _SLICE_BYTES)
            for some in numbered.partition_by("slice", include_key=False):
                rows, identifiers = self._matches(some["text"])
                found.append(some.drop("text")[rows].hstack(self.known[identifiers]))
        return pl.concat(found)

    def note_names(self, entries: pl.Series) -> None:
        """Learn how the release numbers its own files."""
        if self._series.is_empty():
            return
        name = pl.col("name").str.to_lowercase().str.replace_all(r"[\W_]+", " ").str.strip_chars()
        names = pl.select(name=names_in(pl.lit(entries))).explode("name").unique().select(name)
        padded = names.select(pl.col("name").str.extract_all(r"\b0\d{5,}\b")).explode("name")  # `seed_00000013`
        both = pl.concat([names, padded]).with_columns(series=pl.col("name").str.replace_all(r"\d+", "#"))
        for own, series in both.filter(pl.col("series").is_in(self._series.implode())).iter_rows():
            self._numbered[series].add(own)

    def without_counters(self, hits: pl.DataFrame, *places: str) -> pl.DataFrame:
        """Once all names are noted: without the counters that both sides use, and one hit for a subject in a place."""
        counters = {series: len(names) for series, names in self._numbered.items() if _is_counter(names)}
        length = pl.col("series").replace_strict(counters, default=0, return_dtype=pl.Int64)
        shared = pl.when(pl.col("kind") == SUBJECT).then(length >= _LONG_SERIES).otherwise(length > 0)
        longest_first = hits.filter(~shared).sort(
            *places, -pl.col("identifier").str.len_chars().cast(pl.Int32), "identifier"
        )
        return longest_first.unique([*places, "subject"], keep="first", maintain_order=True)

    def _matches(self, texts: pl.Series) -> np.ndarray:
        """The distinct pairs of a text's and an identifier's row, 2 × N."""
        hashes, ends = _token_hashes(texts)
        at = np.flatnonzero(_among(self._prefixes, hashes)[1])
        running, rows, pairs = hashes[at], np.searchsorted(ends, at, side="right"), [np.zeros((2, 0), np.int64)]
        while len(at):
            place, complete = _among(self._whole, running)
            pairs.append(np.stack([rows[complete], self._order[place[complete]]]))
            more = at + 1 < ends[rows]
            at, rows, running = at[more] + 1, rows[more], running[more] * _MULTIPLIER + hashes[at[more] + 1]
            alive = _among(self._prefixes, running)[1]
            at, rows, running = at[alive], rows[alive], running[alive]
        return np.unique(np.concatenate(pairs, axis=1), axis=1)


def _token_hashes(texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Of all the texts' tokens in a row, and where each text ends among them."""
    split = texts.str.split(" ")
    ends = split.list.len().to_numpy().astype(np.int64).cumsum()
    return split.explode().hash().to_numpy() if len(texts) else np.zeros(0, np.uint64), ends


def _among(ordered: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = np.searchsorted(ordered, values).clip(max=len(ordered) - 1)
    return places, ordered[places] == values


def _is_counter(names: set[str]) -> bool:
    """A counter leaves few numbers out, and a short one starts at the start."""
    numbers = [max(int(number[-18:]) for number in runs(name)[1]) for name in names]
    dense = 2 * len(numbers) > max(numbers) - min(numbers)
    return dense and (len(numbers) >= _LONG_SERIES or (len(numbers) > 1 and min(numbers) <= 1))

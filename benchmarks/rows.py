"""Peak memory of the listing and the report on a very large release: python benchmarks/rows.py [--rows 10000000]

No image is read: the store's listing and the workers' tables are made up, and one image in a hundred is flagged.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from memscan.core.settings import Settings
from memscan.reference.items import DECODED
from memscan.reference.queries import MEASUREMENTS
from memscan.reference.stored import Overlap
from memscan.reference.subjects import Subjects
from memscan.reference.volumes import ReleaseTables
from memscan.report.tables import Side, Tally, write_tables
from memscan.storage.location import Location
from memscan.stores import Listed, list_store
from memscan.verdict.findings import Findings, Population
from memscan.verdict.measurements import CANDIDATE

REFERENCES, CHUNK, CANDIDATES = 10_000, 25_000, 24


@dataclass
class MadeUpStore:
    rows: int

    def files(self) -> Iterator[Listed]:
        return (Listed(f"release/{n // 1000:05}/{n:09}.png", 20_000 + n % 999, f"{n:032x}") for n in range(self.rows))


def table(schema: pl.Schema, first: int, end: int) -> pl.DataFrame:
    number = pl.col("number")
    name = pl.format("release/{}/{}.png", number // 1000, number)
    values = dict.fromkeys(("id", "file", "entry", "subject"), name) | {
        "sha256": number.hash().cast(pl.String).str.zfill(64),
        "status": pl.lit("scored"),
        "subject_source": pl.lit("file"),
        "changed": pl.lit(False),
        "planes": pl.lit(["grey"]),
        "digests": pl.concat_list(number),
        "planes_in_file": pl.lit(1),
        "pitch": pl.lit(1),
        "extra_view": pl.lit(False),
        "matches_cut": pl.lit(False),
    }
    unmeasured = dict.fromkeys((field.name for field in CANDIDATE.fields), pl.lit(None)) | {"identical": pl.lit(False)}
    values["candidates"] = pl.concat_list(
        pl.struct(**unmeasured | {"row": (number + n) % REFERENCES, "coarse": (number % 100 == n) * 20.0 * (n == 0)})
        for n in range(CANDIDATES)
    )
    columns = {column: values.get(column, pl.lit(None)).cast(kind) for column, kind in schema.items()}
    return pl.DataFrame({"number": np.arange(first, end)}).select(**columns)


def show(stage: str, started: float) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{stage}: {time.perf_counter() - started:.0f} s, peak memory so far {peak / 1e9:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows, started = parser.parse_args().rows, time.perf_counter()
    with list_store(MadeUpStore(rows)) as listing, tempfile.TemporaryDirectory() as out:
        show(f"listed {listing.files:,} files in {listing.unit_count:,} units", started)
        started = time.perf_counter()
        tally = Tally(Side("reference", REFERENCES, []), Side("synthetic", rows, listing.changed()), np.arange(13.0))

        def release() -> Iterator[pl.DataFrame]:
            return (table(MEASUREMENTS, first, min(first + CHUNK, rows)) for first in range(0, rows, CHUNK))

        real = Population(np.arange(REFERENCES), None, False, 0.6, 0.0)
        findings = Findings(ReleaseTables.of(release), MEASUREMENTS.to_frame(), real, Settings(), None)
        write_tables(Location.of(out), Subjects(lambda: [table(DECODED, 0, REFERENCES)]), findings, Overlap(), tally)
        show(f"listed again and reported {tally.pairs:,} pairs", started)


if __name__ == "__main__":
    main()

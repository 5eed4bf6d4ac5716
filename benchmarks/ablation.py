"""What each deciding measure adds: python benchmarks/ablation.py REPORT...

For each report, the flagged images that a measure would flag by itself, and those that no other measure flags. It uses
the summary's thresholds, which are those of the release's usual level of detail.
"""

import argparse
from pathlib import Path

import polars as pl

from memscan.report.load import open_report

MEASURES = ("agreement", "region_evidence", "coarse_shape", "fine_shape", "aligned_shape")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+")
    print(f"| Report | Flagged | {' | '.join(MEASURES)} |\n|---|{'--:|' * (1 + len(MEASURES))}")
    for folder in parser.parse_args().reports:
        report = open_report(folder)
        passes = ((pl.col(name) >= getattr(report.summary.thresholds, name)).any() for name in MEASURES)
        images = report.pairs().group_by("synthetic_id").agg(passes).select(MEASURES).collect()
        alone = images.filter(pl.sum_horizontal(MEASURES) == 1)
        cells = (f"{images[name].sum()} ({alone[name].sum()})" for name in MEASURES)
        print(f"| {folder.name} | {len(images)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

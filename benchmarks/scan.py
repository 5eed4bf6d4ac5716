"""Time a whole scan from a cold start against the published recipe: python benchmarks/scan.py AUDIT [SCAN OPTIONS]

AUDIT holds reference/ and synthetic/, and may hold truth.csv with the columns that `memscan demo` writes.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil

BATCH = 32


def published_rate(folder: Path, batches: int = 6) -> float:
    """Images a second for a float32 ConvNeXt-T at their own size, on every core. It only decodes and embeds."""
    import timm
    import torch
    from PIL import Image

    network, files, seconds = timm.create_model("convnext_tiny", num_classes=256).eval(), folder.iterdir(), []
    for _ in range(batches + 1):
        started = time.perf_counter()
        images = torch.tensor(np.stack([Image.open(next(files)).convert("L") for _ in range(BATCH)]))[:, None].float()
        spread, mean = torch.std_mean(images, dim=(2, 3), keepdim=True)
        with torch.inference_mode():
            network(((images - mean) / spread).repeat(1, 3, 1, 1))
        seconds.append(time.perf_counter() - started)
    return batches * BATCH / sum(seconds[1:])  # the first warms up


def memory(process: psutil.Process) -> int:
    """Of a process and its descendants, with each shared page counted once."""
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += each.memory_full_info().pss
    return total


def timed_scan(*options: object) -> tuple[float, int]:
    """Seconds and peak bytes."""
    started, peak = time.perf_counter(), 0
    scan = subprocess.Popen([sys.executable, "-m", "memscan", "scan", *map(str, options)], stdout=subprocess.DEVNULL)
    while scan.poll() is None:
        peak = max(peak, memory(psutil.Process(scan.pid)))
        with suppress(subprocess.TimeoutExpired):
            scan.wait(4)
    if scan.returncode:
        sys.exit(scan.returncode)
    return time.perf_counter() - started, peak


def quality(truth: Path, report: Path) -> dict[str, float]:
    said = pl.read_parquet(report / "images.parquet").select("synthetic_id", named="reference_id")
    rows, kind = pl.read_csv(truth, infer_schema=False).join(said, on="synthetic_id"), pl.col("category")
    traced = pl.col("named").eq_missing(pl.col("reference_id"))
    return rows.select(
        whole_recall=traced.filter(kind.str.ends_with("duplicate")).mean(),
        partial_recall=traced.filter(kind == "partial_copy").mean(),
        strangers_flagged=pl.col("named").is_not_null().filter(kind == "unrelated").mean(),
    ).row(0, named=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("audit", type=Path)
    parser.add_argument("--out", type=Path, help="keep the report here")
    parser.add_argument("--no-baseline", action="store_true", help="for a release that the recipe can't read")
    arguments, options = parser.parse_known_args()
    audit, baseline = arguments.audit, None if arguments.no_baseline else published_rate(arguments.audit / "synthetic")
    with tempfile.TemporaryDirectory() as scratch:
        report = arguments.out or Path(scratch)
        stores = [
            "--synthetic",
            audit / "synthetic",
            *([] if "--index" in options else ["--reference", audit / "reference"]),
        ]
        seconds, peak = timed_scan(*stores, "--out", report, *options)
        summary = json.loads((report / "summary.json").read_text())
        counts = summary["counts"]
        images = counts["reference"]["images"] + counts["synthetic"]["images"]
        figures = {
            "images": images,
            "seconds": seconds,
            "baseline": baseline,
            "ratio": baseline and images / seconds / baseline,
        }
        figures |= {
            "peak_gb": peak / 1e9,
            "measuring": summary["timings"]["measure"],
            "dismissed": summary["search"]["dismissed"],
        }
        if (audit / "truth.csv").exists():
            figures |= quality(audit / "truth.csv", report)
    print(json.dumps({name: value and round(value, 4) for name, value in figures.items()}))


if __name__ == "__main__":
    main()

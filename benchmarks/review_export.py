"""Time `review`, `export` and `check` on a made-up audit: python benchmarks/review_export.py [FINDINGS ...]

Each audit has as many cleared images as flagged ones, all 256 px PNG files, and five findings for each real image.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from memscan.release import check, export
from memscan.review import review

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.browser import OFFLINE
from support.reports import report_on

SIDE = 256


def texture(seed: int) -> np.ndarray:
    noise = np.random.default_rng(seed).normal(size=(SIDE, SIDE)).astype(np.float32)
    return np.clip(128 + 300 * cv2.GaussianBlur(noise, (0, 0), 2), 0, 255).astype(np.uint8)


def make_audit(folder: Path, findings: int) -> Path:
    reference, synthetic, sources = folder / "reference", folder / "synthetic", max(2, findings // 5)
    reference.mkdir()
    synthetic.mkdir()
    for number in range(sources):
        cv2.imwrite(str(reference / f"{number}.png"), texture(number))
    pairs = []
    for number in range(findings):
        source = number % sources
        cv2.imwrite(str(synthetic / f"copy-{number}.png"), cv2.subtract(texture(source), 1 + number // sources))
        cv2.imwrite(str(synthetic / f"new-{number}.png"), texture(sources + number))
        pairs.append(
            {
                "synthetic_id": f"copy-{number}.png",
                "reference_id": f"{source}.png",
                "nearest_unrelated_id": f"{(source + 1) % sources}.png",
            }
        )
    unflagged = {f"new-{number}.png": {"nearest_id": "0.png", "other_ids": ["1.png"]} for number in range(findings)}
    return report_on(folder / "report", reference, synthetic, pairs, unflagged)


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def browse(page_file: Path) -> dict[str, str]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
        opening = seconds(lambda: page.goto(page_file.as_uri()))
        page.fill("#reviewer", "benchmark")
        page.keyboard.press("Enter")
        deciding = seconds(lambda: [page.keyboard.press("c") for _ in range(20)]) / 20
    return {"open the page": f"{opening:.2f} s", "decide one finding": f"{1000 * deciding:.0f} ms"}


def measure(folder: Path, findings: int) -> dict[str, str]:
    report = make_audit(folder, findings)
    steps = {
        "review": lambda: review(report, folder / "site"),
        "review --no-layercam": lambda: review(report, folder / "plain-site", layercam=False),
        "export": lambda: export(report, folder / "release"),
        "check --release": lambda: check(report, folder / "release"),
    }
    results = {name: f"{seconds(step):.1f} s" for name, step in steps.items()}
    results["size of the site"] = f"{sum(file.stat().st_size for file in (folder / 'site').rglob('*')) / 1e6:,.0f} MB"
    return results | (browse(folder / "site/index.html") if shutil.which("chromium") else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("findings", nargs="*", type=int, default=[100, 10_000])
    sizes, columns = parser.parse_args().findings, []
    for findings in sizes:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(measure(Path(folder), findings))
    print(f"{os.cpu_count()} cores. The first `review` includes importing torch.\n")
    print("| Findings |", " | ".join(f"{size:,}" for size in sizes), "|")
    print("|---" * (len(sizes) + 1) + "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(column[name] for column in columns), "|")


if __name__ == "__main__":
    main()

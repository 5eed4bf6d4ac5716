"""Check the CUDA paths against the CPU's, and time both: python benchmarks/gpu.py [--device cuda]

It needs no Ray. A row whose library is missing is left out, and `--backbone` takes a folder where no hub is reachable.
"""

import argparse
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import torch

from memscan.core.settings import Settings
from memscan.embedding.encoder import Encoder
from memscan.embedding.head import normalize
from memscan.embedding.weights import find_weights
from memscan.similarity import windowed_ssim_tail_mean

Run = Callable[[], np.ndarray]


def pictures(count: int, side: int, seed: int = 0) -> torch.Tensor:
    coarse = torch.rand(count, 1, 24, 24, generator=torch.Generator().manual_seed(seed))
    return torch.nn.functional.interpolate(coarse, side, mode="bilinear")


def embedding(device: str, settings: Settings) -> Run:
    encoder = Encoder(find_weights(settings.backbone), settings.input_size, device)
    thumbnails = (255 * pictures(2048, settings.input_size)[:, 0]).byte().numpy()
    return lambda: normalize(encoder.features(thumbnails))


def search(device: str, _: Settings) -> Run:
    from memscan.search.vectors import VectorIndex

    vectors = normalize(np.random.default_rng(0).standard_normal((200_000, 128), np.float32))
    index = VectorIndex(vectors, device=device)
    return lambda: index.search(vectors[:2048], 32)[0]


def region_search(device: str, _: Settings) -> Run:
    from memscan.search.codebook import train_codebook
    from memscan.search.regions import RegionIndex, StoredKeypoints

    points = normalize(np.random.default_rng(0).standard_normal((1_000_000, 32), np.float32))
    codebook, rows = train_codebook(points[:100_000], 1500), np.arange(len(points)) // 650
    lists, frames = codebook.nearest_lists(points), np.zeros((len(points), 6), np.float16)
    stored = StoredKeypoints(rows, lists[:, 0], codebook.encode(points), frames)
    index = RegionIndex(codebook, 0, len(codebook.centroids), [stored], device)
    return lambda: index.search(points[:50_000], lists[:50_000], 5)[0]


def window_statistics(device: str, _: Settings) -> Run:
    first = pictures(256, 256).to(device)
    second = 0.7 * first + 0.3 * pictures(256, 256, seed=1).to(device)
    return lambda: windowed_ssim_tail_mean(first, second, return_level_scores=True)["level_scores"].cpu().numpy()


def timed(run: Run) -> tuple[np.ndarray, float]:
    run()
    started, result = time.perf_counter(), run()
    return result, len(result) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--backbone", default=Settings().backbone)
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch can't use a GPU here")
    stages = {embedding: 0.01, window_statistics: 1e-3} | (
        {search: 1e-4, region_search: 0.04} if find_spec("faiss") else {}
    )  # tolerances
    print(
        f"| Stage | CPU, a second | {arguments.device}, a second | Ratio | Greatest difference |\n|---|--:|--:|--:|--:|"
    )
    failed = False
    for stage, tolerance in stages.items():
        runs = (stage(device, Settings(backbone=arguments.backbone)) for device in ("cpu", arguments.device))
        (expected, cpu_rate), (result, rate) = map(timed, runs)
        difference = float(np.abs(result - expected).max())
        failed |= not difference <= tolerance
        print(f"| {stage.__name__} | {cpu_rate:,.0f} | {rate:,.0f} | {rate / cpu_rate:.1f} | {difference:.1e} |")
    sys.exit("the results differ by more than rounding" if failed else 0)


if __name__ == "__main__":
    main()

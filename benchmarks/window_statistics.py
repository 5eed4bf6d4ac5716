"""Time the window statistics, and the windowed SSIM tail against the same result from torchmetrics."""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from torchmetrics.functional.image import structural_similarity_index_measure

from memscan.similarity import pair_statistics, windowed_ssim_tail_mean


def with_torchmetrics(a: Tensor, b: Tensor) -> Tensor:
    _, pixels = structural_similarity_index_measure(a, b, data_range=1.0, return_full_image=True)
    return functional.avg_pool2d(pixels, 16, 8).amax(1).flatten(1).topk(4).values.mean()


def with_memscan(a: Tensor, b: Tensor) -> Tensor:
    return windowed_ssim_tail_mean(a, b)["total"]


def with_gradient(score: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Tensor:
    a = a.detach().requires_grad_()
    return torch.autograd.grad(score(a, b), a)[0].sum()


def milliseconds(call: Callable[[], object], clock: Callable[[], float], repeats: int) -> float:
    """The median, after a first call that compiles and warms up."""
    call()
    times = []
    for _ in range(repeats):
        start = clock()
        if isinstance(result := call(), Tensor):
            result.item()  # waits for a GPU
        times.append(clock() - start)
    return 1000 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=256)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--gradient", action="store_true", help="time the backward pass too")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU time, for a busy machine")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    clock = time.process_time if options.cpu_time else time.perf_counter
    timed = partial(milliseconds, clock=clock, repeats=options.repeats)

    print(f"{options.side} px, {options.device}, {options.threads} thread(s), torch {torch.__version__}\n")
    print("| Pairs | Channels | torchmetrics, ms a pair | memscan, ms a pair | Ratio | Difference |")
    print("|---|---|---|---|---|---|")
    for pairs in (1, options.batch):
        for channels in (1, 3):
            b = torch.rand(pairs, channels, options.side, options.side, device=options.device)
            a = (b + 0.2 * torch.randn_like(b)).clamp(0, 1)
            theirs, ours = (
                timed(partial(with_gradient, score, a, b) if options.gradient else partial(score, a, b)) / pairs
                for score in (with_torchmetrics, with_memscan)
            )
            difference = abs(with_torchmetrics(a, b) - with_memscan(a, b))
            print(f"| {pairs} | {channels} | {theirs:.2f} | {ours:.2f} | {theirs / ours:.1f}× | {difference:.0e} |")

    first, second = torch.rand(2, 192, 192).numpy()
    mask = torch.ones(192, 192, dtype=torch.bool).triu(-150).numpy()
    print(f"\npair_statistics at 192 px with a mask: {timed(partial(pair_statistics, first, second, mask)):.2f} ms")


if __name__ == "__main__":
    main()

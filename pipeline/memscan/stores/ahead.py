"""Overlap the waiting of many small requests."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

THREADS = 16

In = TypeVar("In")
Out = TypeVar("Out")


def map_ahead(function: Callable[[In], Out], values: Iterable[In], threads: int = THREADS) -> Iterator[Out]:
    """`map` on threads, in order, with at most 2 × `threads` results waiting."""
    waiting: deque[Future[Out]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for value in values:
            waiting.append(pool.submit(function, value))
            if len(waiting) >= 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

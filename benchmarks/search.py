"""The image search alone, against a flat FAISS search: python benchmarks/search.py [--vectors 1000000]

The vectors are random, which is the hardest case for an inverted file. Each query is a noisy copy of one of them.
"""

import argparse
import time

import numpy as np

from memscan.embedding.head import normalize
from memscan.search.shard import FLIPS
from memscan.search.sharded import count_for_a_shard
from memscan.search.vectors import VectorIndex, invert, merge
from memscan.stages.shards import ROWS_PER_SHARD
from memscan.verdict.retrieval import LISTED

DIMENSIONS, BATCH, FLAT_SAMPLE = 128, 4096, 4096


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors", type=int, default=1_000_000)
    parser.add_argument("--queries", type=int, help="as many as vectors by default")
    parser.add_argument("--cosine", type=float, default=0.9, help="between a query and its planted neighbour")
    arguments = parser.parse_args()
    rng, count = np.random.default_rng(0), arguments.queries or arguments.vectors
    vectors = normalize(rng.standard_normal((arguments.vectors, DIMENSIONS), np.float32))
    noise = normalize(rng.standard_normal((count, DIMENSIONS), np.float32))
    queries = normalize(vectors[:count] + np.float32(np.tan(np.arccos(arguments.cosine))) * noise)

    flat, started = VectorIndex(vectors), time.perf_counter()
    flat.search(queries[:FLAT_SAMPLE], LISTED)
    flat_seconds = (time.perf_counter() - started) * count / FLAT_SAMPLE

    started, found, size = time.perf_counter(), 0, FLIPS * ROWS_PER_SHARD
    shards = {first: VectorIndex(vectors[first : first + size], invert) for first in range(0, len(vectors), size)}
    built, each = time.perf_counter() - started, count_for_a_shard(LISTED, len(shards))
    for start in range(0, count, BATCH):
        answers = {first: shard.search(queries[start : start + BATCH], each) for first, shard in shards.items()}
        _, ids = merge(
            [(similarities, ids + first * (ids >= 0)) for first, (similarities, ids) in answers.items()], LISTED
        )
        found += np.count_nonzero(ids[:, 0] == start + np.arange(len(ids)))
    seconds = time.perf_counter() - started
    print(f"flat, from {FLAT_SAMPLE:,} queries: {flat_seconds:,.0f} s")
    print(f"memscan, {len(shards)} shard(s): {seconds:,.0f} s, of which {built:,.0f} s to build")
    print(f"ratio {flat_seconds / seconds:.1f}, recall {found / count:.4f}")


if __name__ == "__main__":
    main()

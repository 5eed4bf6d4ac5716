from dataclasses import replace
from itertools import pairwise

import faiss
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memscan.core.errors import MemscanError
from memscan.embedding.head import normalize
from memscan.reference.layout import DESCRIPTORS, HEADS, Layout
from memscan.reference.parts import to_bytes
from memscan.search.codebook import PROBES, train_codebook
from memscan.search.shard import FLIPS, IMAGE, Shard
from memscan.search.sharded import ShardedIndex, shard_bounds
from memscan.search.vectors import VectorIndex, _gpu_resources, invert, scan_codes
from memscan.storage.location import Location

ROWS, KEYPOINTS = 23, 200


def units(seed, *shape):
    return normalize(np.random.default_rng(seed).standard_normal(shape, np.float32))


VECTORS, PATCHES = units(0, ROWS, FLIPS, 16), units(1, ROWS, KEYPOINTS, 32)


CODEBOOK = train_codebook(PATCHES.reshape(-1, 32), ROWS)


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    """Three parts, the last with one row."""
    folder, parts = (
        Location.of(tmp_path_factory.mktemp("index")),
        {"a": slice(0, 9), "b": slice(9, 22), "c": slice(22, 23)},
    )
    (folder / HEADS).write_bytes(to_bytes(vars(CODEBOOK)))
    for name, rows in parts.items():
        owners, patches = np.repeat(np.arange(rows.stop - rows.start), KEYPOINTS), PATCHES[rows].reshape(-1, 32)
        arrays = {IMAGE: VECTORS[rows], "owners": owners, "frames": patches[:, :6].astype(np.float16)}
        arrays |= {"codes": CODEBOOK.encode(patches), "lists": CODEBOOK.nearest_lists(patches, 1)[:, 0]}
        (folder / DESCRIPTORS / name).write_bytes(to_bytes(arrays))
    return Layout(folder, 1, {name: rows.stop - rows.start for name, rows in parts.items()})


def sharded(layout, count):
    bounds = shard_bounds(layout.rows, count)
    shards = [Shard(layout, first, end) for first, end in pairwise(bounds)]
    return ShardedIndex(bounds, lambda calls: [getattr(shards[n], method)(*values) for n, method, values in calls])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.integers(1, 120), st.sets(st.integers(0, ROWS - 1), max_size=5), st.integers(0, 99))
def test_any_number_of_shards_equals_one_brute_force_search(layout, shards, count, without, seed):
    queries, passed = units(seed + 2, 3, 16), np.array(sorted(without), int)
    similarities, ids = sharded(layout, shards).nearest(IMAGE, queries, count, [passed if without else None] * 3)
    exact = np.einsum("qd,rfd->qrf", queries, VECTORS)
    exact[:, passed] = -np.inf
    exact = np.pad(exact.reshape(3, -1), ((0, 0), (0, 120)), constant_values=-np.inf)
    best = np.argsort(-exact, axis=1)[:, :count]
    expected = np.take_along_axis(exact, best, axis=1)
    np.testing.assert_allclose(similarities, expected, atol=1e-5)
    np.testing.assert_array_equal(ids, np.where(np.isinf(expected), -1, best))


@pytest.mark.parametrize("shards", [2, 7, 23])
def test_region_search_is_the_same_in_shards(layout, shards):
    queries = [normalize(PATCHES[row, :50] + 0.1 * units(row, 50, 32)) for row in (4, 22)]
    whole, split = (
        sharded(layout, count).nearest_regions(CODEBOOK, queries, 5, [None, np.array([22])]) for count in (1, shards)
    )
    for one, other in zip(whole, split, strict=True):
        np.testing.assert_allclose(one[0], other[0], atol=1e-6)
    assert (split[0][1][:, 0] == 4).mean() > 0.95 and 22 not in split[1][1]
    own = split[0][1][:, 0] == 4
    np.testing.assert_allclose(split[0][2][own, 0], PATCHES[4, :50, :6][own], atol=1e-3)


def test_a_descriptor_goes_only_to_the_shards_that_hold_its_lists(layout):
    index, asked = sharded(layout, ROWS), []
    spied = replace(index, ask=lambda calls: asked.extend(calls) or index.ask(calls))
    [(_, rows, _)] = spied.nearest_regions(CODEBOOK, [PATCHES[7, :1]], 5, [None])
    assert rows[0, 0] == 7 and 1 <= len(asked) <= PROBES
    assert [len(found[0]) for found in spied.nearest_regions(CODEBOOK, [PATCHES[0, :0]] * 2, 5, [None] * 2)] == [0, 0]


def test_the_lists_grow_with_the_reference_and_the_nearest_are_found():
    sample = units(3, 60_000, 32) * np.geomspace(1, 0.05, 32, dtype=np.float32)
    small, large = (train_codebook(sample, rows) for rows in (1_500, 3_000))
    assert 1.9 < len(large.centroids) / len(small.centroids) < 2.1
    nearest = faiss.knn(sample[:500], large.centroids, 1)[1]
    assert (large.nearest_lists(sample[:500])[:, :1] == nearest).mean() > 0.85


def test_a_scan_of_codes_lists_nearly_what_an_exact_search_does():
    vectors, queries = units(8, 8_000, 128), units(9, 50, 128)
    index = VectorIndex(vectors, scan_codes)
    rough, exact = index.search(queries, 32), index.search_exactly(queries, 32)
    assert index.fast is not index.exact and (rough[1][:, :8] == exact[1][:, :8]).mean() > 0.95


def test_a_vector_that_is_not_finite_is_an_error_and_not_an_empty_answer():
    index, broken = VectorIndex(VECTORS[:, 0]), np.full((1, 16), np.nan, np.float32)
    for action in (lambda: index.search(broken, 3), lambda: VectorIndex(broken)):
        with pytest.raises(MemscanError, match="not finite"):
            action()


def test_approximate_search_finds_planted_neighbours():
    vectors = units(5, 12_000, 32)
    index = VectorIndex(vectors, invert)
    _, ids = index.search(normalize(vectors[:300] + 0.4 * units(6, 300, 32)), 8)
    assert index.fast is not index.exact and (ids[:, 0] == np.arange(300)).mean() >= 0.99


@pytest.mark.parametrize("shards", [1, 2])
def test_approximate_shards_fill_the_whole_list_and_can_still_be_asked_exactly(tmp_path, monkeypatch, shards):
    monkeypatch.setattr("memscan.search.shard.APPROXIMATE_FROM", 1)
    vectors, layout = units(7, 5000, FLIPS, 16), Layout(Location.of(tmp_path), 1, {"a": 5000})
    (layout.folder / DESCRIPTORS / "a").write_bytes(to_bytes({IMAGE: vectors}))
    index, queries = (
        replace(sharded(layout, shards), approximate=True),
        normalize(vectors[::25, 0] + 0.3 * units(8, 200, 16)),
    )
    best = np.argsort(-queries @ vectors.reshape(-1, 16).T, axis=1)[:, :32]
    rough, exact = (index.nearest(IMAGE, queries, 32, exact=exact)[1] for exact in (False, True))
    np.testing.assert_array_equal(exact[:, 0], best[:, 0])
    assert (rough >= 0).all() and (rough[:, 0] == best[:, 0]).mean() > 0.95 and (rough != best).any()


def test_indexes_on_a_gpu_share_one_set_of_resources_and_one_lock(monkeypatch):
    """FAISS's GPU calls are replaced, so that this runs without a GPU."""
    given = []
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 1)
    monkeypatch.setattr(faiss, "StandardGpuResources", object, raising=False)
    monkeypatch.setattr(faiss, "index_cpu_to_gpu", lambda own, _, index: given.append(own) or index, raising=False)
    try:
        first, second = (VectorIndex(VECTORS[:, flip], device="cuda") for flip in (0, 1))
    finally:
        _gpu_resources.cache_clear()
    assert given[0] is given[1] and first.lock is second.lock


def test_the_region_index_that_goes_to_a_gpu_answers_as_the_fast_scan_does(layout, monkeypatch):
    """It stays on the CPU here."""
    monkeypatch.setattr("memscan.search.regions.on_gpu", lambda index: index)
    queries = normalize(PATCHES[5] + 0.2 * units(2, KEYPOINTS, 32))
    question = [((queries, CODEBOOK.nearest_lists(queries)), None)]
    fast, scalar = (Shard(layout, 3, 20, device).nearest_regions(question, 5) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(scalar[0], fast[0], atol=0.03)
    assert (scalar[1][:, 0] == fast[1][:, 0]).mean() > 0.9 and not np.array_equal(scalar[0], fast[0])

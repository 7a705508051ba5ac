"""How much memory an index and a search take."""

import tracemalloc

import numpy as np
import pytest

from nearline.runtime.simd import HAS_BYTE_PRODUCTS, REGISTER_BITS
from nearline.search import Index, make_metric
from nearline.search.metrics.lp import Euclidean


def peak_bytes(action):
    action()  # compiles
    tracemalloc.start()
    try:
        action()
        _, peak = tracemalloc.get_traced_memory()
        return peak
    finally:
        tracemalloc.stop()


def held_bytes(make):
    make()  # compiles
    tracemalloc.start()
    try:
        _kept = make()
        held, _ = tracemalloc.get_traced_memory()
        return held
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("algorithm", "room"), [("scan", 1.3), ("tree", 1.9)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_narrow_types_are_not_widened(dtype, algorithm, room):
    data = np.random.default_rng(0).integers(0, 255, (60_000, 64)).astype(dtype)
    index = Index(data, Euclidean(), algorithm)
    assert index.rows().dtype == dtype
    np.testing.assert_array_equal(index.rows(), data)
    used = peak_bytes(lambda: Index(data, Euclidean(), algorithm).nearest(data[:20], 3))
    assert used < room * data.nbytes


@pytest.mark.parametrize("algorithm", ["scan", "tree"])
def test_float16_is_stored_as_it_is(algorithm):
    data = np.random.default_rng(0).normal(size=(30_000, 64)).astype(np.float16)
    assert held_bytes(lambda: Index(data, Euclidean(), algorithm)) < 1.3 * data.nbytes
    np.testing.assert_array_equal(Index(data, Euclidean(), algorithm).rows(), data, strict=True)


@pytest.mark.parametrize("dtype", [bool, np.float64])
@pytest.mark.parametrize("name", ["hamming", "jaccard"])
def test_rows_of_0_and_1_are_stored_as_bits(name, dtype):
    data = (np.random.default_rng(0).random((5000, 250)) < 0.5).astype(dtype)
    assert held_bytes(lambda: Index(data, make_metric(name, 250))) < 1.1 * data.size / 8
    np.testing.assert_array_equal(Index(data, make_metric(name, 250)).rows(), data, strict=True)


def test_codes_are_stored_only_after_some_queries_and_add_at_most_a_third():
    data = np.random.default_rng(0).normal(size=(20_000, 128)).astype(np.float32)

    def after(queries):
        index = Index(data, Euclidean(), "scan")
        for query in data[:queries]:
            index.nearest(query[None], 3)
        return index

    assert held_bytes(lambda: after(3)) < 1.03 * data.nbytes
    assert held_bytes(lambda: after(40)) < 4 / 3 * data.nbytes
    assert (held_bytes(lambda: after(40)) > 1.2 * data.nbytes) == (HAS_BYTE_PRODUCTS or REGISTER_BITS > 0)


def test_working_memory_does_not_grow_with_rows_times_queries():
    data = np.random.default_rng(0).random((20_000, 8))
    index = Index(data, Euclidean(), "scan")
    assert peak_bytes(lambda: index.nearest(data, 2, threads=2)) < 10e6

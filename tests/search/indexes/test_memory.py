"""How much memory an index and a search take."""

import tracemalloc

import numpy as np
import pytest

from nearline.search import Index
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


@pytest.mark.parametrize(("algorithm", "room"), [("scan", 1.3), ("tree", 1.9)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_narrow_types_are_not_widened(dtype, algorithm, room):
    data = np.random.default_rng(0).integers(0, 255, (60_000, 64)).astype(dtype)
    index = Index(data, Euclidean(), algorithm)
    assert index.rows().dtype == dtype
    np.testing.assert_array_equal(index.rows(), data)
    used = peak_bytes(lambda: Index(data, Euclidean(), algorithm).nearest(data[:20], 3))
    assert used < room * data.nbytes


def test_working_memory_does_not_grow_with_rows_times_queries():
    data = np.random.default_rng(0).random((20_000, 8))
    index = Index(data, Euclidean(), "scan")
    assert peak_bytes(lambda: index.nearest(data, 2, threads=2)) < 10e6

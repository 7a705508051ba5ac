"""How much work and memory a search takes, counted and never timed."""

import tracemalloc

import numpy as np
import pytest

from nearline.runtime.arrays import frozen
from nearline.search.filters.frames import centered_frame, spread_rows
from nearline.search.filters.projection import find_projection
from nearline.search.indexes.index import Index
from nearline.search.metrics.reference import Euclidean
from nearline.search.scan import radius_scan, scan
from nearline.search.scan.copies import earlier_copies
from nearline.search.tree.tree import Tree
from tests import reference
from tests.search.datasets import draw


def peak_bytes(action):
    action()  # compiles
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", ["uniform", "copies", "mostly one row", "sorted", "far clusters", "grid"])
def test_the_tree_visits_few_cells_whatever_the_data(kind):
    data, queries = map(frozen, draw(np.random.default_rng(0), kind, np.float64, 200_000, 200, 3))
    visits = Tree(data, 2).nearest(
        Euclidean(), queries, np.inf, np.empty((200, 10)), np.empty((200, 10), int), 1
    )
    assert visits / 200 < 30


@pytest.mark.parametrize(("kind", "most"), [("copies", 3000), ("offset", 50_000), ("outliers", 50_000)])
def test_the_filter_keeps_working_on_copies_offsets_and_outliers(kind, most, monkeypatch):
    shown, show = [], scan.FilteredScan.show
    monkeypatch.setattr(scan, "PlainScan", None)
    monkeypatch.setattr(
        scan.FilteredScan, "show", lambda self, rows: (shown.append(len(rows)), show(self, rows))
    )
    data, queries = draw(np.random.default_rng(0), kind, np.float64, 50_000, 200, 16)
    if kind == "outliers":
        data[np.abs(data).max(axis=1) > 9] = 0.5
        data[::1000], queries = 1e200, queries.clip(-3, 3)
    Index(data, Euclidean(), "scan").nearest(queries, 5, Euclidean(), 1)
    assert 0 < sum(shown) <= most


def test_copies_are_counted():
    data = frozen([[0.0, 1], [2, 3], [-0.0, 1], [1, 0], [0, 1], [2, 3]])
    assert earlier_copies(data).tolist() == [0, 0, 1, 0, 2, 1]


@pytest.mark.parametrize(("rank", "uses_tree"), [(2, True), (24, False)])
def test_auto_follows_the_true_dimension_of_the_data(rank, uses_tree):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(60_000, rank)) @ rng.normal(size=(rank, 24))
    index = Index(data, Euclidean())
    assert (
        index._choose_tree(frozen(data[:1]), 5, Euclidean(), np.inf, 1) is None
    )  # not worth building for one
    assert (index._choose_tree(frozen(data), 5, Euclidean(), np.inf, 1) is not None) == uses_tree
    assert (index._scan is None) == uses_tree == (index._tree is not None)


@pytest.mark.parametrize(("algorithm", "room"), [("scan", 1.3), ("tree", 1.9)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_narrow_types_are_not_widened(dtype, algorithm, room):
    data = np.random.default_rng(0).integers(0, 255, (60_000, 64)).astype(dtype)
    index = Index(data, Euclidean(), algorithm)
    assert index.rows().dtype == dtype
    np.testing.assert_array_equal(index.rows(), data)
    used = peak_bytes(lambda: Index(data, Euclidean(), algorithm).nearest(data[:20], 3, Euclidean(), 1))
    assert used < room * data.nbytes


def test_working_memory_does_not_grow_with_rows_times_queries():
    data = np.random.default_rng(0).random((20_000, 8))
    index = Index(data, Euclidean(), "scan")
    assert peak_bytes(lambda: index.nearest(data, 2, Euclidean(), 2)) < 10e6


def test_auto_leaves_the_tree_when_the_queries_become_hard():
    cloud = frozen(np.random.default_rng(0).random((30_000, 32)))
    line = 9 + cloud[:, :1] * np.ones(32)
    index = Index(np.vstack([cloud, line]), Euclidean())
    index.nearest(line, 1, Euclidean(), 2)
    assert index._scan is None
    assert index._choose_tree(frozen(1 - cloud), 1, Euclidean(), np.inf, 1) is None


@pytest.mark.parametrize("kind", ["mostly one row", "far clusters"])
def test_a_radius_scan_measures_few_pairs_in_vain(kind, monkeypatch):
    measured, measure = [], radius_scan.measure_pairs
    monkeypatch.setattr(
        radius_scan, "measure_pairs", lambda *given: measured.append(len(given[-1])) or measure(*given)
    )
    data = draw(np.random.default_rng(0), kind, np.float64, 60_000, 1, 16)[0] + 0.1
    queries = data[np.abs(data - 0.1).sum(axis=1) > 0][:250] + 0.5
    counts = Index(data, Euclidean(), "scan").count_within(queries, 2.1, Euclidean(), 1)
    np.testing.assert_array_equal(counts[:5], (reference.distances(data, queries[:5], 2) <= 2.1).sum(axis=1))
    assert sum(measured) - counts.sum() < (2000 if kind == "mostly one row" else 500_000)


def test_a_sample_without_spread_gives_no_projection():
    data = np.zeros((20_000, 128), np.float32)
    data[np.setdiff1d(spread_rows(20_000, 48), spread_rows(20_000, 2048))[:14]] = 1
    assert find_projection(centered_frame(data, False), data, 48) is None

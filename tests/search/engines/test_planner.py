"""The planner chooses among the registered engines by their costs, and builds each only when it pays."""

import math
from typing import ClassVar

import numpy as np
import pytest

from nearline import KDTree, NearestNeighbors
from nearline.runtime.arrays import frozen
from nearline.search import Index
from nearline.search.engines import protocol
from nearline.search.engines.protocol import Engine, NearestRequest, register_engine
from nearline.search.engines.scan import ScanEngine
from nearline.search.engines.tree import TreeEngine
from nearline.search.metrics.lp import Euclidean
from nearline.search.metrics.pairs import measure_table
from nearline.search.results.radius import FoundPairs, NeighbourBatch
from tests import reference
from tests.search.datasets import draw


def chosen(index, queries, k):
    """The class of the engine that would answer these queries."""
    return type(index._searcher.choose(NearestRequest(frozen(queries), index.metric, 1, k, math.inf)))


def built(index):
    return set(index._searcher.built)


@pytest.mark.parametrize(("rank", "engine"), [(2, TreeEngine), (24, ScanEngine)])
def test_auto_follows_the_true_dimension_of_the_data(rank, engine):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(60_000, rank)) @ rng.normal(size=(rank, 24))
    index = Index(data, Euclidean())
    assert chosen(index, data[:1], 5) is ScanEngine  # a tree is not worth building for one query
    assert chosen(index, data, 5) is engine
    assert built(index) == {engine}


def test_auto_leaves_the_tree_when_the_queries_become_hard():
    cloud = np.random.default_rng(0).random((30_000, 32))
    line = 9 + cloud[:, :1] * np.ones(32)
    index = Index(np.vstack([cloud, line]), Euclidean())
    index.nearest(line, 1, threads=2)
    assert built(index) == {TreeEngine}
    assert chosen(index, 1 - cloud, 1) is ScanEngine
    assert chosen(index, line, 1) is TreeEngine


@pytest.mark.parametrize(
    ("shape", "algorithm", "engine"),
    [
        ((1000, 3), "auto", TreeEngine),
        ((100_000, 3), "auto", ScanEngine),
        ((100_000, 3), "eager", TreeEngine),
        ((1000, 30), "eager", ScanEngine),
        ((1000, 30), "tree", TreeEngine),
        ((1000, 3), "scan", ScanEngine),
    ],
)
def test_a_tree_is_built_ahead_only_if_it_is_asked_for_or_sure_to_win(shape, algorithm, engine):
    assert built(Index(np.random.default_rng(0).random(shape), Euclidean(), algorithm)) == {engine}


def test_single_queries_pay_for_a_tree_in_the_end():
    data = np.random.default_rng(0).random((100_000, 3))
    index = Index(data, Euclidean())
    engines = []
    for query in data[:100]:
        index.nearest(query[None], 1)
        engines += built(index)
    scans = engines.count(ScanEngine)
    assert 5 < scans < 50
    assert engines[scans:] == [TreeEngine] * (100 - scans)
    assert built(index) == {TreeEngine}


class SortingEngine(Engine):
    """A toy, which sorts the whole table of distances and claims that this costs next to nothing."""

    name = "sorting"
    cost = 1.0
    asked: ClassVar[list[str]] = []

    @staticmethod
    def supports(traits, *, is_sparse):
        return traits.is_measured and not is_sparse

    @staticmethod
    def build_cost(shape):
        return 1.0

    @classmethod
    def search_cost(cls, shape, request, steps):
        return cls.cost

    def __init__(self, rows, metric, algorithm, threads):
        self._rows = rows

    def rows(self):
        return self._rows

    def nearest(self, request, distances, rows):
        self.asked.append("nearest")
        table = measure_table(request.metric, request.queries, self._rows)
        rows[:] = np.argsort(table, kind="stable")[:, : request.k]
        distances[:] = np.take_along_axis(table, rows, 1)
        rows[distances > request.max_distance] = len(self._rows)
        distances[distances > request.max_distance] = math.inf

    def within(self, request, receive):
        self.asked.append("within")
        table = measure_table(request.metric, request.queries, self._rows)
        owners, rows = np.nonzero(table <= request.radii[:, None])
        receive(
            NeighbourBatch.of_pairs(np.arange(len(table)), [FoundPairs(owners, table[owners, rows], rows)])
        )


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setattr(protocol, "ENGINES", list(protocol.ENGINES))
    monkeypatch.setattr(SortingEngine, "asked", [])
    register_engine(SortingEngine)
    return SortingEngine


@pytest.mark.parametrize("columns", [3, 12])  # with a tree built ahead, and without
def test_a_new_engine_answers_through_the_estimator_and_the_tree(toy, columns):
    data, queries = draw(np.random.default_rng(0), "grid", np.float64, 300, 20, columns)
    expected = reference.nearest(data, queries, 5)
    lists = [np.flatnonzero(row <= 4).tolist() for row in reference.distances(data, queries, 2)]

    model = NearestNeighbors().fit(data)
    reference.assert_same(model.kneighbors(queries, 5), expected)
    assert [rows.tolist() for rows in model.radius_neighbors(queries, 4, return_distance=False)] == lists
    assert toy.asked == ["nearest", "within"]

    tree = KDTree(data)
    reference.assert_same(tree.query(queries, 5), expected)
    assert tree.query_ball_point(queries, 4).tolist() == lists
    assert toy.asked == ["nearest", "within"] * 2


def test_a_new_engine_that_costs_more_is_never_built(toy, monkeypatch):
    monkeypatch.setattr(toy, "cost", 1e15)
    data, queries = draw(np.random.default_rng(0), "grid", np.float64, 300, 20, 3)
    index = Index(data, Euclidean())
    reference.assert_same(index.nearest(queries, 5), reference.nearest(data, queries, 5))
    assert built(index) == {TreeEngine}

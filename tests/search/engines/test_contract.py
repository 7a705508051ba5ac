"""What every registered engine must do, for each kind of rows and metric that it says it supports."""

import math
import pickle
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse

from nearline.runtime.arrays import frozen
from nearline.search import Index, make_metric
from nearline.search.engines.protocol import ENGINES, NearestRequest, RadiusRequest, engines_for
from tests import reference
from tests.search.datasets import draw

# Small whole numbers, so that there are many ties, and each formula below is exact.
DATA, QUERIES = draw(np.random.default_rng(0), "grid", np.float64, 150, 20, 4)
TABLES = {
    "euclidean": lambda queries: reference.distances(DATA, queries, 2),
    "cosine": lambda queries: reference.distances(DATA, queries, "cosine"),
    "sqeuclidean": lambda queries: ((queries[:, None] - DATA) ** 2).sum(axis=2),
    "hamming": lambda queries: (queries[:, None] != DATA).mean(axis=2),
    "jaccard": lambda queries: reference.distances(DATA > 0, queries, "jaccard"),
    "inner_product": lambda queries: reference.distances(DATA, queries, "inner_product"),
    "precomputed": lambda queries: reference.distances(DATA, queries, 1),
}
FORMS = {"dense": np.array, "sparse": sparse.csr_array}


def rows_for(name, form):
    special = {"precomputed": TABLES["precomputed"](DATA), "jaccard": DATA > 0}
    return FORMS[form](special.get(name, DATA).astype(float))


def supporting(name, form):
    return engines_for(make_metric(name, 4).traits, is_sparse=form == "sparse")


SUPPORTED = [
    (engine, name, form)
    for name in TABLES
    for form in FORMS
    for engine in supporting(name, form)
    if engine.accepts(partial(rows_for, name, form))
]


class EngineCase(NamedTuple):
    engine: type
    rows: object
    index: Index
    queries: np.ndarray
    table: np.ndarray

    def nearest(self, k):
        """The expected answer."""
        return np.sort(self.table)[:, :k], np.argsort(self.table, kind="stable")[:, :k]


@pytest.fixture(params=SUPPORTED, ids=[f"{engine.name}-{name}-{form}" for engine, name, form in SUPPORTED])
def case(request):
    engine, name, form = request.param
    table = TABLES[name](QUERIES)
    rows = rows_for(name, form)
    index = Index(rows, make_metric(name, 4), engine.name)
    yield EngineCase(engine, rows, index, frozen(table if name == "precomputed" else QUERIES), table)
    assert list(index._searcher.built) == [engine]  # so it is this engine that has answered


def dense(rows):
    return rows.toarray() if sparse.issparse(rows) else rows.copy()


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_is_tested_here(engine):
    assert engine in [own for own, _, _ in SUPPORTED]


def test_engines_have_names_of_their_own():
    assert len({engine.name for engine in ENGINES}) == len(ENGINES)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", TABLES)
def test_every_kind_of_metric_has_an_engine(name, form):
    assert supporting(name, form)


@pytest.mark.parametrize("k", [1, 7, 150])
def test_the_nearest_rows_are_ordered_by_distance_and_row(case, k):
    reference.assert_same(case.index.nearest(case.queries, k, threads=2), case.nearest(k))


def test_places_beyond_the_largest_distance_are_left_empty(case):
    distances, rows = case.nearest(40)
    limit = np.sort(distances[:, 3])[10]
    too_far = distances > limit
    assert too_far.any()
    expected = np.where(too_far, math.inf, distances), np.where(too_far, len(DATA), rows)
    reference.assert_same(case.index.nearest(case.queries, 40, max_distance=limit), expected)


def test_a_radius_includes_its_boundary(case):
    radii = np.sort(case.table)[:, 9]
    owners, rows = np.nonzero(case.table <= radii[:, None])
    found = case.index.within(case.queries, radii, threads=2, by_row=True)
    np.testing.assert_array_equal(found.owners(), owners)
    reference.assert_same((found.distances, found.rows), (case.table[owners, rows], rows))
    np.testing.assert_array_equal(case.index.count_within(case.queries, radii), np.bincount(owners))


def test_no_queries_have_no_answer(case):
    _, rows = case.index.nearest(case.queries[:0], 3)
    assert rows.shape == (0, 3)
    assert case.index.within(case.queries[:0], 1).starts.tolist() == [0]


def test_the_rows_come_back_as_they_were_given_and_are_not_shared(case):
    given = dense(case.rows)
    values = case.rows.data if sparse.issparse(case.rows) else case.rows
    values[...] = 7
    np.testing.assert_array_equal(dense(case.index.rows()), given)


def test_a_pickled_index_answers_alike(case):
    reference.assert_same(pickle.loads(pickle.dumps(case.index)).nearest(case.queries, 7), case.nearest(7))


def test_steps_are_reported_by_just_the_engines_that_count_them(case):
    engine = case.index._searcher.built[case.engine]
    nearest = NearestRequest(case.queries, case.index.metric, threads=1, k=3, max_distance=math.inf)
    within = RadiusRequest(case.queries, case.index.metric, threads=1, radii=frozen(np.ones(20)))
    for steps in (
        engine.nearest(nearest, np.empty((20, 3)), np.empty((20, 3), np.int64)),
        engine.within(within, lambda batch: None),
    ):
        assert (steps is not None) == case.engine.counts_steps


def test_costs_are_finite_and_grow_with_the_queries(case):
    shape = case.index.shape
    many = NearestRequest(case.queries, case.index.metric, threads=1, k=3, max_distance=math.inf)
    few = many._replace(queries=case.queries[:2])
    steps = case.engine.guess_steps(shape, case.index.rows, many)
    assert 0 <= case.engine.build_cost(shape) < math.inf
    assert (
        0
        < case.engine.search_cost(shape, few, steps)
        < case.engine.search_cost(shape, many, steps)
        < math.inf
    )

"""Every kernel runs, on sizes that fill no vector or block, and gives the answer of its definition.

`make test-kernels` repeats this with every access checked, and without this processor's own instructions.
"""

import pkgutil
from importlib import import_module

import dask.array as da
import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import nearline as nl
from nearline.runtime.kernels.cache import KernelCache
from tests.linear.additive.test_design import check_design
from tests.smoothing.test_kriging import check_kriging

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(301, 7))
QUERIES = RANDOM.normal(size=(131, 7))
Y = X @ np.arange(7.0) + 3
LABELS = np.digitize(X[:, 0] + X[:, 1], [-1, 1])
K = 5
RADIUS = 2.1


def check_search(model, queries, table):
    """`table` has the distance from each query to each row."""
    assert_array_equal(model.kneighbors(queries, K)[1], table.argsort(axis=1, kind="stable")[:, :K])
    assert_array_equal(model.radius_neighbors_graph(queries, RADIUS).toarray(), table <= RADIUS)


def searches():
    table = cdist(QUERIES, X)
    for algorithm in ("kd_tree", "brute"):
        model = nl.NearestNeighbors(algorithm=algorithm).fit(X)
        check_search(model, QUERIES, table)
        check_search(model, QUERIES[:1], table[:1])
    assert_array_equal(nl.KDTree(X[:, :2]).data, X[:, :2])
    pairs = np.argwhere(np.triu(cdist(X[:, :3], X[:, :3]) <= 1, 1))
    assert_array_equal(nl.KDTree(X[:, :3]).query_pairs(1, output_type="ndarray"), pairs)
    tree = nl.KDTree(X[:, :3])
    for _ in range(2):  # the second takes the short cut
        assert tree.query_ball_point(X[0, :3], 1) == [0, *pairs[pairs[:, 0] == 0, 1]]
    check_search(
        nl.NearestNeighbors(algorithm="brute", p=3).fit(X), QUERIES, cdist(QUERIES, X, "minkowski", p=3)
    )
    check_search(nl.NearestNeighbors(metric="precomputed").fit(cdist(X, X)), table, table)
    rows = X * (np.abs(X) > 0.5)
    check_search(nl.NearestNeighbors().fit(sparse.csr_array(rows)), QUERIES, cdist(QUERIES, rows))
    sharded = nl.NearestNeighbors().fit(da.from_array(X, (100, -1)))
    assert_array_equal(sharded.kneighbors(QUERIES, K)[1], table.argsort(axis=1)[:, :K])


def filtered_index():
    index = nl.VectorIndex(algorithm="scan")
    index.add(X, groups=LABELS)
    inside = (cdist(QUERIES, X) <= RADIUS) & (LABELS != 1)
    assert [len(ids) for ids in index.within(QUERIES, RADIUS, not_group=1)[1]] == inside.sum(axis=1).tolist()


def wide_searches():
    rows = RANDOM.normal(size=(2101, 67))
    model = nl.NearestNeighbors(algorithm="brute").fit(rows)
    assert_array_equal(model.kneighbors(rows, K)[1][-70:], cdist(rows[-70:], rows).argsort(axis=1)[:, :K])
    model = nl.NearestNeighbors(metric="inner_product").fit(rows)
    assert_array_equal(model.kneighbors(rows[:131], K)[1], (-rows[:131] @ rows.T).argsort(axis=1)[:, :K])
    fresh = nl.NearestNeighbors(algorithm="brute").fit(np.tile(rows, (3, 1)))  # too large for the short cut
    assert_array_equal(fresh.kneighbors(rows[:2], 1)[1], [[0], [1]])
    for query in rows[:12, None]:  # enough for codes to be stored
        assert_array_equal(model.kneighbors(query, K)[1], (-query @ rows.T).argsort(axis=1)[:, :K])


def bit_searches():
    for metric in ("hamming", "jaccard"):
        model = nl.NearestNeighbors(metric=metric).fit(X > 0)
        for queries in (QUERIES > 0, QUERIES[:1] > 0):
            check_search(model, queries, cdist(queries, X > 0, metric))


def projected_search():
    rows = RANDOM.normal(size=(10_001, 6)) @ RANDOM.normal(size=(6, 201))
    found = nl.NearestNeighbors(algorithm="brute").fit(rows[:6001]).kneighbors(rows, K)[1]
    assert_array_equal(found[-9:], cdist(rows[-9:], rows[:6001]).argsort(axis=1)[:, :K])


def votes():
    nearest = cdist(QUERIES, X).argsort(axis=1)[:, :K]
    shares = (LABELS[nearest, None] == np.arange(3)).mean(axis=1)
    classifier = nl.KNeighborsClassifier(K).fit(X, LABELS)
    assert_allclose(classifier.predict_proba(QUERIES), shares)
    assert_array_equal(classifier.predict(QUERIES), shares.argmax(axis=1))
    regressor = nl.KNeighborsRegressor(K).fit(X, Y)
    assert_allclose(
        regressor.predict(QUERIES, return_std=True), [Y[nearest].mean(axis=1), Y[nearest].std(axis=1)]
    )
    assert_allclose(regressor.predict_quantiles(QUERIES, 0.3), np.quantile(Y[nearest], 0.3, axis=1))


def regressions():
    assert_allclose(nl.LinearRegression().fit(X, Y).predict(X), Y)
    assert_allclose(
        nl.LinearRegression().partial_fit(X[:9], Y[:9]).partial_fit(X[9:12], Y[9:12]).predict(X), Y
    )
    assert_allclose(nl.GradientDescentRegressor(batch_size=9).fit(X, Y).predict(X), Y)
    assert_allclose(nl.BasisRegression().fit(X, Y * X[:, 0]).predict(X), Y * X[:, 0])
    assert_allclose(nl.LinearRegression().fit(X, Y).predict(sparse.csr_array(X)), Y)
    shifted = sparse.csr_array(X + 1e6)
    assert_allclose(
        nl.LinearRegression().fit(shifted, Y).predict(shifted), Y, atol=1e-7
    )  # 1e6 rounds X by 1e-10
    basis = nl.GaussianBasis(19).fit(X)
    assert_allclose(
        basis.transform(X), np.exp(-cdist(X, basis.centers_, "sqeuclidean") / 2 / basis.width_**2)
    )


def classifiers():
    apart = X + 20 * np.eye(7)[LABELS]
    for model, rows in [
        (nl.LinearDiscriminantAnalysis(), X + 1e5 * np.eye(7)[LABELS]),
        (nl.Perceptron(average=True, penalty="elasticnet"), apart),
        (nl.Perceptron(), sparse.csr_array(apart)),
        (nl.KernelPerceptron("linear"), apart),
    ]:
        assert_array_equal(model.fit(rows, LABELS).predict(rows), LABELS)
    # Rows of this type are converted a chunk at a time, so an epoch takes several calls.
    many = np.tile(apart.astype(np.float16), (1001, 1))
    model = nl.Perceptron(shuffle="mistakes").fit(many, np.tile(LABELS, 1001))
    assert_array_equal(model.predict(apart), LABELS)


def krigings():
    check_kriging(queries=37, k=5, width=3)


def kernels():
    for package in ("nearline.search", "nearline.linear", "nearline.smoothing"):
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            for name, value in vars(import_module(module.name)).items():
                if isinstance(value, Dispatcher) and isinstance(value._cache, KernelCache):
                    yield f"{value.py_func.__module__}.{name}", value


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_kernel_gives_the_answer_of_its_definition():
    for check in (
        searches,
        filtered_index,
        wide_searches,
        bit_searches,
        projected_search,
        votes,
        regressions,
        classifiers,
        check_design,
        krigings,
    ):
        check()
    found = dict(kernels())
    assert len(found) > 40
    assert [name for name, kernel in found.items() if not kernel.signatures] == []

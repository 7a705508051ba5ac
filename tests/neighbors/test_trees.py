"""`nearline.neighbors` and `nearline.spatial` stand in for their namesakes."""

import inspect
import pickle

import numpy as np
import pytest
import scipy.spatial
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

import nearline
from nearline import NearlineError, neighbors, spatial

RANDOM = np.random.default_rng(0)
X = RANDOM.random((200, 3))
QUERIES = RANDOM.random((9, 3))
TREES = ["KDTree", "BallTree"]


def assert_alike(ours, theirs):
    """Arrays, or tuples or object arrays of them, that agree in their shapes and types."""
    assert type(ours) is type(theirs)
    if isinstance(ours, tuple) or ours.dtype == object:
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    else:
        assert_allclose(ours, theirs, rtol=1e-7, strict=True)


@pytest.mark.parametrize("name", TREES)
@pytest.mark.parametrize("settings", [{}, {"metric": "manhattan"}, {"p": 3, "leaf_size": 2}])
def test_the_trees_answer_in_scikit_learns_shapes(name, settings):
    ours, theirs = (getattr(module, name)(X, **settings) for module in (neighbors, sklearn.neighbors))
    for ask in [
        lambda tree: tree.query(QUERIES),
        lambda tree: tree.query(QUERIES[:1].tolist(), 4, return_distance=False),
        lambda tree: tree.query_radius(QUERIES, 0.3, return_distance=True, sort_results=True),
        lambda tree: tree.query_radius(QUERIES, np.linspace(0, 1, 9), count_only=True),
        lambda tree: tree.two_point_correlation(QUERIES, [0.1, 0.2, 0.4]),
        lambda tree: np.asarray(tree.data),
    ]:
        assert_alike(ask(ours), ask(theirs))
    assert [set(own) for own in ours.query_radius(QUERIES, 0.3)] == list(
        map(set, theirs.query_radius(QUERIES, 0.3))
    )


def test_pairs_are_counted_in_the_order_of_the_radii():
    counts = neighbors.KDTree(X).two_point_correlation(QUERIES, [0.4, 0.1])
    assert counts.tolist() == [np.sum(cdist(QUERIES, X) <= radius) for radius in (0.4, 0.1)]


@pytest.mark.parametrize("kernel", ["gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"])
def test_a_kernel_density_integrates_to_the_weights(kernel):
    tree = neighbors.KDTree([[0.0, 0.0], [0.5, 0.2]], sample_weight=[1, 2])
    axis = np.linspace(-6, 6, 401) + 0.003
    grid = np.dstack(np.meshgrid(axis, axis)).reshape(-1, 2)
    assert tree.kernel_density(grid, 0.6, kernel).sum() * 0.03**2 == pytest.approx(3, rel=5e-3)


def test_a_gaussian_density_is_the_whole_sum_even_far_from_the_rows():
    weights = 10 ** RANDOM.uniform(-30, 30, len(X))
    queries = np.vstack([QUERIES, QUERIES + 40])
    terms = -cdist(queries, X, "sqeuclidean") / (2 * 0.02**2) - 1.5 * np.log(2 * np.pi * 0.02**2)
    found = neighbors.BallTree(X, sample_weight=weights).kernel_density(queries, 0.02, return_log=True)
    assert_allclose(found, logsumexp(terms, axis=1, b=weights), rtol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: tree.query(QUERIES[0]), "Expected 2D array"),
        (lambda tree: tree.query(QUERIES, 201), "less than or equal to the number of training points"),
        (lambda tree: tree.query_radius(QUERIES, 1, sort_results=True), "return_distance must be True"),
        (lambda tree: tree.kernel_density(QUERIES, 0), "h must be"),
        (lambda _: neighbors.KDTree(X, metric="precomputed"), "metric must be"),
        (lambda _: neighbors.KDTree(X, sample_weight=[1, 2]), "each of the 200 rows"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(NearlineError, match=message):
        call(neighbors.KDTree(X))


@pytest.mark.parametrize("kind", [neighbors.KDTree, neighbors.BallTree, spatial.cKDTree, spatial.KDTree])
def test_each_tree_comes_back_as_its_own_class(kind):
    nearline.save(kind(X), "tree")
    for twin in (nearline.load("tree"), pickle.loads(pickle.dumps(kind(X)))):
        assert type(twin) is kind
        assert_array_equal(twin.query(QUERIES, 2), kind(X).query(QUERIES, 2))


def test_the_modules_have_all_our_namesakes():
    assert set(neighbors.__all__) == set(sklearn.neighbors.__all__) & {*nearline.__all__, "BallTree"}
    assert all(
        getattr(neighbors, name) is getattr(nearline, name) for name in set(neighbors.__all__) - set(TREES)
    )
    assert spatial.KDTree is nearline.KDTree


def test_ckdtree_differs_from_kdtree_as_scipys_does():
    for name in ("KDTree", "cKDTree"):
        ours, theirs = (getattr(module, name)(X) for module in (spatial, scipy.spatial))
        assert ours.leafsize == theirs.leafsize
        assert list(map(type, ours.query(X[0]))) == list(map(type, theirs.query(X[0])))
    assert list(inspect.signature(spatial.cKDTree).parameters) == list(
        inspect.signature(spatial.KDTree).parameters
    )

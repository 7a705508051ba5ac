"""Sparse rows, precomputed distances, other metrics, and the graphs that feed scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster, manifold, metrics, neighbors, pipeline

import nearline as nl
from nearline.search.engines import embedding
from tests import reference


def everything(model, queries, radius):
    found = model.radius_neighbors(queries, radius)
    return [*model.kneighbors(queries), *(np.concatenate(field) for field in found), model.kneighbors()]


@pytest.mark.parametrize("metric", [0.5, 1, 2, 3, 40, np.inf, "cosine", "sqeuclidean", "hamming"])
@pytest.mark.parametrize(
    ("scale", "offset"), [(1, 0), (1, 1.8e9), (1e-170, 0), (1e150, 0), (2e306, 0), (5e-324, 0)]
)
@pytest.mark.filterwarnings("ignore:some distances exceed")
def test_sparse_and_dense_give_the_same_bits(metric, scale, offset):
    rng = np.random.default_rng(0)
    X, queries = (
        (rng.integers(-3, 4, (n, 14)) * scale + offset) * (rng.random((n, 14)) < 0.25) for n in (120, 25)
    )
    queries[2] = 0
    queries[5:9] = X[20:24]
    X[:, 3] = 0
    X[7] = 0
    settings = {"metric": metric} if isinstance(metric, str) else {"p": metric}
    dense = nl.NearestNeighbors(**settings).fit(X)
    radius = dense.kneighbors(queries)[0][:, -1]
    for fitted, asked in (
        (sparse.csr_array, sparse.coo_matrix),
        (sparse.csc_matrix, np.array),
        (np.array, sparse.csr_array),
    ):
        found = everything(nl.NearestNeighbors(**settings).fit(fitted(X)), asked(queries), radius)
        np.testing.assert_equal(found, everything(dense, queries, radius))


def test_sparse_rows_are_never_made_dense():
    X = sparse.csr_array(([3.0, 4.0, 1.0], [5, 2**40 - 1, 5], [0, 2, 3]), (2, 2**40))
    nl.save(nl.NearestNeighbors(n_neighbors=1).fit(X), "model")
    assert nl.load("model").kneighbors()[0].tolist() == [[20**0.5]] * 2


@pytest.mark.parametrize(
    "metric", ["canberra", "correlation", "jaccard", "nan_euclidean", lambda a, b: abs(a - b).max()]
)
def test_other_metrics_rank_by_their_distances(metric):
    rng = np.random.default_rng(0)
    X = rng.random((90, 8)) < 0.5 if metric == "jaccard" else rng.random((90, 8))
    if metric == "nan_euclidean":
        X[:, 1:][rng.random((90, 7)) < 0.2] = np.nan
    table = metrics.pairwise_distances(X[:20], X[20:], metric)
    distances, rows = nl.NearestNeighbors(metric=metric).fit(X[20:]).kneighbors(X[:20])
    np.testing.assert_array_equal(rows, np.argsort(table, kind="stable")[:, :5])
    np.testing.assert_allclose(distances, np.sort(table)[:, :5], atol=1e-12)


def test_an_undefined_distance_comes_last_with_a_warning():
    model = nl.NearestNeighbors(n_neighbors=2, metric="nan_euclidean").fit([[np.nan, 1], [1.8e9, np.nan]])
    with pytest.warns(nl.NearlineWarning, match="undefined"):
        reference.assert_same(
            model.kneighbors([[1.8e9 + 1, np.nan]]), (np.array([[2**0.5, np.inf]]), [[1, 0]])
        )


def test_precomputed_distances_and_graphs_stand_for_the_rows():
    X = np.random.default_rng(0).integers(0, 6, (60, 2))
    expected = everything(nl.NearestNeighbors().fit(X), X, 1)
    for given in (cdist(X, X), nl.KNeighborsTransformer(n_neighbors=30).fit_transform(X)):
        np.testing.assert_equal(
            everything(nl.NearestNeighbors(metric="precomputed").fit(given), given, 1), expected
        )
    for method in ("kneighbors", "predict"):
        with pytest.raises(ValueError, match="only 31"):
            getattr(nl.KNeighborsRegressor(40, metric="precomputed").fit(given, X[:, 0]), method)(given)


def test_copies_do_not_slow_an_embedded_metric(monkeypatch):
    measured = []
    measure = embedding.measure_pairs
    monkeypatch.setattr(
        embedding, "measure_pairs", lambda *given: measured.append(len(given[-1])) or measure(*given)
    )
    X = np.random.default_rng(0).random((3, 2))[np.arange(30_000) % 3]
    rows = nl.NearestNeighbors(metric="haversine").fit(X).kneighbors(X[:300])[1]
    np.testing.assert_array_equal(rows, np.arange(300)[:, None] % 3 + 3 * np.arange(5))
    assert sum(measured) < 300 * 100


@pytest.mark.parametrize(
    "consumer",
    [
        manifold.TSNE(
            metric="precomputed",
            init="random",
            perplexity=5,
            max_iter=250,
            random_state=0,
            method="barnes_hut",
        ),
        manifold.Isomap(n_neighbors=10, metric="precomputed", eigen_solver="dense"),
        cluster.DBSCAN(0.15, metric="precomputed"),
    ],
    ids=type,
)
def test_the_transformer_feeds_scikit_learn(consumer):
    X = np.random.default_rng(0).random((60, 2))
    method = "fit_predict" if isinstance(consumer, cluster.DBSCAN) else "fit_transform"
    ours, theirs = (
        getattr(pipeline.make_pipeline(module.KNeighborsTransformer(n_neighbors=20), consumer), method)(X)
        for module in (nl, neighbors)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_sparse_rows_get_the_checks_of_dense_ones():
    with pytest.raises(ValueError, match="radians"):
        nl.NearestNeighbors(metric="haversine").fit(sparse.csr_array([[48.1, 11.6]]))
    with pytest.warns(nl.NearlineWarning, match="exceed the range"):
        nl.NearestNeighbors(n_neighbors=1).fit(sparse.csr_array([[1e308], [-1e308]])).kneighbors()

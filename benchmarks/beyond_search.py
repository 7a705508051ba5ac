"""The rows for choosing k, radius search and the haversine metric."""

import warnings
from functools import partial

import napf
import numpy as np
from scipy.spatial import cKDTree
from sklearn import model_selection, neighbors

import nearline
from benchmarks import data
from benchmarks.harness import THREADS, Row

LEAVES = (8, 16, 32, 64)


def choosing_k():
    if (letters := data.letters()) is None:
        return
    ks = list(range(1, 31))

    def ours():
        with warnings.catch_warnings(action="ignore"):
            return nearline.KNeighborsClassifierCV(ks, cv=5).fit(*letters)

    def theirs(algorithm):
        model = neighbors.KNeighborsClassifier(algorithm=algorithm)
        return model_selection.GridSearchCV(model, {"n_neighbors": ks}, cv=5, n_jobs=THREADS).fit(*letters)

    def compare(a, b):  # they break tied distances in another way
        gap = np.abs(a.cv_results_["mean_test_score"] - b.cv_results_["mean_test_score"]).max()
        assert gap < 0.005, gap
        return f"scores within {gap:.4f}"

    yield Row(
        "Choosing k = 1..30, 5 folds, letters", 40, ours, {"GridSearchCV": partial(theirs, "brute")}, compare
    )


def _same_sets(ours, theirs):
    assert all(sorted(a) == sorted(b) for a, b in zip(ours[::20], theirs[::20], strict=True))
    return f"same rows, {np.mean([len(a) for a in ours]):.0f} a query"


def _radius_rows(name, points, queries):
    tree, model = nearline.KDTree(points), nearline.NearestNeighbors().fit(points)
    r = float(np.median(tree.query(queries, [30])[0]))
    peers = {
        f"SciPy, leaf {leaf}": partial(
            cKDTree(points, leaf).query_ball_point, queries, r, workers=THREADS, return_sorted=True
        )
        for leaf in LEAVES
    }
    yield Row(
        f"Radius, sorted lists, {name}", 2, partial(tree.query_ball_point, queries, r), peers, _same_sets
    )

    def by_napf(tree):
        rows, squares = tree.radius_search(queries, r * r, True, THREADS)
        return [np.sqrt(each) for each in squares], [np.asarray(each) for each in rows]

    peers = {f"napf, leaf {leaf}": partial(by_napf, napf.KDT(points, leaf_size=leaf)) for leaf in LEAVES}
    for leaf in LEAVES:
        theirs = neighbors.NearestNeighbors(algorithm="kd_tree", leaf_size=leaf, n_jobs=THREADS).fit(points)
        peers[f"scikit-learn, leaf {leaf}"] = partial(theirs.radius_neighbors, queries, r, sort_results=True)
    ours = partial(model.radius_neighbors, queries, r, sort_results=True)
    yield Row(
        f"Radius, sorted arrays with distances, {name}", 2, ours, peers, lambda a, b: _same_sets(a[1], b[1])
    )


def radius():
    if (bunny := data.bunny()) is not None:
        yield from _radius_rows("the bunny", bunny, bunny)
    rng = np.random.default_rng(0)
    yield from _radius_rows(
        "1,000,000 × 3, 200,000 queries", rng.random((1_000_000, 3)), rng.random((200_000, 3))
    )


def haversine():
    if (cities := data.cities()) is None:
        return

    def search(kind, **settings):
        return (
            kind(n_neighbors=10, metric="haversine", n_jobs=THREADS, **settings)
            .fit(cities)
            .kneighbors(cities)
        )

    def compare(ours, theirs):
        np.testing.assert_allclose(ours[0], theirs[0], atol=1e-14)
        return "same distances"

    peers = {
        f"scikit-learn, leaf {leaf}": partial(search, neighbors.NearestNeighbors, leaf_size=leaf)
        for leaf in LEAVES
    }
    yield Row("Haversine, 68,729 cities", 10, partial(search, nearline.NearestNeighbors), peers, compare)


GROUPS = [choosing_k, radius, haversine]

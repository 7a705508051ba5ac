"""The rows for choosing k, radius search, pairs and the haversine metric."""

import warnings
from functools import partial

import joblib
import numpy as np

from benchmarks import data
from benchmarks.harness.contestant import Work
from benchmarks.harness.libraries import NAPF, NEARLINE, SCIPY, SKLEARN, search_module
from benchmarks.harness.race import Entry, Row
from benchmarks.harness.timing import THREADS
from benchmarks.rows.peers import LEAVES

KS = list(range(1, 31))
COMPARED_EVERY = 20  # of the radius queries, whose whole answers are millions of Python objects


def _at_each_leaf(library, prepare):
    return {f"{library}, leaf {leaf}": Entry(library, partial(prepare, leaf_size=leaf)) for leaf in LEAVES}


def _scores(search):
    return search.cv_results_["mean_test_score"]


def _our_choice(X, y):
    from nearline import KNeighborsClassifierCV

    def run():
        with warnings.catch_warnings(action="ignore"):
            return KNeighborsClassifierCV(KS, cv=5).fit(X, y)

    return Work(run, _scores)


def _grid_search(X, y):
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsClassifier

    def run():
        model = KNeighborsClassifier(algorithm="brute")
        # A worker for each core. Each would inherit OMP_NUM_THREADS, and they would crowd one another.
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            return GridSearchCV(model, {"n_neighbors": KS}, cv=5, n_jobs=THREADS).fit(X, y)

    return Work(run, _scores)


def _close_scores(ours, theirs):
    gap = np.abs(ours - theirs).max()
    assert gap < 0.005, gap  # they break tied distances in another way
    return f"scores within {gap:.4f}"


def choosing_k():
    if (letters := data.letters()) is None:
        return
    X, y = letters
    peers = {"GridSearchCV": Entry(SKLEARN, _grid_search)}
    yield Row("Choosing k = 1..30, 5 folds, letters", 40, {"X": X, "y": y}, _our_choice, peers, _close_scores)


def _sets(lists):
    """A sample of the queries' sorted row numbers, and the mean number of rows over all queries."""
    sample = [np.sort(rows).tolist() for rows in lists[::COMPARED_EVERY]]
    return sample, np.mean([len(rows) for rows in lists])


def _sets_of_pair(result):
    _, lists = result
    return _sets(lists)


def _same_sets(ours, theirs):
    our_sample, mean_count = ours
    their_sample, _ = theirs
    assert our_sample == their_sample
    return f"same rows, {mean_count:.0f} a query"


def _our_lists(points, queries, r):
    tree = search_module(NEARLINE).KDTree(points)
    return Work(partial(tree.query_ball_point, queries, r), _sets)


def _scipy_lists(points, queries, r, leaf_size):
    tree = search_module(SCIPY).cKDTree(points, leaf_size)
    return Work(partial(tree.query_ball_point, queries, r, workers=THREADS, return_sorted=True), _sets)


def _estimator_arrays(library, points, queries, r, **settings):
    model = search_module(library).NearestNeighbors(**settings).fit(points)
    return Work(partial(model.radius_neighbors, queries, r, sort_results=True), _sets_of_pair)


def _napf_arrays(points, queries, r, leaf_size):
    tree = search_module(NAPF).KDT(points, leaf_size=leaf_size)

    def run():
        rows, squares = tree.radius_search(queries, r * r, True, THREADS)
        return [np.sqrt(each) for each in squares], [np.asarray(each) for each in rows]

    return Work(run, _sets_of_pair)


def _radius_rows(name, points, queries):
    distances, _ = search_module(SCIPY).cKDTree(points).query(queries, [30], workers=THREADS)
    r = float(np.median(distances))
    arrays = {"points": points, "queries": queries}

    peers = _at_each_leaf(SCIPY, partial(_scipy_lists, r=r))
    yield Row(f"Radius, sorted lists, {name}", 2, arrays, partial(_our_lists, r=r), peers, _same_sets)

    by_sklearn = partial(_estimator_arrays, SKLEARN, r=r, algorithm="kd_tree", n_jobs=THREADS)
    peers = _at_each_leaf(NAPF, partial(_napf_arrays, r=r)) | _at_each_leaf(SKLEARN, by_sklearn)
    ours = partial(_estimator_arrays, NEARLINE, r=r)
    yield Row(f"Radius, sorted arrays with distances, {name}", 2, arrays, ours, peers, _same_sets)


def radius():
    if (bunny := data.bunny()) is not None:
        yield from _radius_rows("the bunny", bunny, bunny)
    rng = np.random.default_rng(0)
    yield from _radius_rows(
        "1,000,000 × 3, 200,000 queries", rng.random((1_000_000, 3)), rng.random((200_000, 3))
    )


def _periodic_pairs(library, class_name, points, leaf_size=16):
    tree = getattr(search_module(library), class_name)(points, leaf_size, boxsize=1)
    return Work(
        partial(tree.query_pairs, 0.05, output_type="ndarray"),
        lambda pairs: np.sort(pairs @ [len(points), 1]),
    )


def _same_pairs(ours, theirs):
    np.testing.assert_array_equal(ours, theirs)
    return f"same {len(ours):,} pairs"


def pairs():
    yield Row(
        "`query_pairs` as an array, 50,000 × 3, periodic, r = 0.05",
        3,
        {"points": np.random.default_rng(0).random((50_000, 3))},
        partial(_periodic_pairs, NEARLINE, "KDTree"),
        _at_each_leaf(SCIPY, partial(_periodic_pairs, SCIPY, "cKDTree")),
        _same_pairs,
    )


def _nearest_cities(library, cities, **settings):
    kind = search_module(library).NearestNeighbors

    def run():
        model = kind(n_neighbors=10, metric="haversine", n_jobs=THREADS, **settings)
        distances, _ = model.fit(cities).kneighbors(cities)
        return distances

    return Work(run)


def _same_distances(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-14)
    return "same distances"


def haversine():
    if (cities := data.cities()) is None:
        return
    ours = partial(_nearest_cities, NEARLINE)
    peers = _at_each_leaf(SKLEARN, partial(_nearest_cities, SKLEARN))
    yield Row("Haversine, 68,729 cities", 10, {"cities": cities}, ours, peers, _same_distances)


GROUPS = [choosing_k, radius, pairs, haversine]

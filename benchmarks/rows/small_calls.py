"""The rows for programs that make many small calls."""

from functools import partial

import numpy as np

from benchmarks import data as sets
from benchmarks.harness.contestant import Work
from benchmarks.harness.libraries import FAISS, NEARLINE, SCIPY, SKLEARN, search_module
from benchmarks.harness.race import Entry, Row
from benchmarks.rows import peers
from benchmarks.rows.neighbours import TEXT_ROWS, K, our_tree, same_labels, same_rows

# As faiss's `index_factory` spells them. Panorama is exact too, and passes over rows by their leading components.
FAISS_INDEXES = ("Flat", "PCA384,FlatL2Panorama8_512")


def _predict_each(library, X, y, queries):
    predict = search_module(library).KNeighborsClassifier(K).fit(X, y).predict
    return Work(lambda: [predict(row) for row in queries], np.array)


def _nearest_of_each(query, queries):
    return Work(
        lambda: [query(point, K) for point in queries], lambda found: np.array([rows for _, rows in found])
    )


def _query_each(library, class_name, X, queries):
    return _nearest_of_each(getattr(search_module(library), class_name)(X).query, queries)


def _ball_of_each(library, class_name, X, queries, **settings):
    query = getattr(search_module(library), class_name)(X, **settings).query_ball_point
    return Work(lambda: [query(point, 0.02) for point in queries], lambda lists: list(map(sorted, lists)))


def _same_lists(ours, theirs):
    assert ours == theirs
    return "same rows"


def small_points():
    rng = np.random.default_rng(0)
    X = rng.random((10_000, 3))
    y = rng.integers(0, 3, 10_000)
    rows = rng.random((1000, 1, 3))
    yield Row(
        "1,000 × `predict` of one row",
        15,
        {"X": X, "y": y, "queries": rows},
        partial(_predict_each, NEARLINE),
        {SKLEARN: Entry(SKLEARN, partial(_predict_each, SKLEARN))},
        same_labels,
    )
    yield Row(
        "1,000 × `KDTree.query` of one point",
        1,
        {"X": X, "queries": rows[:, 0]},
        partial(_query_each, NEARLINE, "KDTree"),
        {f"SciPy {name}": Entry(SCIPY, partial(_query_each, SCIPY, name)) for name in ("KDTree", "cKDTree")},
        same_rows,
    )
    yield Row(
        "1,000 × `query_ball_point` of one point, 100,000 × 3, r = 0.02",
        1,
        {"X": rng.random((100_000, 3)), "queries": rows[:, 0]},
        partial(_ball_of_each, NEARLINE, "KDTree"),
        {
            f"SciPy cKDTree, leaf {leaf}": Entry(
                SCIPY, partial(_ball_of_each, SCIPY, "cKDTree", leafsize=leaf)
            )
            for leaf in peers.LEAVES
        },
        _same_lists,
    )


def _each_cloud(build, clouds, queries, k):
    return Work(
        lambda: [build(cloud)(asked, k)[1] for cloud, asked in zip(clouds, queries, strict=True)], np.array
    )


def small_clouds():
    clouds, queries = np.random.default_rng(0).random((2, 200, 1024, 3))
    for k in (1, K):
        yield Row(
            f"200 clouds of 1,024 points: build, and query as many, k = {k}",
            1.2,
            {"clouds": clouds, "queries": queries},
            partial(_each_cloud, our_tree, k=k),
            peers.entries(peers.trees(), _each_cloud, k=k),
            same_rows,
        )


def _our_fitted(data, queries):
    return _nearest_of_each(search_module(NEARLINE).NearestNeighbors().fit(data).kneighbors, queries)


def _faiss_fitted(description, data, queries):
    index = search_module(FAISS).index_factory(data.shape[1], description)
    index.train(data)
    index.add(data)
    return _nearest_of_each(index.search, queries)


def small_text():
    if (vectors := sets.text_embeddings()) is None:
        return
    yield Row(
        "Text embeddings, 300 × one query on a fitted index",
        1.5,
        {"data": vectors[:TEXT_ROWS], "queries": vectors[TEXT_ROWS:, None][:300]},
        _our_fitted,
        {f"faiss {name}": Entry(FAISS, partial(_faiss_fitted, name)) for name in FAISS_INDEXES},
        same_rows,
    )


GROUPS = [small_points, small_clouds, small_text]

"""The rows for nearest neighbours. Each group makes its data and yields its rows."""

from functools import partial

import numpy as np

from benchmarks import data as sets
from benchmarks.harness.contestant import Work
from benchmarks.harness.libraries import NEARLINE, search_module
from benchmarks.harness.race import Entry, Row
from benchmarks.harness.timing import THREADS
from benchmarks.rows import peers

K = 10
TEXT_ROWS = 40_000  # of the embeddings. The others are the queries


def same_rows(ours, theirs):
    """Compare the neighbours' row numbers. Peers that work in float32 swap near-ties, so a few may differ."""
    share = np.mean(np.ravel(ours) == np.ravel(theirs))
    assert share > 0.99, f"only {share:.2%} of the neighbours agree"
    return "same rows" if share == 1 else f"{share:.3%} same rows"


def _row_numbers(result):
    _, rows = result
    return rows


def our_tree(data):
    return search_module(NEARLINE).KDTree(data).query


def _our_estimator(data, metric):
    return search_module(NEARLINE).NearestNeighbors(metric=metric).fit(data).kneighbors


def _query(build, data, queries, k):
    return Work(partial(build(data), queries, k), _row_numbers)


def _build(build, data, queries):
    return Work(partial(build, data), lambda query: _row_numbers(query(queries, K)))


def _build_and_query(build, data, queries):
    return Work(lambda: build(data)(queries, K), _row_numbers)


def _build_and_query_itself(build, data):
    return _build_and_query(build, data, data)


def _tree_row(name, target, arrays, prepare, **settings):
    ours = partial(prepare, our_tree, **settings)
    return Row(name, target, arrays, ours, peers.entries(peers.trees(), prepare, **settings), same_rows)


def tree_3d():
    rng = np.random.default_rng(0)
    arrays = {"data": rng.random((1_000_000, 3)), "queries": rng.random((200_000, 3))}
    for k in (10, 1):
        yield _tree_row(f"Tree query, 1,000,000 × 3, 200,000 queries, k = {k}", 5, arrays, _query, k=k)
    yield _tree_row("Tree build, 1,000,000 × 3", 1.5, arrays | {"queries": arrays["queries"][:500]}, _build)


def tree_8d():
    rng = np.random.default_rng(0)
    arrays = {"data": rng.random((250_000, 8)), "queries": rng.random((20_000, 8))}
    yield _tree_row(f"Tree query, 250,000 × 8, 20,000 queries, k = {K}", 4, arrays, _query, k=K)


def tree_own_points():
    rng = np.random.default_rng(0)
    widths = 0.01 * np.geomspace(1, 10, 50)  # densities 1 to 1,000
    cluster = rng.integers(0, 50, 300_000)
    clustered = rng.random((50, 3))[cluster] + rng.standard_normal((300_000, 3)) * widths[cluster, None]
    for name, points in (("the bunny", sets.bunny()), ("300,000 × 3 in clusters", clustered)):
        if points is not None:
            title = f"Build + query of its own points, {name}"
            yield _tree_row(title, 2.5, {"data": points}, _build_and_query_itself)


def _scan_row(name, target, data, queries, metric="euclidean"):
    return Row(
        f"{name}, {len(queries):,} queries, {metric}",
        target,
        {"data": data, "queries": queries},
        partial(_build_and_query, partial(_our_estimator, metric=metric)),
        peers.entries(peers.scans(metric), _build_and_query),
        same_rows,
    )


def scan_gaussian():
    rng = np.random.default_rng(0)
    for rows, columns, count, dtype, target, metrics in (
        (100_000, 16, 6000, "float32", 1, ["euclidean"]),
        (100_000, 128, 3000, "float32", 2.5, ["euclidean", "cosine"]),
        (100_000, 128, 10, "float32", 0.7, ["euclidean"]),
        (32_000, 768, 3000, "float32", 2, ["euclidean", "cosine"]),
        (100_000, 128, 3000, "float64", 3, ["euclidean"]),
    ):
        data, queries = (rng.standard_normal((n, columns), dtype) for n in (rows, count))
        for metric in metrics:
            yield _scan_row(f"Gaussian {dtype} {rows:,} × {columns}", target, data, queries, metric)


def _among_themselves(build, data):
    return Work(lambda: build(data)(data, 15), _row_numbers)


def scan_text():
    if (vectors := sets.text_embeddings()) is None:
        return
    yield _scan_row("Text embeddings 40,000 × 384", 3, *np.split(vectors, [TEXT_ROWS]))
    yield Row(
        "Text embeddings, 15 neighbours of each of 25,000",
        4,
        {"data": vectors[:25_000]},
        partial(_among_themselves, partial(_our_estimator, metric="euclidean")),
        peers.entries(peers.scans(), _among_themselves),
        same_rows,
    )


def scan_fashion():
    if fashion := sets.fashion_mnist():
        data, _, queries = fashion
        center = data.mean(axis=0)
        spread = data.std(axis=0)
        for name, shift, unit in (("", 0, 1), (" in [0, 1]", 0, 255), (" standardised", center, spread)):
            moved, asked = ((rows - shift) / unit for rows in (data, queries))
            yield _scan_row(f"Fashion-MNIST{name}", 5, moved, asked)
            yield _scan_row(f"Fashion-MNIST{name}", 4, moved, asked[:1000], "manhattan")


def same_labels(ours, theirs):
    share = np.mean(ours == theirs)
    assert share > 0.98, share  # tied distances are broken in other ways
    return f"{share:.1%} same labels"


def _fit_and_predict(library, X, y, queries, **settings):
    kind = search_module(library).KNeighborsClassifier
    return Work(lambda: kind(K, n_jobs=THREADS, **settings).fit(X, y).predict(queries))


def letters():
    if (found := sets.letters()) is None:
        return
    X, y = found
    arrays = {"X": X[:16_000], "y": y[:16_000], "queries": X[16_000:]}
    rivals = {
        f"{library}, {algorithm}": Entry(library, partial(_fit_and_predict, library, algorithm=algorithm))
        for library in peers.ESTIMATOR_LIBRARIES
        for algorithm in ("brute", "kd_tree")
    }
    yield Row("Letters, fit + predict", 2, arrays, partial(_fit_and_predict, NEARLINE), rivals, same_labels)


GROUPS = [tree_3d, tree_8d, tree_own_points, scan_gaussian, scan_text, scan_fashion, letters]

"""The rows for nearest neighbours. Each group makes its data and yields its rows."""

from functools import partial

import numpy as np
from scipy import spatial

import nearline
from benchmarks import data as sets
from benchmarks import peers
from benchmarks.harness import THREADS, Row


def same_rows(ours, theirs):
    """Peers that work in float32 swap near-ties, so a few rows may differ."""
    share = np.mean(np.ravel(ours[1]) == np.ravel(theirs[1]))
    assert share > 0.99, f"only {share:.2%} of the neighbours agree"
    return "same rows" if share == 1 else f"{share:.3%} same rows"


def _tree_queries(name, data, queries, targets):
    tree, built = nearline.KDTree(data), {peer: build(data) for peer, build in peers.trees().items()}
    for k, target in targets.items():
        rivals = {peer: partial(query, queries, k) for peer, query in built.items()}
        yield Row(f"Tree query, {name}, k = {k}", target, partial(tree.query, queries, k), rivals, same_rows)


def tree_3d():
    rng = np.random.default_rng(0)
    data, queries = rng.random((1_000_000, 3)), rng.random((200_000, 3))
    yield from _tree_queries("1,000,000 × 3, 200,000 queries", data, queries, {10: 5, 1: 5})
    yield Row(
        "Tree build, 1,000,000 × 3",
        1.5,
        partial(nearline.KDTree, data),
        {peer: partial(build, data) for peer, build in peers.trees().items()},
        lambda tree, query: same_rows(tree.query(queries[:500], 10), query(queries[:500], 10)),
    )


def tree_8d():
    rng = np.random.default_rng(0)
    yield from _tree_queries(
        "250,000 × 8, 20,000 queries", rng.random((250_000, 8)), rng.random((20_000, 8)), {10: 4}
    )


def tree_own_points():
    rng = np.random.default_rng(0)
    widths, cluster = 0.01 * np.geomspace(1, 10, 50), rng.integers(0, 50, 300_000)  # densities 1 to 1,000
    clustered = rng.random((50, 3))[cluster] + rng.standard_normal((300_000, 3)) * widths[cluster, None]
    for name, points in (("the bunny", sets.bunny()), ("300,000 × 3 in clusters", clustered)):
        if points is not None:
            rivals = {
                peer: partial(_build_and_query, build, points, points)
                for peer, build in peers.trees().items()
            }
            ours = partial(_build_and_query, lambda data: nearline.KDTree(data).query, points, points)
            yield Row(f"Build + query of its own points, {name}", 2.5, ours, rivals, same_rows)


def _build_and_query(build, data, queries, k=10):
    return build(data)(queries, k)


def fit_and_query(name, target, data, queries, metric="euclidean"):
    def ours():
        return nearline.NearestNeighbors(metric=metric).fit(data).kneighbors(queries, 10)

    rivals = {
        peer: partial(_build_and_query, build, data, queries) for peer, build in peers.scans(metric).items()
    }
    return Row(f"{name}, {len(queries):,} queries, {metric}", target, ours, rivals, same_rows)


def scan_gaussian():
    rng = np.random.default_rng(0)
    for rows, columns, count, dtype, target, metrics in (
        (100_000, 16, 6000, "float32", 1, ["euclidean"]),
        (100_000, 128, 3000, "float32", 1.8, ["euclidean", "cosine"]),
        (32_000, 768, 3000, "float32", 1.8, ["euclidean", "cosine"]),
        (100_000, 128, 3000, "float64", 3, ["euclidean"]),
    ):
        data, queries = (rng.standard_normal((n, columns), dtype) for n in (rows, count))
        for metric in metrics:
            yield fit_and_query(f"Gaussian {dtype} {rows:,} × {columns}", target, data, queries, metric)


def scan_fashion():
    if fashion := sets.fashion_mnist():
        data, _, queries = fashion
        center, spread = data.mean(axis=0), data.std(axis=0)
        for name, shift, unit in (("", 0, 1), (" in [0, 1]", 0, 255), (" standardised", center, spread)):
            moved, asked = ((rows - shift) / unit for rows in (data, queries))
            yield fit_and_query(f"Fashion-MNIST{name}", 4, moved, asked)
            yield fit_and_query(f"Fashion-MNIST{name}", 4, moved, asked[:1000], "manhattan")


def _same_labels(ours, theirs):
    share = np.mean(ours == theirs)
    assert share > 0.98, share  # tied distances are broken in other ways
    return f"{share:.1%} same labels"


def letters():
    if (found := sets.letters()) is None:
        return
    X, y = found

    def run(kind, **settings):
        return kind(10, n_jobs=THREADS, **settings).fit(X[:16_000], y[:16_000]).predict(X[16_000:])

    rivals = {
        f"{name}, {algorithm}": partial(run, kind, algorithm=algorithm)
        for name, kind in peers.CLASSIFIERS.items()
        for algorithm in ("brute", "kd_tree")
    }
    yield Row("Letters, fit + predict", 2, partial(run, nearline.KNeighborsClassifier), rivals, _same_labels)


def one_row():
    rng = np.random.default_rng(0)
    X, y, rows = rng.random((10_000, 3)), rng.integers(0, 3, 10_000), rng.random((1000, 1, 3))

    def each(call, *more):
        return lambda: np.array([call(row, *more) for row in rows])

    ours, theirs = (
        kind(10).fit(X, y) for kind in (nearline.KNeighborsClassifier, peers.CLASSIFIERS["scikit-learn"])
    )
    yield Row(
        "1,000 × `predict` of one row",
        15,
        each(ours.predict),
        {"scikit-learn": each(theirs.predict)},
        _same_labels,
    )
    rows = rows[:, 0]
    yield Row(
        "1,000 × `KDTree.query` of one point",
        1,
        each(nearline.KDTree(X).query, 10),
        {f"SciPy {kind.__name__}": each(kind(X).query, 10) for kind in (spatial.KDTree, spatial.cKDTree)},
        lambda a, b: same_rows(a.swapaxes(0, 1), b.swapaxes(0, 1)),
    )


GROUPS = [tree_3d, tree_8d, tree_own_points, scan_gaussian, scan_fashion, letters, one_row]

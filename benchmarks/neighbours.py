"""The rows for nearest neighbours. Each group makes its data and yields its rows."""

from functools import partial

import numpy as np

import nearline
from benchmarks import peers
from benchmarks.harness import Row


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
    yield from _tree_queries("1,000,000 × 3, 200,000 queries", data, queries, {10: 3, 1: 3})
    yield Row(
        "Tree build, 1,000,000 × 3",
        0.8,
        partial(nearline.KDTree, data),
        {peer: partial(build, data) for peer, build in peers.trees().items()},
        lambda tree, query: same_rows(tree.query(queries[:500], 10), query(queries[:500], 10)),
    )


def tree_8d():
    rng = np.random.default_rng(0)
    yield from _tree_queries(
        "250,000 × 8, 20,000 queries", rng.random((250_000, 8)), rng.random((20_000, 8)), {10: 4}
    )


def fit_and_query(name, target, data, queries, builders, metric="euclidean", compare=same_rows):
    def ours():
        return nearline.NearestNeighbors(metric=metric).fit(data).kneighbors(queries, 10)

    rivals = {peer: lambda build=build: build(data)(queries, 10) for peer, build in builders.items()}
    return Row(name, target, ours, rivals, compare)


def scan_gaussian():
    rng = np.random.default_rng(0)
    for columns, count in ((16, 6000), (128, 3000)):
        data, queries = (rng.standard_normal((n, columns), np.float32) for n in (100_000, count))
        name = f"Fit + query, Gaussian float32 100,000 × {columns}, {count:,} queries"
        yield fit_and_query(name, 1, data, queries, peers.scans())


GROUPS = [tree_3d, tree_8d, scan_gaussian]

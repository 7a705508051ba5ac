"""Past a limit, the refusal comes before the memory is taken."""

import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import nearline as nl

CLOUD = np.random.default_rng(0).random((60_000, 3)) / 2


def constant(*shape):
    """An array of any size that takes no memory."""
    return np.broadcast_to(0.5, shape)


@contextmanager
def refused_in_little_memory(message):
    tracemalloc.start()
    try:
        with pytest.raises(nl.NearlineError, match=message):
            yield
        _, peak = tracemalloc.get_traced_memory()
        assert peak < 200e6
    finally:
        tracemalloc.stop()


# For each limit: what makes an input that is past it, and a part of the refusal.
TABLES = {
    "columns": (lambda: "y," + ",".join(f"c{j}" for j in range(100_000)) + "\n", "limit is 100,000"),
    "row": (lambda: "x,y\n1,a\n2," + "b" * (2**25 + 9) + "\n", "16,777,216 characters"),
    "classes": (lambda: "x,y\n" + "".join(f"{i},c{i}\n" for i in range(2001)), "limit is 2,000"),
}
CALLS = {
    "terms": (
        lambda: nl.BasisRegression(nl.PolynomialBasis(9)).fit(np.eye(90), np.ones(90)),
        "limit is 10,000",
    ),
    "degree": (lambda: nl.PolynomialBasis(10**9).fit([[1]]), "at most 50"),
    "centres": (lambda: nl.GaussianBasis(10**9, centers="grid").fit(np.eye(2)), "n_centers"),
    "expansion": (lambda: nl.PolynomialBasis(3).fit(np.eye(35)).transform(constant(300_000, 35)), "limit is"),
    "summary": (lambda: nl.Ridge().fit(constant(17_000, 17_000), np.ones(17_000)), "too many for a direct"),
    "neighbours": (
        lambda: nl.NearestNeighbors().fit(constant(30_000, 30)).kneighbors(n_neighbors=29_000),
        "would hold over",
    ),
    "radius": (lambda: nl.NearestNeighbors().fit(CLOUD).radius_neighbors(CLOUD, radius=5), "would hold over"),
    "own radius": (lambda: nl.NearestNeighbors().fit(CLOUD).radius_neighbors_graph(), "would hold over"),
    "pairs": (lambda: nl.KDTree(CLOUD).query_pairs(r=5), "would hold over"),
    "tree": (lambda: nl.KDTree(np.eye(2)).query(constant(1000, 2), k=10**9), "would hold over"),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_past_a_limit_is_refused_in_little_memory(name):
    make_text, message = TABLES[name]
    Path("t.csv").write_text(make_text())
    with refused_in_little_memory(message):
        nl.TableModel("y").fit("t.csv")


@pytest.mark.parametrize("name", CALLS)
def test_a_call_past_a_limit_is_refused_in_little_memory(name):
    call, message = CALLS[name]
    with refused_in_little_memory(message):
        call()

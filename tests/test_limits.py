"""Past a limit, the refusal comes before the memory is taken."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import nearline as nl

CLOUD = np.random.default_rng(0).random((60_000, 3)) / 2


def everywhere(*shape):
    return np.broadcast_to(0.5, shape)


def table(text):
    Path("t.csv").write_text(text)
    return lambda: nl.TableModel("y").fit("t.csv")


CASES = {
    "columns": (lambda: table("y," + ",".join(map("c{}".format, range(100_000))) + "\n"), "limit is 100,000"),
    "row": (lambda: table("x,y\n1,a\n2," + "b" * (2**25 + 9) + "\n"), "16,777,216 characters"),
    "classes": (lambda: table("x,y\n" + "".join(f"{i},c{i}\n" for i in range(2001))), "limit is 2,000"),
    "terms": (
        lambda: lambda: nl.BasisRegression(nl.PolynomialBasis(9)).fit(np.eye(90), np.ones(90)),
        "limit is 10,000",
    ),
    "degree": (lambda: lambda: nl.PolynomialBasis(10**9).fit([[1]]), "at most 50"),
    "centres": (lambda: lambda: nl.GaussianBasis(10**9, centers="grid").fit(np.eye(2)), "n_centers"),
    "expansion": (
        lambda: lambda: nl.PolynomialBasis(3).fit(np.eye(35)).transform(everywhere(300_000, 35)),
        "limit is",
    ),
    "summary": (
        lambda: lambda: nl.Ridge().fit(everywhere(17_000, 17_000), np.ones(17_000)),
        "too many for a direct",
    ),
    "neighbours": (
        lambda: lambda: nl.NearestNeighbors().fit(everywhere(30_000, 30)).kneighbors(None, 29_000),
        "would hold over",
    ),
    "radius": (
        lambda: lambda: nl.NearestNeighbors().fit(CLOUD).radius_neighbors(CLOUD, 5),
        "would hold over",
    ),
    "own radius": (
        lambda: lambda: nl.NearestNeighbors().fit(CLOUD).radius_neighbors_graph(),
        "would hold over",
    ),
    "pairs": (lambda: lambda: nl.KDTree(CLOUD).query_pairs(5), "would hold over"),
    "tree": (lambda: lambda: nl.KDTree(np.eye(2)).query(everywhere(1000, 2), 10**9), "would hold over"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_limit_is_met_with_a_refusal_in_little_memory(name):
    prepare, message = CASES[name]
    action = prepare()
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            action()
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()

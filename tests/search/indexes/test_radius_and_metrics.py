"""Radius searches and the embedded metrics give what a plain reference gives."""

import math
import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from nearline import NearestNeighbors
from nearline.runtime.arrays import frozen
from nearline.search.indexes.build import build_index
from nearline.search.metrics import embedded
from nearline.search.metrics.pairs import measure_pairs
from nearline.search.results import neighbourhoods
from nearline.search.tree import tree
from tests import reference
from tests.search.datasets import FLOATS, draw
from tests.search.indexes.test_exactness import metric_of


def check_radii(index, queries, metric, table, rng):
    """Radii that are exactly some row's distance, just below one, 0 or infinite."""
    radii = np.sort(table)[
        np.arange(len(table)), rng.integers(0, table.shape[1], len(table)) // rng.choice([1, 20])
    ]
    radii[::3], radii[0], radii[-1] = np.nextafter(radii[::3], 0), 0, np.inf
    order = np.argsort(table, kind="stable")
    inside = np.sort(table) <= radii[:, None]
    found = index.within(queries, radii, metric, 2)
    reference.assert_same(found[1:], (np.sort(table)[inside], order[inside]))
    np.testing.assert_array_equal(found.owners(), inside.nonzero()[0])
    np.testing.assert_array_equal(
        index.within(queries, radii, metric, 1, True).rows, (table <= radii[:, None]).nonzero()[1]
    )
    np.testing.assert_array_equal(index.count_within(queries, radii, metric, 3), inside.sum(axis=1))


@pytest.mark.parametrize("p", [1, 2, math.inf, 3, "cosine"])
@pytest.mark.parametrize("kind", FLOATS)
def test_rows_within_a_radius(kind, p, monkeypatch):
    monkeypatch.setattr(tree, "_FIRST_ROOM", 50)
    for seed, (rows, columns) in enumerate([(1, 2), (40, 1), (700, 3), (300, 19)]):
        rng = np.random.default_rng(seed)
        data, queries = draw(rng, kind, np.float64, rows, 21, columns)
        metric, table = metric_of(p, columns), reference.distances(data, queries, p)
        for algorithm in ("tree", "scan"):
            check_radii(build_index(data, metric, algorithm), queries, metric, table, rng)


def test_an_answer_too_large_to_hold_is_refused(monkeypatch):
    monkeypatch.setattr(neighbourhoods, "MOST_NEIGHBOURS", 5000)
    data, metric = np.random.default_rng(0).random((100, 2)), metric_of(2, 2)
    index = build_index(data, metric)
    for search in (lambda: index.within(data, 9, metric, 1), lambda: index.nearest(data, 51, metric, 1)):
        with pytest.raises(ValueError, match="over 5,000 neighbours"):
            search()
    assert index.count_within(data, 9, metric, 1).sum() == 10_000


def test_one_crowded_query_in_the_sample_does_not_refuse_a_radius_answer(monkeypatch):
    monkeypatch.setattr(neighbourhoods, "MOST_NEIGHBOURS", 400)
    data, metric = np.random.default_rng(0).random((201, 2)), metric_of(2, 2)
    index = build_index(data, metric)
    for wide in range(201):  # whichever queries are sampled
        radii = 9.0 * (np.arange(201) == wide)
        assert len(index.all_within(data[:200], radii[:200], metric, 1).rows) == (400 if wide < 200 else 200)
        with pytest.raises(ValueError, match="over 400 neighbours"):
            index.all_within(data, radii, metric, 1)


def test_a_radius_answer_far_past_the_limit_is_refused_on_a_few_queries():
    asked = []

    def distance(a, b):
        asked.append(a)
        assert len(asked) < 100_000
        return 0.0

    with pytest.raises(ValueError, match="would hold over"):
        NearestNeighbors(metric=distance).fit(np.eye(500, 1)).radius_neighbors(np.zeros((5_000_000, 1)))


def test_a_bad_query_keeps_its_number_when_the_answer_is_counted(monkeypatch):
    monkeypatch.setattr(neighbourhoods, "MOST_NEIGHBOURS", 20_000)
    data, metric = np.random.default_rng(0).random((200, 2)), metric_of(2, 2)
    queries = np.where(np.arange(200)[:, None] < 37, data, np.nan)
    with pytest.raises(ValueError, match=r"\b37\b"):
        build_index(data, metric).all_within(queries, 9, metric, 1)


def wrapped(data, queries, p):
    gaps = np.abs(queries[:, None] - data)
    gaps[..., :2] = np.minimum(gaps[..., :2] % 2.5, 2.5 - gaps[..., :2] % 2.5)
    return np.linalg.norm(gaps, p, axis=2)


W, VI = np.array([2, 0, 0.3]), np.array([[4, 1.9, 0], [1.9, 1, 0.1], [0, 0.1, 30]])
SINGULAR = np.outer([1, 2, 0], [1, 2, 0])
METRICS = {
    **{
        f"weighted {p}": (
            embedded.weighted_minkowski(p, W, 3),
            lambda x, q, p=p: cdist(q, x, "minkowski", p=p, w=W),
        )
        for p in (0.5, 1, 2, 3, np.inf)
    },
    **{
        f"periodic {p}": (embedded.periodic(p, [2.5, 2.5, 0], 3), lambda x, q, p=p: wrapped(x, q, p))
        for p in (1, 2, np.inf)
    },
    "squared": (embedded.squared_euclidean(), lambda x, q: cdist(q, x, "sqeuclidean")),
    "standardised": (
        embedded.standardised_euclidean(W + 1, 3),
        lambda x, q: cdist(q, x, "seuclidean", V=W + 1),
    ),
    "mahalanobis": (embedded.mahalanobis(VI, 3), lambda x, q: cdist(q, x, "mahalanobis", VI=VI)),
    "singular": (embedded.mahalanobis(SINGULAR, 3), lambda x, q: np.abs((q[:, None] - x) @ [1, 2, 0])),
    "haversine": (embedded.haversine(2), lambda x, q: haversine_distances(q, x)),
}


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize(
    "kind", ["uniform", "grid", "offset", "copies", "far clusters", "ulps apart", "heavy tails", "tiny"]
)
def test_an_embedded_metric_gives_its_own_k_smallest(kind, name):
    rng, (metric, independent) = np.random.default_rng(0), METRICS[name]
    data, queries = draw(rng, kind, np.float64, 400, 25, 3)
    if name == "haversine":
        data, queries = (np.fmod(rows[:, :2], [np.pi / 2, np.pi]) for rows in (data, queries))
    elif "periodic" in name:
        data[:, :2] %= 2.5
    table = measure_pairs(metric, frozen(data), queries, *np.indices((25, 400)).reshape(2, -1)).reshape(
        25, 400
    )
    if kind in ("uniform", "grid"):
        np.testing.assert_allclose(
            table, independent(data, queries), rtol=1e-7 if name == "singular" else 1e-12, atol=1e-14
        )
    for algorithm in ("tree", "scan"):
        index = pickle.loads(pickle.dumps(build_index(data, metric, algorithm)))
        for k in (1, 7, 400):
            expected = np.sort(table)[:, :k], np.argsort(table, kind="stable")[:, :k]
            reference.assert_same(index.nearest(queries, k, metric, 2), expected)
        check_radii(index, queries, metric, table, rng)


def test_degrees_are_not_taken_for_radians():
    with pytest.raises(ValueError, match=r"\[48.1, 11.6\].*radians"):
        build_index(np.array([[0, 0], [48.1, 11.6]]), embedded.haversine(2))

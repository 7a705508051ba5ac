"""Radius searches and the embedded metrics give what a plain reference gives."""

import math
import pickle
from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from nearline import NearestNeighbors
from nearline.search import Index, make_metric
from nearline.search.metrics.pairs import measure_table
from nearline.search.results import neighbourhoods
from nearline.search.tree import tree
from tests import reference
from tests.search.datasets import FLOATS, draw, metric_of


def check_radii(index, queries, table, rng):
    """Search with radii that are exactly some row's distance, just below one, 0 or infinite."""
    ranks = rng.integers(0, table.shape[1], len(table)) // rng.choice([1, 20])
    radii = np.sort(table)[np.arange(len(table)), ranks]
    radii[::3] = np.nextafter(radii[::3], 0)
    radii[0] = 0
    radii[-1] = np.inf
    order = np.argsort(table, kind="stable")
    inside = np.sort(table) <= radii[:, None]
    found = index.within(queries, radii, threads=2)
    reference.assert_same((found.distances, found.rows), (np.sort(table)[inside], order[inside]))
    owners, rows = np.nonzero(table <= radii[:, None])
    np.testing.assert_array_equal(found.owners(), owners)
    np.testing.assert_array_equal(index.within(queries, radii, by_row=True).rows, rows)
    np.testing.assert_array_equal(index.count_within(queries, radii, threads=3), inside.sum(axis=1))


@pytest.mark.parametrize("p", [1, 2, math.inf, 3, "cosine"])
@pytest.mark.parametrize("kind", FLOATS)
def test_rows_within_a_radius(kind, p, monkeypatch):
    monkeypatch.setattr(tree, "USUAL_ROOM", 50)
    monkeypatch.setattr(tree, "reusable_collector", partial(tree.RadiusCollector.with_room, 50))
    for seed, (rows, columns) in enumerate([(1, 2), (40, 1), (700, 3), (300, 19)]):
        rng = np.random.default_rng(seed)
        data, queries = draw(rng, kind, np.float64, rows, 21, columns)
        table = reference.distances(data, queries, p)
        for algorithm in ("tree", "scan"):
            check_radii(Index(data, metric_of(p, columns), algorithm), queries, table, rng)


def test_an_answer_too_large_to_hold_is_refused(monkeypatch):
    monkeypatch.setattr(neighbourhoods, "MOST_NEIGHBOURS", 5000)
    data = np.random.default_rng(0).random((100, 2))
    index = Index(data, metric_of(2, 2))
    for search in (
        lambda: index.within(data, 9),
        lambda: next(index.within_parts(data, 9)),  # which is refused only as it is gathered
        lambda: index.nearest(data, 51),
    ):
        with pytest.raises(ValueError, match="over 5,000 neighbours"):
            search()
    assert index.count_within(data, 9).sum() == 10_000


def test_one_crowded_query_in_the_sample_does_not_refuse_a_radius_answer(monkeypatch):
    monkeypatch.setattr(neighbourhoods, "MOST_NEIGHBOURS", 400)
    data = np.random.default_rng(0).random((201, 2))
    index = Index(data, metric_of(2, 2))
    for wide in range(201):  # whichever queries are sampled
        radii = np.where(np.arange(201) == wide, 9.0, 0.0)
        assert len(index.within(data[:200], radii[:200]).rows) == (400 if wide < 200 else 200)
        with pytest.raises(ValueError, match="over 400 neighbours"):
            index.within(data, radii)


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
    data = np.random.default_rng(0).random((200, 2))
    queries = np.where(np.arange(200)[:, None] < 37, data, np.nan)
    with pytest.raises(ValueError, match=r"\b37\b"):
        Index(data, metric_of(2, 2)).within(queries, 9)


def wrapped(data, queries, p):
    gaps = np.abs(queries[:, None] - data)
    gaps[..., :2] = np.minimum(gaps[..., :2] % 2.5, 2.5 - gaps[..., :2] % 2.5)
    return np.linalg.norm(gaps, p, axis=2)


W = np.array([2, 0, 0.3])
VI = np.array([[4, 1.9, 0], [1.9, 1, 0.1], [0, 0.1, 30]])
SINGULAR = np.outer([1, 2, 0], [1, 2, 0])
METRICS = {
    **{
        f"weighted {p}": (
            make_metric("minkowski", 3, {"p": p, "w": W}),
            lambda x, q, p=p: cdist(q, x, "minkowski", p=p, w=W),
        )
        for p in (0.5, 1, 2, 3, np.inf)
    },
    **{
        f"periodic {p}": (
            make_metric("periodic", 3, {"p": p, "boxsize": [2.5, 2.5, 0]}),
            lambda x, q, p=p: wrapped(x, q, p),
        )
        for p in (1, 2, np.inf)
    },
    "squared": (make_metric("sqeuclidean", 3), lambda x, q: cdist(q, x, "sqeuclidean")),
    "standardised": (
        make_metric("seuclidean", 3, {"V": W + 1}),
        lambda x, q: cdist(q, x, "seuclidean", V=W + 1),
    ),
    "mahalanobis": (
        make_metric("mahalanobis", 3, {"VI": VI}),
        lambda x, q: cdist(q, x, "mahalanobis", VI=VI),
    ),
    "singular": (
        make_metric("mahalanobis", 3, {"VI": SINGULAR}),
        lambda x, q: np.abs((q[:, None] - x) @ [1, 2, 0]),
    ),
    "haversine": (make_metric("haversine", 2), lambda x, q: haversine_distances(q, x)),
}


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize(
    "kind", ["uniform", "grid", "offset", "copies", "far clusters", "ulps apart", "heavy tails", "tiny"]
)
def test_an_embedded_metric_gives_its_own_k_smallest(kind, name):
    rng = np.random.default_rng(0)
    metric, independent = METRICS[name]
    data, queries = draw(rng, kind, np.float64, 400, 25, 3)
    if name == "haversine":
        data, queries = (np.fmod(rows[:, :2], [np.pi / 2, np.pi]) for rows in (data, queries))
    elif "periodic" in name:
        data[:, :2] %= 2.5
    table = measure_table(metric, queries, data)
    if kind in ("uniform", "grid"):
        np.testing.assert_allclose(
            table, independent(data, queries), rtol=1e-7 if name == "singular" else 1e-12, atol=1e-14
        )
    for algorithm in ("tree", "scan"):
        index = pickle.loads(pickle.dumps(Index(data, metric, algorithm)))
        for k in (1, 7, 400):
            expected = np.sort(table)[:, :k], np.argsort(table, kind="stable")[:, :k]
            reference.assert_same(index.nearest(queries, k, threads=2), expected)
        check_radii(index, queries, table, rng)


def test_degrees_are_not_taken_for_radians():
    with pytest.raises(ValueError, match=r"\[48.1, 11.6\].*radians"):
        Index(np.array([[0, 0], [48.1, 11.6]]), make_metric("haversine", 2))

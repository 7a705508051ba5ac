"""A search of the rows among themselves scores each pair once, and gives the reference answer."""

import itertools
import math

import numpy as np
import pytest

from nearline.search import Index
from nearline.search.scan import mutual_scan, scan
from tests import reference
from tests.search.datasets import FLOATS, draw, metric_of


@pytest.fixture
def outcomes(monkeypatch):
    """Have a few rows be scanned mutually, in many teams. Each such scan adds whether it went on to the end."""
    monkeypatch.setattr(mutual_scan, "_FEWEST_COLUMNS", 1)
    monkeypatch.setattr(mutual_scan, "_FEWEST_ROWS_PER_NEIGHBOUR", 1)
    monkeypatch.setattr(mutual_scan, "_LARGEST_TEAM", 100)
    found = []

    def recording(*arguments):
        found.append(mutual_scan.answer_mutually(*arguments))
        return found[-1]

    monkeypatch.setattr(scan, "answer_mutually", recording)
    return found


@pytest.mark.parametrize("p", [2, 1])
@pytest.mark.parametrize("kind", FLOATS)
def test_float64_rows_of_every_kind_find_their_own_neighbours(kind, p, outcomes, monkeypatch):
    monkeypatch.setattr(scan.Scan, "_has_large_piles", False)
    monkeypatch.setattr(mutual_scan, "excess_share", lambda *_: 0)
    for seed, (rows, k) in enumerate([(397, 1), (639, 10), (530, 100)]):
        data, _ = draw(np.random.default_rng(seed), kind, np.float64, rows, 1, 37)
        expected = reference.nearest(data, data, k, p)
        index = Index(data, metric_of(p, 37), "scan")
        limit = np.finfo(float).max  # so that no overflow is warned of
        distances, found = index.nearest(data.copy(), k, threads=3, max_distance=limit)
        np.testing.assert_array_equal(distances, expected[0])
        np.testing.assert_array_equal(found, np.where(distances < math.inf, expected[1], rows))
    assert outcomes == [True] * 3


def test_a_filter_that_fails_hands_over_and_other_queries_are_not_mistaken_for_the_rows(outcomes):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(3000, 37)) + rng.choice([-1e6, 1e6], (3000, 1))
    index = Index(data, metric_of(2, 37), "scan")
    reference.assert_same(
        [field[:99] for field in index.nearest(data, 3)], reference.nearest(data, data[:99], 3)
    )
    data[-1, -1] += 1
    index.nearest(data, 3)
    assert outcomes == [False]


@pytest.mark.parametrize("teams", [2, 4, 10])
def test_every_two_teams_meet_once_and_none_twice_in_a_round(teams):
    rounds = list(mutual_scan._rounds(teams))
    meetings = sorted(tuple(sorted(pair)) for pairs in rounds for pair in pairs)
    assert meetings == list(itertools.combinations_with_replacement(range(teams), 2))
    for pairs in rounds:
        assert sorted(team for pair in pairs for team in set(pair)) == list(range(teams))

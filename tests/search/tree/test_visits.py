"""How much work the tree does, counted and never timed."""

import numpy as np
import pytest

from nearline.runtime.arrays import frozen
from nearline.search.metrics.lp import Euclidean
from nearline.search.results.requests import NearestRequest
from nearline.search.tree.tree import Tree
from tests.search.datasets import draw


@pytest.mark.parametrize("kind", ["uniform", "copies", "mostly one row", "sorted", "far clusters", "grid"])
def test_the_tree_visits_few_cells_whatever_the_data(kind):
    data, queries = map(frozen, draw(np.random.default_rng(0), kind, np.float64, 200_000, 200, 3))
    distances = np.empty((200, 10))
    rows = np.empty((200, 10), int)
    visits = Tree(data, threads=2).nearest(
        NearestRequest(queries, Euclidean(), 1, 10, np.inf), distances, rows
    )
    assert visits / 200 < 30

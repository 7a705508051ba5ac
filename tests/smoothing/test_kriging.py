"""Kriging gives the weights of its definition, and their derivatives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from nearline.smoothing.kriging import LEAST_NUGGET, Kriging


def defined_weights(points, queries, neighbors, log_weights, nuggets, smoothness):
    def covariances(a, b):
        distances = cdist(a, b, w=np.exp(log_weights))
        return (1 + smoothness * distances) * np.exp(-distances)

    weights = []
    for query, rows, own_nuggets in zip(queries, neighbors, nuggets, strict=True):
        among = covariances(points[rows], points[rows]) + np.diag(own_nuggets)
        weights.append(np.linalg.solve(among, covariances(points[rows], [query]))[:, 0])
    return np.array(weights)


def slopes(function, at, step=1e-5):
    """Central differences along each element of a vector."""
    return np.array([function(at + move) - function(at - move) for move in step * np.eye(len(at))]) / (
        2 * step
    )


def check_kriging(queries, k, width):
    """The tolerances are those of float32, in matrices whose condition is up to some hundreds."""
    random = np.random.default_rng(0)
    points = random.normal(size=(60, width))
    points[1] = points[0]
    asked = np.vstack([points[:1], random.normal(size=(queries - 1, width))])
    neighbors = cdist(asked, points).argsort(axis=1)[:, :k]
    log_weights = random.normal(size=width)
    nuggets = random.uniform(0.1, 1, size=(queries, k))
    kriging = Kriging(
        points, asked, neighbors, scales=np.exp(log_weights / 2), nuggets=nuggets, smoothness=0.3
    )
    expected = defined_weights(points, asked, neighbors, log_weights, nuggets, 0.3)
    assert_allclose(kriging.weights, expected, atol=1e-5)

    by_weights = random.normal(size=(queries, k))
    direction = random.normal(size=(queries, k))

    def loss(vector):
        moved = nuggets + vector[-2] * direction
        return np.sum(by_weights * defined_weights(points, asked, neighbors, vector[:-2], moved, vector[-1]))

    gradient = kriging.gradient(by_weights)
    found = [*gradient.by_log_weights, np.sum(gradient.by_nuggets * direction), gradient.by_smoothness]
    assert_allclose(found, slopes(loss, np.append(log_weights, [0, 0.3])), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("queries", "k", "width"), [(1, 1, 1), (32, 2, 7), (70, 32, 4)])
def test_weights_and_gradient_are_those_of_the_definition(queries, k, width):
    check_kriging(queries, k, width)


def test_neighbours_that_coincide_share_the_weight_equally():
    nuggets = np.full((1, 32), LEAST_NUGGET)
    kriging = Kriging(
        np.ones((32, 2)),
        np.ones((1, 2)),
        np.arange(32)[None],
        scales=np.ones(2),
        nuggets=nuggets,
        smoothness=1,
    )
    assert_allclose(kriging.weights, 1 / (32 + LEAST_NUGGET), atol=1e-3)


def test_the_weights_of_a_query_do_not_depend_on_the_others():
    random = np.random.default_rng(0)
    points = random.normal(size=(70, 3))
    neighbors = cdist(points, points).argsort(axis=1)[:, 1:9]

    def weights(span):
        nuggets = np.full(neighbors[span].shape, 0.1)
        return Kriging(
            points, points[span], neighbors[span], scales=np.ones(3), nuggets=nuggets, smoothness=0.5
        ).weights

    assert_array_equal(weights(slice(45, 46)), weights(slice(None))[45:46])

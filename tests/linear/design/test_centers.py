import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nearline.linear.design.centers import lloyd


@pytest.mark.parametrize("count", [1, 5, 16, 37])
def test_each_centre_ends_at_the_weighted_mean_of_the_points_nearest_to_it(count):
    random = np.random.default_rng(count)
    clusters = 100 * random.normal(size=(count, 3))
    points = clusters.repeat(20, axis=0) + random.normal(size=(20 * count, 3))
    weights = random.random(len(points))
    centers = lloyd(points, weights, points[::20])
    nearest = cdist(points, centers).argmin(axis=1)
    means = [np.average(points[nearest == i], 0, weights[nearest == i]) for i in range(count)]
    np.testing.assert_allclose(centers, means, rtol=1e-12)


def test_a_centre_that_no_point_is_nearest_to_stays():
    centers = lloyd(np.array([[0.0], [2.0]]), np.ones(2), np.array([[0.5], [9.0]]))
    assert centers.tolist() == [[1.0], [9.0]]

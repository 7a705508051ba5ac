"""The names under which the linear models store their parts are the file format, whatever the code calls them."""

import numpy as np
import pytest

from nearline import GradientDescentRegressor, LinearRegression, Perceptron

X = np.array([[0.0, 1], [1, 0], [2, 2], [5, 3], [6, 5], [7, 4]])
Y = np.array([0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize(
    ("make", "part", "names"),
    [
        (LinearRegression, "plane", "origin weights levels"),
        (LinearRegression, "summary", "rows weights origin offset factor remainder"),
        (
            LinearRegression,
            "uncertainty",
            "rows mean_weight parameters mean_variance penalised residual_norms total_norms unit_errors spread",
        ),
        (GradientDescentRegressor, "seen", "weight means lengths"),
        (Perceptron, "progress", "planes sums steps"),
    ],
)
def test_each_part_is_stored_and_read_under_its_released_names(make, part, names):
    settings, state = make().fit(X, Y).__nearline_save__()
    assert list(state[part]) == names.split()
    _, stored_again = make.__nearline_restore__(settings, state).__nearline_save__()
    np.testing.assert_equal(stored_again[part], state[part])

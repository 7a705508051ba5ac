"""The proofs accept nothing that only rounding makes true."""

from fractions import Fraction

import numpy as np
import pytest

from nearline.linear.design.design import Design
from nearline.linear.separability.centered_rows import CenteredRows
from nearline.linear.separability.witnesses import enclosed_weights, least_score


@pytest.mark.parametrize(("intercept", "separates"), [(-(0.1 + 0.2), False), (-0.3, True)])
def test_a_plane_that_only_rounding_favours_is_not_accepted(intercept, separates):
    rows = CenteredRows(Design(np.array([[0.1, 0.2], [-5.0, -5.0], [9, 9]])))
    least = least_score(rows, np.array([True, False, True]), np.ones(2), intercept)
    assert (Fraction(0.1) + Fraction(0.2) + Fraction(intercept) > 0) == separates
    assert (least > 0) == separates


def test_weights_that_only_rounding_makes_positive_are_not_accepted():
    rng = np.random.default_rng(0)
    for _ in range(200):
        X = rng.random((4, 2))
        X[3] = X[0] + rng.random() * (X[1] - X[0])  # on an edge of the triangle, but for rounding
        assert enclosed_weights(X, np.array([False, False, False, True])) is None

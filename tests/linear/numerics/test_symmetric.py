"""Symmetric matrices that are given by their upper triangles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nearline.linear.numerics.symmetric import inverse_root, symmetric_product


@pytest.mark.parametrize("size", [1, 64, 301])
def test_the_lower_triangle_is_never_read(size):
    rows = np.random.default_rng(0).normal(size=(2 * size, size))
    matrix = rows.T @ rows + np.eye(size)
    upper = np.where(np.tri(size, k=-1, dtype=bool), np.nan, matrix)
    root = inverse_root(upper)
    assert not np.tril(root, -1).any()
    assert_allclose(root @ root.T @ matrix, np.eye(size), atol=1e-12)
    assert_allclose(symmetric_product(upper, rows[:2].T), matrix @ rows[:2].T, atol=1e-10)

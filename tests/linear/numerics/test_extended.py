"""Exact inner products, and lengths that neither overflow nor underflow."""

import numpy as np
import pytest

from nearline.linear.numerics.extended import exact, exact_dot, norms


def test_an_exact_inner_product_is_that_of_fractions():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 30)) * 10.0 ** rng.integers(-300, 300, (2, 30))
    assert exact_dot(a, b) == exact(a) @ exact(b)


@pytest.mark.parametrize("repeats", [1, 400])
@pytest.mark.parametrize("unit", [2.0**-1070, 1, 2.0**1000])
def test_small_and_large_matrices_have_their_norms_in_any_units(unit, repeats):
    matrix = np.tile([[3, 0], [-4, 0]], (repeats, 1)) * unit
    assert norms(matrix).tolist() == [5 * np.sqrt(repeats) * unit, 0]

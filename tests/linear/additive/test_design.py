"""The sparse design and its products are those of the definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearline.linear.additive.axes import CATEGORIES, CURVE, LINE, Axis, Marginal
from nearline.linear.additive.design import Terms

KNOTS = Axis(0, CURVE, np.array([-1.0, 0, 0.25, 2]), has_missing=True)
CODES = Axis(1, CATEGORIES, np.array([0.0, 1, 3]), has_missing=False)
STRAIGHT = Axis(2, LINE, np.array([-2.0, 1, 6]), has_missing=True)
COARSE = Axis(2, CURVE, np.array([-1.0, 1]), has_missing=False)
EMPTY = Axis(1, CATEGORIES, np.empty(0), has_missing=False)
TERMS = Terms([(), (KNOTS,), (CODES,), (STRAIGHT,), (EMPTY,), (KNOTS, CODES), (KNOTS, COARSE)])


def rows(count):
    random = np.random.default_rng(0)
    X = np.column_stack(
        [random.normal(size=count), random.integers(5, size=count), 3 * random.normal(size=count)]
    )
    X[: len(KNOTS.points), 0] = KNOTS.points
    X[random.random(X.shape) < 0.1] = np.nan
    return X


def of_axis(axis, X):
    x = X[:, axis.column]
    if axis.kind == CURVE:
        columns = [np.interp(x, axis.points, hat) for hat in np.eye(len(axis.points))]
    elif axis.kind == LINE:
        columns = [(x - axis.points[1]) / np.ptp(axis.points)]
    else:
        columns = [x == code for code in axis.points] or [0 * x]
    return np.nan_to_num(np.column_stack(columns + [np.isnan(x)] * axis.has_missing).astype(float))


def by_definition(terms, X):
    blocks = []
    for term in terms.terms:
        block = np.ones((len(X), 1))
        for axis in term:
            block = np.einsum("ri,rj->rij", block, of_axis(axis, X)).reshape(len(X), -1)
        blocks.append(block)
    return np.hstack(blocks)


def check_design(outputs=11):
    X = rows(203)
    design = TERMS.design(X)
    matrix = by_definition(TERMS, X)
    random = np.random.default_rng(1)
    coefficients = random.normal(size=(TERMS.slots, outputs))
    by_row = random.normal(size=(len(X), outputs))
    weights = random.integers(3, size=len(X)) * 1.5
    assert_allclose(design.dense(), matrix, atol=1e-15)
    assert_allclose(design.times(coefficients), matrix @ coefficients, atol=1e-13)
    assert_allclose(design.transposed_times(by_row), matrix.T @ by_row, atol=1e-12)
    products = matrix.T @ (weights[:, None] * matrix)
    for term in range(len(TERMS.terms)):
        slots = TERMS.slots_of(term)
        found = np.ones_like(products[slots, slots.start :])
        design.add_products(term, weights, found)
        assert_allclose(found - 1, products[slots, slots.start :], atol=1e-11)
        assert_allclose(
            design.of_term(term, coefficients), matrix[:, slots] @ coefficients[slots], atol=1e-13
        )


@pytest.mark.parametrize("outputs", [1, 3, 8, 11])
def test_the_products_are_those_of_the_hat_functions(outputs):
    check_design(outputs)


def test_knots_that_span_all_floats_do_not_overflow():
    terms = Terms([(Axis(0, CURVE, np.array([-1.6e308, 1.6e308]), has_missing=False),)])
    assert_array_equal(terms.design(np.array([[0.0], [8e307]])).dense(), [[0.5, 0.5], [0.25, 0.75]])


def test_a_value_that_fills_most_rows_does_not_use_up_the_knots():
    cells = np.concatenate([np.zeros(9000), np.arange(1.0, 1001)])
    knots = Marginal.of(cells, np.ones(len(cells)), 0, is_categorical=False).axis(20).points
    assert len(knots) >= 18
    assert (knots[0], knots[-1]) == (0, 1000)

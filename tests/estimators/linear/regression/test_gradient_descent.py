"""Gradient descent, against the direct solution and the textbook's update."""

import re

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from nearline import (
    BasisRegression,
    GaussianBasis,
    GradientDescentRegressor,
    LinearRegression,
    PolynomialBasis,
)
from nearline.linear.design import design

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3)) @ rng.normal(1, 2, (3, 3))
WEIGHTS = rng.random(60)
y = X @ [1, -2, 0.5] + 4 + rng.normal(size=60)


@pytest.mark.parametrize("batch_size", [None, 8, 1])
@pytest.mark.parametrize(("offset", "units"), [(0, 1), (1e6, [1e-80, 1, 1e80])])
def test_descent_reaches_the_direct_solution_in_any_units(offset, units, batch_size):
    moved = (X + offset) * units
    model = GradientDescentRegressor(batch_size=batch_size, max_iter=5000).fit(moved, y, WEIGHTS)
    assert model.converged_
    np.testing.assert_allclose(model.coef_, LinearRegression().fit(moved, y, WEIGHTS).coef_, rtol=1e-6)
    assert model.loss_curve_[-1] == pytest.approx(WEIGHTS @ (model.predict(moved) - y) ** 2 / 2)
    assert (np.diff(model.loss_curve_) <= 1e-7).all()


@pytest.mark.parametrize("basis", [PolynomialBasis(3), GaussianBasis(6)])
def test_descent_on_a_basis_reaches_the_direct_solution_and_can_start_there(basis):
    direct = BasisRegression(basis).fit(X + 5, y)
    np.testing.assert_allclose(GradientDescentRegressor(basis).fit(X + 5, y).coef_, direct.coef_, rtol=1e-4)
    start = {"coef_init": direct.coef_, "intercept_init": direct.intercept_}
    assert GradientDescentRegressor(basis).fit(X + 5, y, **start).n_iter_ == 1


@pytest.mark.parametrize("batch_size", [60, 7, 1])
def test_a_given_step_is_exactly_the_textbook_update(batch_size, monkeypatch):
    monkeypatch.setattr(design, "_CHUNK_VALUES", 50)  # batches straddle the chunks
    w = np.array([1.0, 2, 3, 4])
    columns = np.column_stack([X, np.ones(60)])
    losses = []
    for _ in range(3):
        for start in range(0, 60, batch_size):
            batch = slice(start, start + batch_size)
            w = w - 1e-4 * columns[batch].T @ (columns[batch] @ w - y[batch])
        losses.append(((columns @ w - y) ** 2).sum() / 2)
    model = GradientDescentRegressor(learning_rate=1e-4, batch_size=batch_size, shuffle=False, max_iter=2)
    with pytest.warns(ConvergenceWarning, match="2 epochs"):
        model.fit(X, y, coef_init=[1, 2, 3], intercept_init=4)
    model.partial_fit(X, y)
    np.testing.assert_allclose(model.coef_, w[:-1], rtol=1e-13)
    np.testing.assert_allclose(model.intercept_, w[-1], rtol=1e-13)
    np.testing.assert_allclose(model.loss_curve_, losses, rtol=1e-13)


@pytest.mark.parametrize("batch_size", [None, 4, 1])
def test_divergence_names_a_stable_step(batch_size):
    x = np.arange(10.0, 201, 10)[:, None]
    with pytest.raises(ValueError, match="diverged") as error:
        GradientDescentRegressor(learning_rate=0.01, batch_size=batch_size).fit(x, 3 * x[:, 0] + 2)
    step = float(re.search(r"=(\S+) is stable", str(error.value))[1])
    model = GradientDescentRegressor(learning_rate=step, batch_size=batch_size, tol=None, max_iter=99)
    assert model.fit(x, 3 * x[:, 0] + 2).coef_ == pytest.approx([3], abs=0.05)


@pytest.mark.parametrize("batch_size", [None, 1])
def test_a_stream_of_chunks_approaches_the_solution(batch_size):
    stream = np.random.default_rng(1)
    model = GradientDescentRegressor(batch_size=batch_size)
    for _ in range(200):
        chunk = stream.normal(size=(20, 2))
        model.partial_fit(chunk * [1e6, 1] + 50, chunk @ [3, -1] + stream.normal(0, 0.1, 20))
    np.testing.assert_allclose(model.coef_, [3e-6, -1], rtol=0.02)


@pytest.mark.parametrize("weight", [1e-300, 1e300])
def test_the_units_of_the_weights_do_not_matter(weight):
    model = GradientDescentRegressor().fit(X, y, WEIGHTS * weight)
    assert model.converged_
    np.testing.assert_allclose(model.coef_, LinearRegression().fit(X, y, WEIGHTS).coef_, rtol=1e-6)


@pytest.mark.parametrize(("unit", "weight"), [(1e-200, 1), (1, 1e-300)])
def test_a_gradient_that_underflows_is_not_convergence(unit, weight):
    model = GradientDescentRegressor(learning_rate=1e-3, fit_intercept=False, max_iter=5)
    with pytest.warns(ConvergenceWarning, match="not converged in 5 epochs"):
        model.fit(X * unit, y * unit, WEIGHTS * weight)
    assert not model.converged_


@pytest.mark.parametrize(("offset", "unit"), [(1.7e15, 1e12), (1.7e18, 1e8), (0, 1e-200), (0, 1e200)])
def test_sparse_rows_are_fitted_and_predicted_in_any_units(offset, unit):
    moved = X * [1, 1, unit] + [0, 0, offset]
    model = GradientDescentRegressor().fit(sparse.csr_array(moved), y)
    assert model.converged_
    expected = LinearRegression().fit(moved, y).predict(moved)
    np.testing.assert_allclose(model.predict(sparse.csr_array(moved)), expected, atol=1e-8)


@pytest.mark.parametrize(("unit", "weight"), [(1e-200, 1e-300), (1e200, 1e300)])
def test_a_column_whose_weighted_length_is_out_of_range_is_not_taken_for_constant(unit, weight):
    with pytest.raises(ValueError, match="scale X, y or sample_weight"):
        GradientDescentRegressor().fit(X * [1, 1, unit], y, WEIGHTS * weight)

"""The iterative solver, against the direct one and against exact arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from nearline import LinearRegression, NearlineWarning, Ridge
from nearline.linear.regression.sparse import iterative
from nearline.linear.regression.sparse import problem as sparse_problem
from tests.linear import exact

pytestmark = pytest.mark.filterwarnings("ignore:rank deficient( \\(|. with more columns)")

rng = np.random.default_rng(0)
ROWS = 200
LEVELS = 40
ONE_HOT = np.eye(LEVELS)[rng.permutation(np.arange(ROWS) % LEVELS)]
TIME = rng.random(ROWS)
Y = ONE_HOT @ rng.normal(size=(LEVELS, 2)) + TIME[:, None] * [1, 3] + rng.normal(0, 0.01, (ROWS, 2))
WEIGHTS = rng.integers(0, 9, ROWS) / 4
WIDE = rng.random((8, 14)) * (rng.random((8, 14)) < 0.5)
COLUMNS = {
    "microseconds": 1.7e15 + 3e13 * TIME,
    "nanoseconds of one second": 1.7e18 + 1e9 * TIME,
    "tiny": 1e-200 * TIME,
    "huge": 1e200 * TIME,
}


@pytest.fixture(autouse=True)
def iterate_on_small_input(monkeypatch):
    monkeypatch.setattr(iterative, "_WIDEST", 10)


def exact_coefficients(X, y, alpha):
    """The coefficients of ridge regression; or for an alpha of 0, their limit, which has the minimum norm."""
    return exact.ridge(X, y, alpha or 2.0**-1000)[:-1]


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "model",
    [LinearRegression(), LinearRegression(positive=True), Ridge([1, 0]), Ridge(positive=True)],
    ids=repr,
)
def test_predictions_are_those_of_the_direct_solver_in_any_units(model, weights, column):
    X = np.column_stack([ONE_HOT, COLUMNS[column]])
    expected = clone(model).fit(X, Y, weights).predict(X)
    rows = sparse.csr_array(X)
    assert_allclose(clone(model).fit(rows, Y, weights).predict(rows), expected, atol=1e-9)


@pytest.mark.parametrize("column", ["microseconds", "tiny", "huge"])
@pytest.mark.parametrize("positive", [False, True])
def test_the_same_holds_without_an_intercept(positive, column):
    X = np.column_stack([ONE_HOT, COLUMNS[column]])
    model = LinearRegression(fit_intercept=False, positive=positive)
    expected = model.fit(X, Y).predict(X)
    assert_allclose(model.fit(sparse.csr_array(X), Y).predict(X), expected, atol=1e-8)


@pytest.mark.parametrize(("unit", "weight"), [(1e-200, 1e-300), (1e200, 1e300)])
def test_the_units_of_targets_and_weights_do_not_matter(unit, weight):
    X = sparse.csr_array(np.column_stack([ONE_HOT, TIME]))
    expected = LinearRegression().fit(X, Y, WEIGHTS).coef_
    assert_allclose(LinearRegression().fit(X, Y * unit, WEIGHTS * weight).coef_ / unit, expected, atol=1e-10)


@pytest.mark.parametrize(
    "scales", [np.ones(LEVELS), 10 ** np.linspace(-6, 6, LEVELS)], ids=["even", "uneven"]
)
@pytest.mark.parametrize("column", COLUMNS)
def test_one_hot_columns_get_the_minimum_norm(column, scales):
    X = sparse.csr_array(np.column_stack([ONE_HOT * scales, COLUMNS[column], np.full(ROWS, 0.1)]))
    coefficients = LinearRegression().fit(X, Y[:, 0]).coef_
    along_null_vector = coefficients[:LEVELS] / scales
    assert abs(along_null_vector.sum()) < 1e-6 * np.linalg.norm(coefficients[:LEVELS]) * np.linalg.norm(
        1 / scales
    )
    assert coefficients[-1] == 0


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("alpha", [0, 2.0**-30, 1])
@pytest.mark.parametrize("scales", [(1, 1), (1e17, 1), (1e40, 1e-40)])
def test_more_columns_than_rows_get_the_exact_coefficients(scales, alpha, form):
    X = np.column_stack([WIDE, TIME[:16].reshape(8, 2) * scales])
    expected = exact_coefficients(X, Y[:8, 0], alpha)
    model = Ridge(alpha).fit(form(X), Y[:8, 0])
    assert_allclose(model.coef_[:-1], expected[:-1], rtol=1e-7)
    assert_allclose(model.coef_[-1], expected[-1], rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("factor", [2.0**-400, 2.0**40])
def test_a_copy_of_a_column_in_other_units_shares_its_coefficient(factor, form):
    alone = LinearRegression().fit(np.column_stack([ONE_HOT[:, 1:], TIME]), Y[:, 0]).coef_
    X = np.column_stack([ONE_HOT[:, 1:], TIME, TIME * factor])
    shares = np.array([1, factor]) / (1 + factor**2)
    assert_allclose(
        LinearRegression().fit(form(X), Y[:, 0]).coef_, [*alone[:-1], *alone[-1] * shares], rtol=1e-8
    )


@pytest.mark.parametrize("alpha", [0, 1e-9])
@pytest.mark.parametrize("longest", [1e6, 1e8])
def test_nearly_dependent_columns_do_not_spoil_the_minimum_norm_of_others(longest, alpha):
    start = COLUMNS["microseconds"]
    duration = np.random.default_rng(1).random(ROWS)
    X = sparse.csr_array(np.column_stack([ONE_HOT, start, start + longest * duration]))
    assert abs(Ridge(alpha).fit(X, Y[:, 0] + duration).coef_[:LEVELS].mean()) < 1e-8


def test_a_norm_that_is_not_the_minimum_is_reported():
    random = np.random.default_rng(1)
    X = random.random((10, 90)) * 10 ** random.uniform(-30, 30, 90)
    with pytest.warns(NearlineWarning, match="not those of minimum norm; scale the columns"):
        model = LinearRegression().fit(sparse.csr_array(X), Y[:10, 0])
    assert_allclose(model.predict(X), Y[:10, 0], atol=1e-10)


@pytest.mark.parametrize("positive", [False, True])
def test_too_few_iterations_are_reported(positive):
    X = sparse.csr_array(np.column_stack([ONE_HOT, COLUMNS["microseconds"]]))
    with pytest.warns(ConvergenceWarning, match="after 2 iterations.*max_iter"):
        Ridge(max_iter=2, positive=positive).fit(X, Y, WEIGHTS)


def test_a_claim_of_convergence_is_not_believed(monkeypatch):
    monkeypatch.setattr(sparse_problem, "lsmr", lambda matrix, *_, **__: (np.zeros(matrix.shape[1]), 1, 1))
    with pytest.warns(ConvergenceWarning, match="short of the best fit"):
        LinearRegression().fit(sparse.csr_array(ONE_HOT), Y)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("X", [ONE_HOT, np.zeros((ROWS, LEVELS))], ids=["one-hot", "empty"])
def test_a_constant_target_needs_no_coefficients(X, positive):
    model = LinearRegression(positive=positive).fit(sparse.csr_array(X), np.full(ROWS, 0.1))
    assert not model.coef_.any()
    assert model.intercept_ == 0.1


def test_rows_of_no_weight_are_ignored_and_the_input_is_kept():
    X = sparse.csr_array(np.column_stack([ONE_HOT, np.where(WEIGHTS > 0, TIME, 1e300)]))
    before = X.data.copy()
    kept = np.flatnonzero(WEIGHTS)
    assert_allclose(Ridge().fit(X, Y, WEIGHTS).coef_, Ridge().fit(X[kept], Y[kept], WEIGHTS[kept]).coef_)
    assert_array_equal(X.data, before)


@pytest.mark.parametrize("seed", range(6))
def test_the_direct_solver_does_not_fit_rounding_with_positive_coefficients(seed):
    weights = np.random.default_rng(seed).random(ROWS)
    X = np.column_stack([ONE_HOT, COLUMNS["microseconds"]])
    # Adding a constant to all one-hot coefficients changes no fit, so the bound costs nothing.
    expected = LinearRegression().fit(X, Y, weights).predict(X)
    assert_allclose(LinearRegression(positive=True).fit(X, Y, weights).predict(X), expected, atol=1e-9)

"""Published figures, exact arithmetic, and inputs on which other libraries go wrong."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import PolynomialFeatures

from nearline import BasisRegression, LinearRegression, NearlineWarning, PolynomialBasis, Ridge
from tests.linear import exact


def coefficients_and_intercept(model):
    return np.append(model.coef_, model.intercept_)


@pytest.mark.parametrize("name", exact.NIST)
def test_nist(name, data):
    X, y, coefficients, deviations = exact.read_nist(data, name)
    degree = exact.NIST[name]
    model = (
        BasisRegression(PolynomialBasis(degree))
        if degree
        else LinearRegression(fit_intercept=name == "Longley")
    )
    summary = model.fit(X, y).summary()
    assert exact.digits(summary.coef, coefficients) >= 13
    assert exact.digits(summary.stderr[deviations > 0], deviations[deviations > 0]) >= 10
    assert (summary.stderr[deviations == 0] < 1e-13).all()


@pytest.mark.filterwarnings("ignore:rank deficient")
def test_longley_four_rows_at_a_time(data):
    X, y, coefficients, deviations = exact.read_nist(data, "Longley")
    model = LinearRegression()
    for start in range(0, 16, 4):
        model.partial_fit(X[start : start + 4], y[start : start + 4])
    assert exact.digits(model.summary().coef, coefficients) >= 10
    assert exact.digits(model.summary().stderr, deviations) >= 10


@pytest.mark.parametrize("name", ["Longley", "Norris", "Filip", "Wampler5"])
def test_many_rows_lose_no_digits(name, data):
    X, y, coefficients, _ = exact.read_nist(data, name)
    model = BasisRegression(PolynomialBasis(exact.NIST[name])) if exact.NIST[name] else LinearRegression()
    assert exact.digits(model.fit(np.tile(X, (5000, 1)), np.tile(y, 5000)).summary().coef, coefficients) >= 13


def test_the_prostate_table(data):
    table = pd.read_csv(data / "prostate.data", sep=r"\s+")
    X = table.loc[:, "lcavol":"pgg45"]
    train = table["train"] == "T"
    summary = LinearRegression().fit(((X - X.mean()) / X.std())[train], table["lpsa"][train]).summary()
    assert summary.coef.round(2).tolist() == [2.46, 0.68, 0.26, -0.14, 0.21, 0.31, -0.29, -0.02, 0.27]
    assert summary.stderr.round(2).tolist() == [0.09, 0.13, 0.10, 0.10, 0.10, 0.12, 0.15, 0.15, 0.15]


@pytest.mark.parametrize("seed", range(40))
def test_coefficients_are_the_exact_ones_rounded(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(25, 4))
    X[:, 3] = X[:, 2] + 10.0 ** -rng.integers(0, 9) * X[:, 3]
    y = X @ rng.normal(size=4) + 10.0 ** -rng.integers(0, 12) * rng.normal(size=25)
    X = (X + 10.0 ** rng.integers(0, 5, 4)) * 10.0 ** rng.integers(-30, 30, 4)
    alpha = rng.choice([0, 0, 1e-9, 3])
    weights = rng.choice([0.1, 1, 7], 25)
    model = Ridge(alpha).fit(X, y, weights)
    np.testing.assert_allclose(
        coefficients_and_intercept(model), exact.ridge(X, y, alpha, weights), rtol=1e-14
    )


# Without a penalty the fit is refined to the last digit. With one it is not, so it keeps the rounding of the penalty's
# matrix, times that matrix's condition number. For a cubic about 2000 with a spread of 3, that is some (2000 / 3)³,
# and 3e8 roundings are 3e-8. Without the offset it comes only from the two columns' scales.
@pytest.mark.parametrize(
    ("offset", "alpha", "tolerance"), [(0, 0, 1e-15), (2000, 0, 1e-15), (0, 0.5, 1e-12), (2000, 0.5, 1e-7)]
)
def test_polynomials_in_several_variables_match_exact_arithmetic(offset, alpha, tolerance):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 2)) * [3, 0.01] + [offset, 0.05]
    y = rng.normal(size=30)
    powers = PolynomialFeatures(3, include_bias=False).fit(X).powers_
    expanded = (exact.fractions(X)[:, None] ** powers.astype(object)).prod(axis=2)
    model = BasisRegression(PolynomialBasis(3), alpha).fit(X, y)
    np.testing.assert_allclose(
        coefficients_and_intercept(model), exact.ridge(expanded, y, alpha), rtol=tolerance
    )


def test_a_large_offset():
    x = 1.8e9 + np.arange(10.0)
    model = LinearRegression().fit(x[:, None], np.arange(10) * 2 / 1)
    assert model.coef_ == [2]
    assert model.predict([[1.8e9 + 0.25]]) == [0.5]


def test_collinear_and_constant_columns():
    x = np.arange(10.0)
    with pytest.warns(NearlineWarning, match='"x0", "x1", "x2" are constant or linearly dependent'):
        model = LinearRegression().fit(np.column_stack([x, 2 * x, 0 * x + 0.1]), 5 * x + 1)
    np.testing.assert_allclose(coefficients_and_intercept(model), [1, 2, 0, 1], rtol=1e-15)


@pytest.mark.parametrize("seed", range(10))
def test_dependences_in_any_units_are_named_and_leave_other_columns_alone(seed):
    a, b, c, noise = np.random.default_rng(seed).normal(size=(4, 50))
    frame = pd.DataFrame(
        {"big": a * 1e10, "twice": a * 2e10, "own": c * 1e-10, "celsius": b, "kelvin": b + 273.15}
    )
    y = 5 * a + 2 * b + c + noise
    with pytest.warns(NearlineWarning, match='columns "big", "twice", "celsius", "kelvin" are'):
        model = LinearRegression().fit(frame, y)
    reduced = LinearRegression().fit(np.column_stack([a, b, c]), y)
    wa, wb, wc = reduced.coef_
    np.testing.assert_allclose(model.coef_, [wa / 5e10, wa / 2.5e10, wc * 1e10, wb / 2, wb / 2], rtol=1e-11)
    np.testing.assert_allclose(
        model.coef_stderr_, np.array([np.nan, np.nan, reduced.coef_stderr_[2] * 1e10, np.nan, np.nan])
    )


@pytest.mark.parametrize("intercept", [True, False])
def test_wide_problems_get_the_minimum_norm(intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8, 300)) * rng.uniform(0.1, 10, 300)
    y = rng.normal(size=8)
    with pytest.warns(NearlineWarning, match="in these 8 rows"):
        model = LinearRegression(fit_intercept=intercept).fit(X, y)
    if intercept:
        X = X - X.mean(axis=0)
        y = y - y.mean()
    expected = np.linalg.pinv(X, 1e-10) @ y
    np.testing.assert_allclose(model.coef_, expected, atol=1e-14)


@pytest.mark.parametrize("alpha", [0, 0.1])
def test_a_polynomial_of_too_few_values_has_the_minimum_norm_in_the_powers(alpha):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 2, 60), rng.integers(1, 4, 60), rng.normal(size=60)])
    y = rng.normal(size=60)
    expanded = PolynomialFeatures(3, include_bias=False).fit_transform(X)
    centred = np.vstack([expanded - expanded.mean(axis=0), np.sqrt(alpha) * np.eye(19)])
    with pytest.warns(NearlineWarning, match="rank deficient") if alpha == 0 else nullcontext():
        model = BasisRegression(PolynomialBasis(3), alpha).fit(X, y)
    np.testing.assert_allclose(
        model.coef_, np.linalg.pinv(centred, 1e-10)[:, :60] @ (y - y.mean()), atol=1e-10
    )

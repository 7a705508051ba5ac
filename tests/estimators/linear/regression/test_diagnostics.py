"""Influence, checks of the residuals, robust errors and information criteria: against statsmodels and exact sums."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from statsmodels.stats.diagnostic import het_breuschpagan, linear_reset

import nearline as nl
from nearline.linear.design.powers import term_count
from tests.linear import exact

TABLES = {
    "Duncan": ("prestige", ["income", "education"]),
    "hills": ("time", ["dist", "climb"]),
    "ToothGrowth": ("len", ["dose"]),
    "skulls": ("mb", ["bh", "bl", "nh"]),
}
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(80, 3))
Y = X @ [1.0, 2, 0] + RANDOM.normal(size=80) * (1 + X[:, 0] ** 2)
WEIGHTS = RANDOM.uniform(0.2, 5, 80)
GROUPS = RANDOM.integers(0, 25, 80)


@pytest.fixture(params=TABLES)
def table(request, data):
    target, columns = TABLES[request.param]
    frame = pd.read_csv(data / "tables" / f"{request.param}.csv")
    return frame[columns], frame[target]


def assert_same_summary(ours, theirs):
    assert_allclose(ours.stderr, theirs.bse, 1e-9)
    assert_allclose(ours.p, theirs.pvalues, 1e-7)
    assert_allclose(ours.conf_int, theirs.conf_int(), 1e-9)
    assert_allclose(ours.covariance, theirs.cov_params(), 1e-8)
    assert_allclose([ours.f, ours.f_p], [float(theirs.fvalue), float(theirs.f_pvalue)], 1e-7)
    assert_allclose([ours.aic, ours.bic], [theirs.aic, theirs.bic], 1e-11)


def test_diagnostics_agree_with_statsmodels(table):
    X, y = table
    ours = nl.LinearRegression().fit(X, y).diagnostics(X, y)
    theirs = sm.OLS(y.to_numpy(), sm.add_constant(X.to_numpy())).fit()
    influence = theirs.get_influence()
    assert_allclose(ours.residuals, theirs.resid, atol=1e-10)
    assert_allclose(ours.leverage, influence.hat_matrix_diag, 1e-10)
    assert_allclose(ours.studentized_residuals, influence.resid_studentized_external, 1e-9)
    assert_allclose(ours.cooks_distance, influence.cooks_distance[0], 1e-8)
    assert_allclose(ours.unequal_variance[::2], het_breuschpagan(theirs.resid, theirs.model.exog)[:2], 1e-9)
    if X.shape[1] > 1:
        reset = linear_reset(theirs, power=3, use_f=True)
        assert_allclose(ours.curvature[::2], [reset.fvalue, reset.pvalue], 1e-5)
    else:  # three doses leave room for a square, but not for a cube
        square = sm.OLS(y, sm.add_constant(X.assign(square=X**2))).fit()
        assert_allclose(ours.curvature, [square.tvalues["square"] ** 2, 1, square.pvalues["square"]])


def test_summaries_agree_with_statsmodels(table):
    X, y = table
    model = nl.LinearRegression().fit(X, y)
    theirs = sm.OLS(y, sm.add_constant(X))
    groups = np.arange(len(y)) % 7
    assert_same_summary(model.summary(), theirs.fit())
    assert_same_summary(model.robust_summary(X, y), theirs.fit(cov_type="HC3", use_t=True))
    clustered = theirs.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    assert_same_summary(model.robust_summary(X, y, [f"site {group}" for group in groups]), clustered)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("degree", [None, 2])
def test_weights_and_bases(intercept, degree):
    model = nl.LinearRegression(fit_intercept=intercept)
    design = X
    if degree:
        model = nl.BasisRegression(nl.PolynomialBasis(degree), fit_intercept=intercept)
        design = nl.PolynomialBasis(degree).fit_transform(X)
    design = sm.add_constant(design) if intercept else design
    model.fit(X, Y, WEIGHTS)
    theirs = sm.WLS(Y, design, WEIGHTS)
    assert_allclose(model.summary().coef, theirs.fit().params, 1e-10)
    assert_same_summary(model.summary(), theirs.fit())
    assert_same_summary(
        model.robust_summary(X, Y, sample_weight=WEIGHTS), theirs.fit(cov_type="HC3", use_t=True)
    )
    clustered = theirs.fit(cov_type="cluster", cov_kwds={"groups": GROUPS}, use_t=True)
    assert_same_summary(model.robust_summary(X, Y, GROUPS, sample_weight=WEIGHTS), clustered)
    whitened = sm.OLS(theirs.wendog, theirs.wexog).fit().get_influence()
    assert_allclose(model.diagnostics(X, Y, sample_weight=WEIGHTS).cooks_distance, whitened.cooks_distance[0])
    nl.save(model, "model")
    assert nl.load("model").summary().aic == model.summary().aic
    assert_allclose(nl.load("model").predict(X), theirs.fit().fittedvalues)


def test_rows_of_no_weight_count_for_nothing():
    weights = np.where(GROUPS < 5, 0, WEIGHTS)
    kept = weights > 0
    full = nl.LinearRegression().fit(X, Y, weights)
    part = nl.LinearRegression().fit(X[kept], Y[kept], weights[kept])
    ours = full.robust_summary(X, Y, GROUPS, sample_weight=weights)
    theirs = part.robust_summary(X[kept], Y[kept], GROUPS[kept], sample_weight=weights[kept])
    assert_allclose([*ours.p, ours.aic], [*theirs.p, theirs.aic])
    assert_allclose(
        full.diagnostics(X, Y, sample_weight=weights).unequal_variance,
        part.diagnostics(X[kept], Y[kept], sample_weight=weights[kept]).unequal_variance,
    )


def test_rows_in_parts_sparse_rows_and_several_targets_give_the_same():
    whole = nl.LinearRegression().fit(X, Y, WEIGHTS)
    parts = (
        nl.LinearRegression()
        .partial_fit(X[:30], Y[:30], WEIGHTS[:30])
        .partial_fit(X[30:], Y[30:], WEIGHTS[30:])
    )
    assert_allclose(parts.summary().aic, whole.summary().aic)
    both = np.column_stack([X[:, 0] ** 3, Y])
    model = nl.LinearRegression().fit(sparse.csr_array(X), both, WEIGHTS)
    found = model.diagnostics(sparse.csr_array(X), both, sample_weight=WEIGHTS, target=1)
    expected = whole.diagnostics(X, Y, sample_weight=WEIGHTS)
    assert_allclose(pd.DataFrame(found.to_table()), pd.DataFrame(expected.to_table()))


def test_many_rows_are_taken_a_few_at_a_time():
    random = np.random.default_rng(1)
    rows = random.normal(size=(30_000, 20))
    y = rows[:, 0] + random.normal(size=len(rows))
    groups = random.integers(0, 50, len(rows))
    model = nl.LinearRegression().fit(rows, y)
    theirs = sm.OLS(y, sm.add_constant(rows)).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert_allclose(model.robust_summary(rows, y, groups).stderr, theirs.bse)
    assert_allclose(
        model.diagnostics(rows, y).unequal_variance.p, het_breuschpagan(theirs.resid, theirs.model.exog)[1]
    )


@pytest.mark.parametrize(
    ("name", "tolerance"), [("Filip", 1e-12), ("Longley", 1e-11), ("Filip's powers", 1e-5)]
)
def test_leverages_against_exact_arithmetic(name, tolerance, data):
    X, y, _, _ = exact.read_nist(data, name.partition("'")[0])
    model = nl.BasisRegression(nl.PolynomialBasis(10)) if name == "Filip" else nl.LinearRegression()
    if name == "Filip's powers":
        X = X ** np.arange(1, 11)
    features = exact.fractions(X) ** np.arange(1, 11) if name == "Filip" else exact.fractions(X)
    design = exact.fractions(np.column_stack([features, [1] * len(X)]))
    gram = design.T @ design
    inverse = np.array([exact.solve(gram, unit) for unit in exact.fractions(np.eye(len(gram)))])
    leverage = (design @ inverse * design).sum(axis=1).astype(float)
    assert_allclose(model.fit(X, y).diagnostics(X, y).leverage, leverage, tolerance)


def test_a_row_that_determines_a_coefficient_alone():
    rows = np.column_stack([X, np.arange(len(X)) == 3])
    model = nl.LinearRegression().fit(rows, Y)
    found = model.diagnostics(rows, Y)
    assert_allclose(found.leverage[3], 1)
    assert np.flatnonzero(np.isnan(found.cooks_distance)).tolist() == [3]
    others = np.delete(np.arange(len(X)), 3)
    without = nl.LinearRegression().fit(X[others], Y[others]).robust_summary(X[others], Y[others])
    errors = model.robust_summary(rows, Y).stderr
    assert_allclose(errors[:-1], without.stderr)
    assert errors[-1] > model.summary().residual_std


def test_an_exact_fit_has_leverages_and_nothing_else():
    y = X @ [1.0, 2, 3]
    found = nl.LinearRegression().fit(X, y).diagnostics(X, y)
    assert_allclose(found.leverage.sum(), 4)
    assert np.isnan([*found.cooks_distance, found.curvature.p]).all()
    assert "cannot be tested" in repr(found)


def test_a_penalty_leaves_the_leverage_of_ridge():
    model = nl.BasisRegression(nl.PolynomialBasis(1), 7).fit(X, Y)
    design = sm.add_constant(X)
    hat = design @ np.linalg.solve(design.T @ design + np.diag([0, 7, 7, 7]), design.T)
    assert_allclose(model.diagnostics(X, Y).leverage, hat.diagonal())
    with pytest.raises(nl.NearlineError, match="without a penalty"):
        model.robust_summary(X, Y)


@pytest.mark.parametrize(
    "arguments",
    [
        {"X": X[:50], "y": Y[:50]},
        {"X": X, "y": Y[::-1]},
        {"X": 2 * X, "y": Y},
        {"X": X, "y": Y, "sample_weight": WEIGHTS},
    ],
)
@pytest.mark.parametrize("method", ["diagnostics", "robust_summary"])
def test_other_rows_than_those_of_the_fit_are_refused(method, arguments):
    with pytest.raises(nl.NearlineError, match="not the 80 rows that the model was fitted to"):
        getattr(nl.LinearRegression().fit(X, Y), method)(**arguments)


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        (GROUPS[1:], "must have the shape"),
        (np.zeros(80), "at least two groups"),
        ([None, *GROUPS[1:]], "missing at row 0"),
    ],
)
def test_bad_groups(groups, cause):
    with pytest.raises(nl.NearlineError, match=cause):
        nl.LinearRegression().fit(X, Y).robust_summary(X, Y, groups)


def test_a_summary_is_a_table():
    summary = nl.LinearRegression().fit(X, Y).summary()
    assert pa.table(summary.to_table()).to_pylist() == summary.to_records()
    frame = pd.DataFrame(summary.to_table())
    assert frame["term"].tolist() == ["intercept", "x0", "x1", "x2"]
    assert_allclose(frame[["lower", "upper"]], summary.conf_int)


@pytest.mark.parametrize("form", [np.asarray, list, pd.Series])
def test_a_curve_takes_a_vector_as_polyfit_does(form):
    model = nl.BasisRegression(nl.PolynomialBasis(3)).fit(form(X[:, 0]), Y)
    expected = np.polyfit(X[:, 0], Y, 3)
    assert_allclose([*model.coef_[::-1], model.intercept_], expected)
    assert_allclose(model.predict(form(X[:5, 0])), np.polyval(expected, X[:5, 0]))
    with pytest.raises(ValueError, match="2D array"):
        model.fit(X, Y).predict(X[0])


@pytest.mark.parametrize("interactions", [True, False])
def test_indicators_are_neither_squared_nor_multiplied_by_their_own(interactions):
    rows = RANDOM.normal(size=(9, 6))
    every = nl.PolynomialBasis(4, interactions=interactions).fit(rows).powers_
    fewer = nl.PolynomialBasis(4, interactions=interactions, indicators=[[1, 2, 4], [5]]).fit(rows)
    expected = every[(every[:, [1, 2, 4]].sum(axis=1) <= 1) & (every[:, 5] <= 1)]
    assert fewer.powers_.tolist() == expected.tolist()
    assert term_count(6, 4, interactions, [[1, 2, 4], [5]]) == len(expected)
    assert_allclose(fewer.transform(rows), np.prod(rows[:, None] ** expected, axis=2))


@pytest.mark.parametrize("indicators", [[0, 1], [[0], [0]], [[3]], [[-1]], 2])
def test_bad_indicators(indicators):
    with pytest.raises(nl.NearlineError, match="indicator"):
        nl.PolynomialBasis(indicators=indicators).fit(X)


def test_a_series_names_the_variable_and_a_number_is_one_row():
    frame = pd.DataFrame({"dose": X[:, 0]})
    curve = nl.BasisRegression(nl.PolynomialBasis(2)).fit(frame["dose"], Y)
    assert curve.summary().names == ["intercept", "dose", "dose^2"]
    for x in (frame, frame["dose"], X[:, 0]):
        assert_allclose(curve.predict(x), np.polyval(np.polyfit(X[:, 0], Y, 2), X[:, 0]))
    assert_allclose(curve.predict(X[0, 0]), curve.predict(frame)[:1])


@pytest.mark.parametrize("far", [99_999, 999_999, 9_999_999])
def test_a_far_row_has_the_influence_that_leaving_it_out_shows(far):
    x = np.append(np.arange(1.0, 20), far)[:, None]
    y = np.arange(20) + np.random.default_rng(0).normal(size=20)
    model = nl.LinearRegression().fit(x, y)
    others = nl.LinearRegression().fit(x[:-1], y[:-1])
    distance = np.sum((model.predict(x) - others.predict(x)) ** 2) / 2 / model.summary().residual_std ** 2
    assert_allclose(model.diagnostics(x, y).cooks_distance[-1], distance, 1e-3)
    assert_allclose(model.robust_summary(x, y).stderr[1], abs(model.coef_ - others.coef_)[0], 1e-3)

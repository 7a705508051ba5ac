"""The pictures that are curves: errors against k, fitted curves, residuals and losses."""

import numpy as np
import pandas as pd
import pytest

import nearline as nl
from nearline import plots
from tests.plots.looking import band_at, blobs, dots_of, legend_of, new_axes, texts_of


def wave(rows=60):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (rows, 1))
    return X, np.sin(X[:, 0]) + rng.normal(0, 0.3, rows)


@pytest.mark.filterwarnings("ignore:the best k")
def test_each_weights_and_p_has_a_line_of_errors_in_order_of_k():
    X, y = blobs(apart=1)
    model = nl.KNeighborsClassifierCV([9, 1, 3], weights=["uniform", "distance"], p=[1, 2]).fit(X, y)
    ax = plots.error_against_k(model, ax=new_axes())
    results = model.cv_results_
    for line, band, name in zip(ax.lines[:4], ax.collections, legend_of(ax), strict=False):
        weights, p = name.split(", p = ")
        own = [
            results["params"].index({"n_neighbors": k, "p": int(p), "weights": weights}) for k in (1, 3, 9)
        ]
        errors = 1 - results["mean_test_score"][own]
        spread = results["stderr_test_score"][own[1]]
        np.testing.assert_array_equal(line.get_data(), [[1, 3, 9], errors])
        assert band_at(band, 3) == pytest.approx((errors[1] - spread, errors[1] + spread))
    assert ax.lines[4].get_xydata().tolist() == [[model.n_neighbors_, 1 - model.best_score_]]
    assert legend_of(ax)[4:] == ["± 1 standard error", f"chosen: k = {model.n_neighbors_}"]


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_a_regressor_shows_one_minus_r2_or_the_users_score(scoring):
    model = nl.KNeighborsRegressorCV([1, 5, 40], scoring=scoring).fit(*wave())
    ax = plots.error_against_k(model, ax=new_axes())
    scores = model.cv_results_["mean_test_score"]
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), scores if scoring else 1 - scores)
    assert ax.get_ylabel() == (f"score ({scoring})" if scoring else "error (1 − R²)")


def test_a_curve_has_its_prediction_interval_and_the_users_names():
    X, y = wave()
    model = nl.BasisRegression(nl.PolynomialBasis(3)).fit(X, y)
    ax = plots.fitted_curve(
        model, pd.Series(X[:, 0], name="time"), pd.Series(y, name="tide"), level=0.8, ax=new_axes()
    )
    x, curve = ax.lines[0].get_data()
    assert x[0] == X.min()
    assert x[-1] == X.max()
    assert ax.get_xlabel() == "time"
    assert ax.get_ylabel() == "tide"
    np.testing.assert_allclose(curve, model.predict(x[:, None]))
    np.testing.assert_allclose(band_at(ax.collections[1], x[99]), model.predict_interval([[x[99]]], 0.8)[0])
    assert legend_of(ax)[-1] == "80% prediction interval"


def test_the_band_of_neighbours_is_named_as_their_spread():
    X = np.arange(9.0)[:, None]
    y = np.arange(9.0) * 10
    ax = plots.fitted_curve(nl.KNeighborsRegressor(5).fit(X, y), X, y, level=0.5, ax=new_axes())
    assert band_at(ax.collections[1], 0) == (10, 30)
    assert legend_of(ax)[-1] == "middle 50% of the\nneighbours' targets"


def test_a_curve_has_gaps_beyond_a_radius():
    X = [[0], [10]]
    y = [1, 2]
    ax = plots.fitted_curve(nl.RadiusNeighborsRegressor(1).fit(X, y), X, y, ax=new_axes())
    x, curve = ax.lines[0].get_data()
    np.testing.assert_array_equal(curve, np.select([x <= 1, x >= 9], [1, 2], np.nan))


def test_a_fit_without_an_estimate_of_its_errors_says_why_it_has_no_interval():
    X = [[0], [1]]
    y = [1, 3]
    ax = plots.fitted_curve(nl.LinearRegression().fit(X, y), X, y, ax=new_axes())
    assert legend_of(ax) == ["rows", "fitted curve"]
    assert "as many parameters as rows" in texts_of(ax)[0]


def test_a_fault_in_computing_the_interval_is_not_passed_off_as_a_reason():
    class Faulty(nl.LinearRegression):
        def predict_interval(self, X, level):
            return np.ones(2) + np.ones(3)

    X, y = wave()
    with pytest.raises(ValueError, match="broadcast"):
        plots.fitted_curve(Faulty().fit(X, y), X, y, ax=new_axes())


def test_residuals_are_truth_minus_prediction():
    ax = plots.residuals([1, 5, 6], [[3], [4], [6]], ax=new_axes())
    assert dots_of(ax)[0].tolist() == [[3, -2], [4, 1], [6, 0]]
    assert ax.get_title() == "Root mean square residual: 1.29"


@pytest.mark.parametrize("model", [nl.Perceptron(), nl.KernelPerceptron(), nl.GradientDescentRegressor()])
def test_the_loss_of_each_epoch_is_drawn(model):
    ax = plots.loss_curve(model.fit([[3, 3], [4, 3], [1, 1], [0, 2]], [1, 1, -1, -1]), ax=new_axes())
    np.testing.assert_array_equal(ax.lines[0].get_data(), [np.arange(model.n_iter_) + 1, model.loss_curve_])
    assert ax.get_title().startswith(f"Converged after {model.n_iter_} epoch")


@pytest.mark.filterwarnings("ignore:the perceptron stopped")
def test_a_long_loss_curve_keeps_its_peaks():
    model = nl.Perceptron(max_iter=20_000, tol=None).fit(*blobs(rows=20, apart=0.1))
    ax = plots.loss_curve(model, ax=new_axes())
    epochs, losses = ax.lines[0].get_data()
    assert len(epochs) < 2100
    assert epochs[0] == 1
    assert epochs[-1] == 20_000
    assert losses.min() == model.loss_curve_.min()
    assert losses.max() == model.loss_curve_.max()
    assert ax.get_title() == "Not converged after 20,000 epochs"


@pytest.mark.parametrize("kind", ["prediction", "mean"])
def test_the_band_does_not_depend_on_the_unit_of_the_weights(kind):
    X, y = wave()
    expected = nl.BasisRegression().fit(X, y).predict_interval([[X.min()]], kind=kind)[0]
    model = nl.BasisRegression().fit(X, y, sample_weight=np.full(len(y), 1e-3))
    ax = plots.fitted_curve(model, X, y, kind=kind, ax=new_axes())
    assert band_at(ax.collections[-1], X.min()) == pytest.approx(expected)

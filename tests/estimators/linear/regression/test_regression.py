"""The direct regressors and their bases, against statsmodels, scikit-learn and refitting."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import linear_model
from sklearn.model_selection import KFold
from sklearn.preprocessing import PolynomialFeatures

import nearline
from nearline import (
    BasisRegression,
    BasisRegressionCV,
    GaussianBasis,
    LinearRegression,
    NearlineWarning,
    PolynomialBasis,
)
from tests.peers import needs_the_scikit_learn_we_follow

rng = np.random.default_rng(0)
X = rng.normal(2, 1, (40, 3))
NEW = rng.normal(2, 2, (6, 3))
WEIGHTS = rng.uniform(0.5, 3, 40)
Y = X @ rng.normal(size=(3, 2)) + rng.normal(size=(40, 2))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("kind", ["line", "through zero", "polynomial"])
def test_inference_agrees_with_statsmodels(kind, weights):
    model = BasisRegression() if kind == "polynomial" else LinearRegression(fit_intercept=kind == "line")
    expand = PolynomialFeatures(
        2 if kind == "polynomial" else 1, include_bias=kind != "through zero"
    ).fit_transform
    ours = model.fit(X, Y[:, 0], weights).summary(0.9)
    theirs = sm.WLS(Y[:, 0], expand(X), 1 if weights is None else weights).fit()
    their_names = {
        "coef": "params",
        "stderr": "bse",
        "t": "tvalues",
        "p": "pvalues",
        "r2": "rsquared",
        "adjusted_r2": "rsquared_adj",
        "f": "fvalue",
        "f_p": "f_pvalue",
        "df_resid": "df_resid",
    }
    for name, other in their_names.items():
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, other), rtol=1e-9, err_msg=name)
    np.testing.assert_allclose(ours.conf_int, theirs.conf_int(0.1), rtol=1e-9)
    np.testing.assert_allclose(ours.covariance, theirs.cov_params(), rtol=1e-9)
    np.testing.assert_allclose(ours.residual_std**2, theirs.scale)
    np.testing.assert_array_equal(model.coef_stderr_, ours.stderr[-len(model.coef_) :])
    predicted = theirs.get_prediction(expand(NEW), weights=WEIGHTS[:6])
    np.testing.assert_allclose(
        model.predict_interval(NEW, sample_weight=WEIGHTS[:6]), predicted.conf_int(obs=True)
    )
    np.testing.assert_allclose(model.predict_interval(NEW, 0.8, "mean"), predicted.conf_int(alpha=0.2))


def test_errors_under_a_penalty_are_those_of_the_posterior():
    model = BasisRegression(PolynomialBasis(1), 5).fit(X, Y[:, 0])
    centred = X - X.mean(axis=0)
    inverse = np.linalg.inv(centred.T @ centred + 5 * np.eye(3))
    variance = ((Y[:, 0] - model.predict(X)) ** 2).sum() / (39 - np.trace(inverse @ centred.T @ centred))
    np.testing.assert_allclose(model.coef_stderr_, np.sqrt(variance * inverse.diagonal()))
    assert np.isnan(model.summary().p).all()


def test_names_stay_text_in_a_summary():
    summary = (
        LinearRegression()
        .fit(pd.DataFrame(X, columns=["<script>", "\x1b[2J", "含糖率"]), Y)
        .summary(target=1)
    )
    assert "\x1b" not in str(summary)
    assert "含糖率" in str(summary)
    assert "<script>" not in summary._repr_html_()


@pytest.mark.parametrize("y", [Y[:, 0], Y[:, :1], Y])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LinearRegression", {}),
        ("LinearRegression", {"fit_intercept": False}),
        ("LinearRegression", {"positive": True}),
        ("Ridge", {"alpha": 3}),
        ("RidgeCV", {"store_cv_results": True}),
        ("RidgeCV", {"fit_intercept": False, "alpha_per_target": True}),
        ("RidgeCV", {"scoring": "neg_mean_absolute_error", "store_cv_results": True}),
        ("RidgeCV", {"cv": KFold(4)}),
    ],
)
@needs_the_scikit_learn_we_follow
def test_attributes_are_those_of_scikit_learn_on_easy_data(name, settings, y):
    ours = getattr(nearline, name)(**settings).fit(X, y, WEIGHTS)
    theirs = getattr(linear_model, name)(**settings).fit(X, y, WEIGHTS)
    attributes = {"coef_", "intercept_", "rank_", "singular_", "alpha_", "best_score_", "cv_results_"}
    for attribute in attributes & set(vars(theirs)):
        assert np.shape(getattr(ours, attribute)) == np.shape(getattr(theirs, attribute))
        np.testing.assert_allclose(
            getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-9, err_msg=attribute
        )
    np.testing.assert_allclose(ours.predict(NEW), theirs.predict(NEW), strict=True)


@needs_the_scikit_learn_we_follow
def test_each_target_may_have_its_own_penalty():
    ours = nearline.Ridge([9, 0.1]).fit(X, Y)
    theirs = linear_model.Ridge([9, 0.1]).fit(X, Y)
    np.testing.assert_allclose(ours.predict(NEW), theirs.predict(NEW))


def test_coefficients_set_by_hand_are_used():
    model = LinearRegression().fit(X, Y[:, 0])
    model.coef_[:] = [1, 0, 0]
    model.intercept_ = 5
    np.testing.assert_allclose(model.predict(NEW), NEW[:, 0] + 5)


def left_out_errors(model, X, y):
    return np.array(
        [
            (y[i] - model.fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[[i]])[0]) ** 2
            for i in range(len(y))
        ]
    )


@pytest.mark.parametrize("X", [X[:15] * [1e-9, 1, 1e9], rng.normal(size=(15, 40)), np.tile(X[:15], 2)])
def test_closed_form_leave_one_out_equals_refitting(X):
    alphas = [1e-18, 1e-3, 10]
    y = Y[:15, 0]
    expected = np.transpose([left_out_errors(nearline.Ridge(alpha), X, y) for alpha in alphas])
    np.testing.assert_allclose(
        nearline.RidgeCV(alphas, store_cv_results=True).fit(X, y).cv_results_, expected, rtol=1e-7
    )


@pytest.mark.filterwarnings("ignore:the best setting")
@pytest.mark.parametrize("offset", [0, 2000])
def test_the_choice_of_degree_and_penalty_equals_refitting(offset):
    x = X[:20, :1] + offset
    y = np.sin(2 * X[:20, 0])
    results = BasisRegressionCV(degrees=[1, 4], alphas=[0, 0.01]).fit(x, y).cv_results_
    models = [
        BasisRegression(PolynomialBasis(k), a)
        for k, a in zip(results["param_degree"], results["param_alpha"], strict=True)
    ]
    np.testing.assert_allclose(
        -results["mean_test_score"], [left_out_errors(m, x, y).mean() for m in models], rtol=1e-6
    )


def test_a_curve_is_found_and_the_edge_of_the_grid_reported():
    x = np.linspace(0, 9, 200)[:, None]
    y = np.sin(x[:, 0]) + np.random.default_rng(0).normal(0, 0.05, 200)
    with pytest.warns(NearlineWarning, match="degree=4 is the largest tried"):
        BasisRegressionCV(degrees=range(1, 5), alphas=[0]).fit(x, y)
    model = BasisRegressionCV(GaussianBasis(), n_centers=[12], widths=[0.05, 1.5, 50], alphas=[1e-4]).fit(
        x, y
    )
    assert model.n_centers_ == 12
    assert model.width_ == 1.5
    assert np.abs(model.predict(x) - np.sin(x[:, 0])).max() < 0.06


def test_polynomial_features_and_names_follow_scikit_learn():
    frame = pd.DataFrame(X, columns=list("abc"))
    ours = PolynomialBasis(4).set_output(transform="pandas")
    theirs = PolynomialFeatures(4, include_bias=False).set_output(transform="pandas")
    pd.testing.assert_frame_equal(ours.fit_transform(frame), theirs.fit_transform(frame), rtol=1e-14)
    np.testing.assert_array_equal(ours.powers_, theirs.powers_)
    np.testing.assert_array_equal(PolynomialBasis(interactions=False).fit_transform(X), np.hstack([X, X * X]))


def test_gaussian_features_follow_the_definition():
    expected = np.exp(-((X[:, None] - NEW) ** 2).sum(axis=2) / (2 * 0.7**2))
    np.testing.assert_allclose(GaussianBasis(centers=NEW, width=0.7).fit_transform(X), expected, rtol=1e-13)
    assert GaussianBasis(30, centers="grid").fit(X).centers_.shape == (27, 3)
    assert GaussianBasis(2).fit([[0], [1], [10], [11]]).centers_.round(9).tolist() == [[0.5], [10.5]]


def test_a_basis_that_is_too_large_is_refused():
    with pytest.raises(ValueError, match="the limit is 10,000"):
        BasisRegression(PolynomialBasis(9)).fit(np.ones((5, 90)), range(5))


def test_an_interval_for_a_weight_unlike_those_of_the_fit_gets_a_warning():
    model = LinearRegression().fit(X, Y[:, 0], WEIGHTS / WEIGHTS.sum())
    with pytest.warns(NearlineWarning, match="weigh 0.025 on average"):
        model.predict_interval(NEW)


def test_an_undetermined_coefficient_has_no_covariance():
    with pytest.warns(NearlineWarning, match="rank deficient"):
        table = LinearRegression().fit(X[:, [0, 1, 1]], Y[:, 0]).summary()
    assert np.isnan(table.covariance).all(axis=1).tolist() == [False, False, True, True]
    np.testing.assert_allclose(
        table.covariance[:2, :2], LinearRegression().fit(X[:, :2], Y[:, 0]).summary().covariance[:2, :2]
    )


@pytest.mark.parametrize("model", [BasisRegression(), BasisRegressionCV(degrees=[2], alphas=[0])])
def test_a_fitted_basis_knows_the_names_of_the_columns(model):
    nearline.save(model.fit(pd.DataFrame({"dose": X[:, 0]}), Y[:, 0]), "model")
    for each in (model, nearline.load("model")):
        assert each.basis_.get_feature_names_out().tolist() == ["dose", "dose^2"]
        np.testing.assert_array_equal(each.summary().covariance, model.summary().covariance)


def test_the_chosen_basis_is_named_as_a_grid_search_would():
    model = BasisRegressionCV(degrees=[1, 2, 3], alphas=[0, 9]).fit(X[:, :1], X[:, 0] ** 2)
    assert model.best_params_ == {"degree": 2, "alpha": 0}
    assert model.best_index_ == 2


def test_dates_are_refused_with_a_remedy():
    with pytest.raises(ValueError, match="subtract a start"):
        LinearRegression().fit(pd.DataFrame({"day": pd.date_range("2020", periods=40)}), Y)

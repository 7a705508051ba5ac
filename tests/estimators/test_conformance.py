"""Every estimator passes scikit-learn's checks, and comes back whole from a file."""

import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn import clone, discriminant_analysis, linear_model, neighbors
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearline as nl
from tests.peers import needs_the_scikit_learn_we_follow

ESTIMATORS = [
    nl.NearestNeighbors(),
    nl.KNeighborsClassifier(),
    nl.KNeighborsRegressor(weights="distance"),
    nl.RadiusNeighborsClassifier(),
    nl.RadiusNeighborsRegressor(),
    nl.KNeighborsTransformer(),
    nl.RadiusNeighborsTransformer(),
    nl.KNeighborsClassifierCV(),
    nl.KNeighborsRegressorCV([1, 3], weights=["uniform", "gaussian"]),
    nl.LearnedMetric(),
    nl.AdditiveRegressor(),
    nl.AdditiveClassifier(),
    nl.AdditiveClassifier(straight=True),
    nl.LinearRegression(),
    nl.LinearRegression(positive=True),
    nl.Ridge(),
    nl.RidgeCV(),
    nl.PolynomialBasis(),
    nl.GaussianBasis(),
    nl.BasisRegression(),
    nl.BasisRegression(nl.PolynomialBasis(interactions=False), 0.01),
    nl.BasisRegressionCV(degrees=[1, 2]),
    nl.GradientDescentRegressor(),
    nl.Perceptron(),
    nl.Perceptron(average=True, trace=True, max_iter=20),
    nl.KernelPerceptron(),
    nl.LinearDiscriminantAnalysis(),
    nl.LinearDiscriminantAnalysis("lsqr", 0.2),
]
ONLY_SAVED = [
    nl.KNeighborsClassifierCV(cv=KFold(3), p=[1, 2], class_weight={0: 2}, include_ties=True),
    nl.KNeighborsClassifier(metric="mahalanobis", metric_params={"VI": np.eye(3)}, class_weight="balanced"),
    nl.KNeighborsRegressor(metric="canberra", weights="softmax"),
    nl.LinearDiscriminantAnalysis(basis=nl.PolynomialBasis(), priors=[0.2, 0.3, 0.5], n_components=1),
    nl.Perceptron(basis=nl.PolynomialBasis(), pocket=True, class_weight={0: 2.0}),
    nl.BasisRegressionCV(nl.GaussianBasis(random_state=np.random.RandomState(1)), cv=KFold(3)),
    nl.GradientDescentRegressor(nl.PolynomialBasis(), batch_size=4, max_iter=5),
]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the checks feed in odd data on purpose


def expected_failures(estimator):
    if isinstance(estimator, nl.BasisRegression | nl.BasisRegressionCV):
        return {"check_fit1d": "a curve takes a vector of x, as numpy.polyfit does"}
    if isinstance(estimator, nl.Perceptron):
        reason = "it learns row by row, so one step of weight 2 is not two steps"
        return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}
    if isinstance(estimator, nl.KNeighborsClassifier | nl.KNeighborsRegressor | nl.RadiusNeighborsClassifier):
        reason = (
            "a row of weight 2 takes one of the k places, not two; and the check has rows beyond any radius"
        )
        return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}
    return {}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@needs_the_scikit_learn_we_follow
def test_arguments_begin_as_in_scikit_learn(estimator):
    for module in (neighbors, linear_model, discriminant_analysis):
        if namesake := getattr(module, type(estimator).__name__, None):
            ours, theirs = (inspect.signature(c).parameters.values() for c in (type(estimator), namesake))
            assert [(p.name, p.kind) for p in ours][: len(theirs)] == [(p.name, p.kind) for p in theirs]
            changed = [a.name for a, b in zip(ours, theirs, strict=False) if a.default != b.default]
            assert changed == (["max_iter", "tol"] if isinstance(estimator, nl.Perceptron) else [])


def public_state(model):
    names = [name for name in dir(model) if name.endswith("_") and name[0] != "_" and hasattr(model, name)]
    values = {name: getattr(model, name) for name in names}
    return {name: public_state(value) if hasattr(value, "fit") else value for name, value in values.items()}


@pytest.mark.parametrize("estimator", ESTIMATORS + ONLY_SAVED, ids=lambda model: type(model).__name__)
def test_a_saved_model_comes_back_whole(estimator):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    y = np.digitize(X["a"] + X["b"] ** 2, [0.5, 1.5])
    model = clone(estimator).fit(X, y)
    nl.save(model, "model")
    twin = nl.load("model")
    for more in range(2 if hasattr(model, "partial_fit") else 1):
        if more:
            model.partial_fit(X[:20], y[:20])
            twin.partial_fit(X[:20], y[:20])
        np.testing.assert_equal(public_state(twin), public_state(model))
        for method in ("predict", "predict_proba", "decision_function", "transform", "kneighbors"):
            if hasattr(model, method):
                results = (getattr(each, method)(X) for each in (twin, model))
                np.testing.assert_equal(*(r.toarray() if hasattr(r, "toarray") else r for r in results))
        if hasattr(model, "coef_stderr_"):
            np.testing.assert_equal(twin.predict_interval(X), model.predict_interval(X))

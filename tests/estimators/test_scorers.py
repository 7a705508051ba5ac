"""The classes that cross-validate treat scorers, weights and groups as scikit-learn does."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import get_scorer, make_scorer, max_error, mean_absolute_error
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline

import nearline as nl
from tests.peers import needs_the_scikit_learn_we_follow

rng = np.random.default_rng(0)
X = rng.normal(size=(48, 4))
Y = X @ [1, -2, 0, 0.5] + 3 * rng.normal(size=48)
WEIGHTS = rng.uniform(0.1, 5, 48)
GROUPS = rng.integers(0, 6, 48)
FRAME = pd.DataFrame(X, columns=list("abcd"), index=rng.permutation(48))
ALPHAS = [0.1, 3, 30, 300]
FORMS = {
    "array": (X, Y),
    "lists": (X.tolist(), Y.tolist()),
    "pandas": (FRAME, pd.Series(Y, FRAME.index)),
    "polars": (pl.DataFrame(X, list("abcd")), pl.Series(Y)),
    "arrow": (pa.table(dict(zip("abcd", X.T, strict=True))), Y),
    "one column": (X, Y[:, None]),
    "two targets": (X, np.column_stack([Y, X[:, 0]])),
}


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def assert_same_choice(ours, theirs):
    assert ours.alpha_ == theirs.alpha_
    assert ours.best_score_ == pytest.approx(theirs.best_score_, rel=1e-9)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-8)


def compare(settings, X=X, y=Y, **metadata):
    ours = nl.RidgeCV(ALPHAS, **settings).fit(X, y, **metadata)
    assert_same_choice(ours, linear_model.RidgeCV(ALPHAS, **settings).fit(X, y, **metadata))


def penalised_fit(model, X, y):
    size = np.abs(model.coef_).sum() + np.abs(model.intercept_).sum()
    return model.score(X, y) - size / np.shape(X)[1] / model.n_features_in_ - model.alpha / 1e4


def unweighted_error(model, X, y):
    return -mean_absolute_error(y, model.predict(X))


def error_with_keywords(model, X, y, **keywords):
    return -mean_absolute_error(y, model.predict(X), **keywords)


def weighted_error(model, X, y, sample_weight=None):
    return -mean_absolute_error(y, model.predict(X), sample_weight=sample_weight)


@needs_the_scikit_learn_we_follow
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_a_ridge_scorer_can_read_the_model_and_the_rows(form, fit_intercept):
    compare({"cv": 3, "scoring": penalised_fit, "fit_intercept": fit_intercept}, *FORMS[form])


def test_a_ridge_scorer_is_given_the_held_out_frame_and_the_model_of_the_rest():
    seen = []

    def scoring(model, X, y):
        seen.append((model, X, y))
        return 0.0

    frame, y = FORMS["pandas"]
    nl.RidgeCV([2], cv=3, scoring=scoring).fit(frame, y)
    for (model, held_out, targets), (train, test) in zip(seen, KFold(3).split(X), strict=True):
        pd.testing.assert_frame_equal(held_out, frame.iloc[test])
        pd.testing.assert_series_equal(targets, y.iloc[test])
        np.testing.assert_allclose(model.coef_, nl.Ridge(2).fit(X[train], Y[train]).coef_)
        model.partial_fit(held_out, targets)
        np.testing.assert_allclose(model.coef_, nl.Ridge(2).fit(X, Y).coef_)


def test_a_ridge_scorer_takes_sparse_rows_and_splits_that_are_masks():
    masks = [(GROUPS != group, GROUPS == group) for group in range(3)]  # noqa: SIM300
    numbers = [tuple(map(np.flatnonzero, split)) for split in masks]
    ours = nl.RidgeCV(ALPHAS, cv=masks, scoring=penalised_fit).fit(sparse.coo_array(X), Y)
    assert_same_choice(ours, linear_model.RidgeCV(ALPHAS, cv=numbers, scoring=penalised_fit).fit(X, Y))


@needs_the_scikit_learn_we_follow
@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("scoring", [None, "r2", get_scorer("neg_mean_absolute_error"), weighted_error])
def test_ridge_scores_are_weighted(cv, scoring):
    compare({"cv": cv, "scoring": scoring}, sample_weight=WEIGHTS)


@needs_the_scikit_learn_we_follow
@pytest.mark.parametrize(
    "scoring", ["neg_max_error", make_scorer(max_error), unweighted_error, error_with_keywords]
)
def test_a_ridge_scorer_without_weights_brings_one_warning(scoring):
    with pytest.warns(nl.NearlineWarning, match="takes no sample_weight") as caught:
        ours = nl.RidgeCV(ALPHAS, cv=3, scoring=scoring).fit(X, Y, WEIGHTS)
    assert len(caught) == 1
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        theirs = linear_model.RidgeCV(ALPHAS, cv=3, scoring=scoring).fit(X, Y, WEIGHTS)
    assert_same_choice(ours, theirs)


def test_leave_one_out_scores_weighted_fits_with_a_scorer_without_weights():
    with pytest.warns(nl.NearlineWarning, match="takes no sample_weight"):
        model = nl.RidgeCV([3], scoring="neg_max_error").fit(X, Y, WEIGHTS)
    errors = [
        nl.Ridge(3).fit(X[train], Y[train], WEIGHTS[train]).predict(X[test]) - Y[test]
        for train, test in KFold(48).split(X)
    ]
    assert model.best_score_ == pytest.approx(-np.abs(errors).max())


def test_another_fault_of_a_scorer_is_not_taken_for_a_lack_of_weights():
    def scoring(model, X, y, sample_weight=None):
        return len(sample_weight.sum())

    with pytest.raises(TypeError, match="has no len"):
        nl.RidgeCV(cv=3, scoring=scoring).fit(X, Y, WEIGHTS)


@needs_the_scikit_learn_we_follow
@pytest.mark.parametrize("cv", [None, 3])
def test_a_ridge_scorer_gets_the_metadata_that_it_requests(routing, cv):
    for request, more in [(True, {}), (False, {}), ("importance", {"importance": WEIGHTS[::-1].tolist()})]:
        scoring = get_scorer("neg_mean_absolute_error").set_score_request(sample_weight=request)
        compare({"cv": cv, "scoring": scoring}, sample_weight=WEIGHTS, **more)
    for scoring in (None, weighted_error):
        compare({"cv": cv, "scoring": scoring}, sample_weight=WEIGHTS)
    with pytest.raises(UnsetMetadataPassedError):
        nl.RidgeCV(cv=cv, scoring="r2").fit(X, Y, WEIGHTS)


def test_groups_are_routed_to_the_splitter(routing):
    compare({"cv": GroupKFold(3)}, groups=GROUPS)
    models = [kind(ALPHAS, cv=GroupKFold(3)) for kind in (nl.RidgeCV, linear_model.RidgeCV)]
    assert_same_choice(*(make_pipeline(model).fit(X, Y, groups=GROUPS)[-1] for model in models))
    nested = [
        cross_validate(model, X, Y, cv=GroupKFold(2), params={"groups": GROUPS})["test_score"]
        for model in models
    ]
    np.testing.assert_allclose(*nested)


def test_without_routing_groups_work_and_other_metadata_is_refused():
    splits = list(GroupKFold(3).split(X, Y, GROUPS))
    ours = nl.RidgeCV(ALPHAS, cv=GroupKFold(3)).fit(X, Y, groups=GROUPS)
    assert_same_choice(ours, linear_model.RidgeCV(ALPHAS, cv=splits).fit(X, Y))
    with pytest.raises(ValueError, match=r"importance.*enable_metadata_routing"):
        nl.RidgeCV().fit(X, Y, importance=WEIGHTS)


NEIGHBORS = [
    (nl.KNeighborsRegressorCV, nl.KNeighborsRegressor, Y),
    (nl.KNeighborsClassifierCV, nl.KNeighborsClassifier, np.digitize(Y, [-2, 2])),
]


def refitted_score(plain, y, folds, measure):
    """The mean of `measure(true, predicted, weights)` over the folds, with weighted votes."""
    scores = []
    for train, test in folds:
        predicted = plain(5).fit(X[train], y[train], WEIGHTS[train]).predict(X[test])
        scores.append(measure(y[test], predicted, WEIGHTS[test]))
    return np.mean(scores)


@pytest.mark.parametrize(("chooser", "plain", "y"), NEIGHBORS)
@pytest.mark.parametrize(
    ("scoring", "metric"), [("neg_max_error", max_error), (unweighted_error, mean_absolute_error)]
)
def test_a_neighbour_scorer_without_weights_brings_one_warning(chooser, plain, y, scoring, metric):
    with pytest.warns(nl.NearlineWarning, match="takes no sample_weight") as caught:
        model = chooser([5], cv=KFold(3), scoring=scoring).fit(X, y, WEIGHTS)
    assert len(caught) == 1
    expected = refitted_score(plain, y, KFold(3).split(X), lambda true, guess, _: -metric(true, guess))
    assert model.best_score_ == pytest.approx(expected)


@pytest.mark.parametrize(("chooser", "plain", "y"), NEIGHBORS)
@pytest.mark.parametrize("is_wanted", [True, False])
def test_a_neighbour_scorer_can_decline_weights(routing, chooser, plain, y, is_wanted):
    def measure(true, guess, weights):
        return -mean_absolute_error(true, guess, sample_weight=weights if is_wanted else None)

    scoring = get_scorer("neg_mean_absolute_error").set_score_request(sample_weight=is_wanted)
    model = chooser([5], cv=KFold(3), scoring=scoring).fit(X, y, WEIGHTS)
    assert model.best_score_ == pytest.approx(refitted_score(plain, y, KFold(3).split(X), measure))


@pytest.mark.parametrize(("chooser", "plain", "y"), NEIGHBORS)
@pytest.mark.parametrize("form", ["pandas", "polars"])
def test_a_neighbour_scorer_is_given_the_held_out_frame(chooser, plain, y, form):
    def scoring(model, X, y):
        return -np.mean(np.abs((model.predict(X) - y) * np.asarray(X["c"]))) / model.n_features_in_

    frame = FORMS[form][0]
    search = GridSearchCV(plain(), {"n_neighbors": [5]}, cv=3, scoring=scoring).fit(frame, y)
    assert chooser([5], cv=3, scoring=scoring).fit(frame, y).best_score_ == pytest.approx(search.best_score_)
    assert chooser([5], scoring=scoring).fit(frame, y).cv_results_["stderr_test_score"] > 0


def test_a_neighbour_scorer_that_needs_a_fitted_model_is_told_the_remedy():
    with pytest.raises(AttributeError, match=r"kneighbors.*GridSearchCV"):
        nl.KNeighborsRegressorCV([5], scoring=lambda model, X, y: model.kneighbors(X)[0].mean()).fit(X, Y)

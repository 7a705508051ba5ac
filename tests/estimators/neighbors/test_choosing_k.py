import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneGroupOut,
    ShuffleSplit,
    cross_val_predict,
)

import nearline as nl
from nearline.estimators.neighbors.validation import folds

rng = np.random.default_rng(0)
X = rng.integers(0, 6, (70, 3)).astype(float)
VALUES = X[:, 0] + rng.normal(size=70)
GROUPS = rng.geometric(0.1, 70)
LABELS = np.array(["low", "mid", "high"])[np.digitize(VALUES, [1.5, 3.5])]
GRID = {"n_neighbors": [1, 2, 6], "p": [1, 2], "weights": ["uniform", "distance", "gaussian"]}
KINDS = [
    (nl.KNeighborsClassifierCV, nl.KNeighborsClassifier, LABELS),
    (nl.KNeighborsRegressorCV, nl.KNeighborsRegressor, VALUES),
]

quiet = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")


@quiet
@pytest.mark.parametrize(("chooser", "plain", "y"), KINDS)
@pytest.mark.parametrize(
    ("cv", "ties"), [(3, False), (ShuffleSplit(2, random_state=0), True), (GroupKFold(3), False)]
)
def test_scores_are_those_of_a_refit_for_each_candidate(chooser, plain, y, cv, ties):
    groups = GROUPS if isinstance(cv, GroupKFold) else None
    ours = chooser(**GRID, cv=cv, include_ties=ties).fit(X, y, groups=groups)
    loop = GridSearchCV(plain(include_ties=ties), GRID, cv=cv).fit(X, y, groups=groups)
    for key in ("params", "split0_test_score", "split1_test_score", "mean_test_score", "rank_test_score"):
        np.testing.assert_array_equal(ours.cv_results_[key], loop.cv_results_[key])
    assert ours.best_params_ == loop.best_params_
    assert ours.best_score_ == loop.best_score_
    np.testing.assert_array_equal(ours.predict(X + 0.3), loop.predict(X + 0.3))


@quiet
@pytest.mark.parametrize(("chooser", "plain", "y"), KINDS)
@pytest.mark.parametrize("groups", [None, GROUPS])
def test_leaving_out_each_row_or_group_is_exact(chooser, plain, y, groups, monkeypatch):
    monkeypatch.setattr(folds, "_LARGEST_SKIPPED", 4)
    ours = chooser([1, 2, 6], weights="distance").fit(X, y, groups=groups)
    units = np.arange(70) if groups is None else groups
    measure = r2_score if y is VALUES else accuracy_score
    for k, score in zip([1, 2, 6], ours.cv_results_["mean_test_score"], strict=True):
        guesses = cross_val_predict(plain(k, weights="distance"), X, y, groups=units, cv=LeaveOneGroupOut())
        assert score == measure(y, guesses)


def test_a_balanced_vote_does_not_count_the_row_left_out():
    model = nl.KNeighborsClassifier(6, class_weight="balanced")
    loop = cross_val_predict(
        model, X, LABELS, groups=np.arange(70), cv=LeaveOneGroupOut(), method="predict_proba"
    )
    np.testing.assert_array_equal(model.fit(X, LABELS).predict_proba(None), loop)


@quiet
@pytest.mark.parametrize("scoring", ["neg_log_loss", "f1_macro"])
def test_any_scorer_and_precomputed_distances_work(scoring):
    ours = nl.KNeighborsClassifierCV([3, 9], cv=3, scoring=scoring, metric="precomputed").fit(
        cdist(X, X), LABELS
    )
    loop = GridSearchCV(nl.KNeighborsClassifier(), {"n_neighbors": [3, 9]}, cv=3, scoring=scoring).fit(
        X, LABELS
    )
    np.testing.assert_array_equal(ours.cv_results_["mean_test_score"], loop.cv_results_["mean_test_score"])
    assert (
        nl.KNeighborsClassifierCV([3, 9], scoring=scoring).fit(X, LABELS).cv_results_["stderr_test_score"] > 0
    ).all()


def test_sonar_leave_one_out(data):
    table = np.loadtxt(data / "sonar.all-data", str, delimiter=",")
    results = nl.KNeighborsClassifierCV().fit(table[:, :-1].astype(float), table[:, -1]).cv_results_
    assert results["mean_test_score"][0] == 172 / 208
    assert results["stderr_test_score"][0] == pytest.approx(np.sqrt(172 * 36 / 207) / 208)


def test_repeated_rows_and_a_best_k_at_the_edge_are_reported():
    points = rng.random((200, 2))
    noise = rng.normal(size=200)
    with pytest.warns(nl.NearlineWarning, match="largest tried"):
        nl.KNeighborsRegressorCV([1, 2, 3]).fit(points, noise)
    twice = np.arange(400) // 2
    with pytest.warns(nl.NearlineWarning, match="100% of the held-out rows have a copy"):
        assert nl.KNeighborsRegressorCV([1, 3]).fit(points[twice], noise[twice]).best_score_ == 1
    assert nl.KNeighborsRegressorCV([1]).fit(points[twice], noise[twice], groups=twice).best_score_ < 0


@quiet
def test_class_weights_count_in_the_default_score():
    model = nl.KNeighborsClassifierCV([6], class_weight="balanced").fit(X, LABELS)
    assert model.best_score_ == pytest.approx(balanced_accuracy_score(LABELS, model.predict(None)))


@quiet
def test_a_scoring_function_gets_true_answers_or_an_error():
    own = nl.KNeighborsClassifierCV([3], cv=3, scoring=lambda model, X, y: model.score(X, y)).fit(X, LABELS)
    assert own.best_score_ == nl.KNeighborsClassifierCV([3], cv=3).fit(X, LABELS).best_score_
    with pytest.raises(ValueError, match="the X that it is given"):
        own.set_params(scoring=lambda model, X, y: np.mean(model.predict(X[::-1]) == y)).fit(X, LABELS)

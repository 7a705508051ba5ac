"""Accuracy, R² and the jackknife agree with scikit-learn and with their definitions."""

from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import accuracy_score, r2_score

import nearline as nl
from nearline.estimators.measures import R2Sums, error_of_mean, jackknife_error

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 3))
Y = X[:, :2] + rng.normal(size=(90, 2))
WEIGHTS = rng.choice([0, 0.3, 1, 7], 90)
TARGETS = {
    "one": Y[:, 0],
    "a column": Y[:, :1],
    "two": Y,
    "integers": Y.round().astype(int),
    "constant": np.full(90, 2.0),
    "one of two constant": np.column_stack([Y[:, 0], np.full(90, 2.0)]),
}


@pytest.mark.parametrize("weights", [None, WEIGHTS, WEIGHTS > 0.5], ids=["equal", "weighted", "mask"])
@pytest.mark.parametrize("shift", [0, 1])
@pytest.mark.parametrize("name", TARGETS)
def test_r2_is_that_of_scikit_learn(name, shift, weights):
    model = nl.KNeighborsRegressor(4).fit(X, TARGETS[name])
    y = TARGETS[name] + shift
    expected = r2_score(y, model.predict(X), sample_weight=weights)
    assert model.score(X, y, weights) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["equal", "weighted"])
@pytest.mark.parametrize(
    "y", [Y[:, 0] > 0, Y[:, 0].round(), Y[:, 0].round().astype(int), np.where(Y[:, 0] > 0, "a", "bb"), Y > 0]
)
def test_accuracy_is_that_of_scikit_learn(y, weights):
    model = nl.KNeighborsClassifier(4).fit(X, y)
    assert model.score(X, y, weights) == accuracy_score(y, model.predict(X), sample_weight=weights)


def test_a_score_of_bad_targets_has_the_errors_of_scikit_learn():
    regressor = nl.KNeighborsRegressor().fit(X, Y)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        regressor.score(X, Y[1:])
    with pytest.raises(ValueError, match="NaN"):
        regressor.score(X, np.where(Y > 2, np.nan, Y))
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(regressor.score(X[:1], Y[:1]))
    with pytest.raises(ValueError, match="continuous"):
        nl.KNeighborsClassifier().fit(X, Y[:, 0] > 0).score(X, Y[:, 0])


@pytest.mark.parametrize("offset", [0, 1e12])
def test_merged_sums_give_the_exact_r2(offset):
    y = np.sort(Y[:, :1], axis=0) + offset
    predictions = y + X[:, :1]
    parts = np.split(np.arange(90), [1, 2, 40])
    weights = np.where(np.arange(90) == 1, 0, WEIGHTS)  # one part weighs nothing
    sums = [R2Sums.of(y[part], predictions[part], weights[part], origin=y[part[0]]) for part in parts]
    exact, guesses, shares = (
        np.array([Fraction(v) for v in each.ravel()]) for each in (y, predictions, weights)
    )
    spread = shares @ (exact - shares @ exact / shares.sum()) ** 2
    expected = float(1 - shares @ (exact - guesses) ** 2 / spread)
    assert reduce(R2Sums.merge, sums).value() == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("size", [1, 9])
def test_the_error_of_a_mean_is_the_jackknifes_for_equal_groups(size):
    values = Y[:, 0]
    groups = np.arange(90) // size
    replicates = np.array([values[groups != group].mean() for group in np.unique(groups)])
    means = values.reshape(-1, size).mean(axis=1)
    expected = means.std(ddof=1) / np.sqrt(len(means))
    assert jackknife_error(replicates) == pytest.approx(expected, rel=1e-12)
    assert error_of_mean(values, None, groups) == pytest.approx(expected, rel=1e-12)
    assert error_of_mean(values, np.full(90, 3.0), groups) == pytest.approx(expected, rel=1e-12)

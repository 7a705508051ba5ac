"""Every witness is checked here in exact arithmetic, by code that shares nothing with the library's."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse
from sklearn import datasets

import nearline as nl
from nearline.linear.separability import separability

fractions = np.frompyfunc(Fraction, 1, 1)


def solve_exactly(matrix, wanted):
    """The one solution of a system of full column rank, by Gauss and Jordan."""
    table = np.column_stack([matrix, wanted])
    for j in range(matrix.shape[1]):
        pivot = j + np.flatnonzero(table[j:, j])[0]
        table[[j, pivot]] = table[[pivot, j]]
        table[j] /= table[j, j]
        others = np.arange(len(table)) != j
        table[others] -= np.outer(table[others, j], table[j])
    assert not table[matrix.shape[1] :].any()
    return table[: matrix.shape[1], -1]


def checked(X, y, verdict=None, **options):
    """The verdict on these rows, or the one that is given, once its witness has passed."""
    if verdict is None:
        verdict = nl.check_separability(X, y, **options)
    X = np.asarray(X, float)
    positive = np.asarray(y) == verdict.positive_class
    signs = np.where(positive, 1, -1)
    assert verdict.separable is not None, verdict.reason
    if verdict.separable:
        w = fractions(verdict.coef)
        b = Fraction(verdict.intercept)
        least = min((fractions(X) @ w + b) * signs)
        assert least > 0
        assert float(Fraction(verdict.margin) ** 2 * (w @ w) / least**2) == pytest.approx(1, rel=1e-9)
        bound = (1 + (fractions(X) ** 2).sum(axis=1).max()) * (w @ w + b**2) / least**2
        assert verdict.mistake_bound >= bound
        assert bound > 1e300 or verdict.mistake_bound == pytest.approx(float(bound), rel=1e-9)
    else:
        rows = np.flatnonzero(verdict.weights)
        assert len(rows) <= X.shape[1] + 2
        system = fractions(np.vstack([X[rows].T * signs[rows], positive[rows], ~positive[rows]]))
        weights = solve_exactly(system, fractions(np.r_[np.zeros(X.shape[1]), 1, 1]))
        assert min(weights) > 0
        np.testing.assert_allclose(verdict.weights[rows], weights.astype(float), atol=1e-9)
    return verdict


def test_xor_meets_in_the_middle():
    verdict = checked([[0, 0], [0, 1], [1, 0], [1, 1]], ["no", "yes", "yes", "no"])
    assert not verdict
    assert verdict.weights.tolist() == [0.5] * 4


def test_a_badly_scaled_line_is_separable_within_its_mistake_bound():
    X = np.arange(101.0, 109)[:, None]
    verdict = checked(X, X[:, 0] > 104.5)
    assert verdict
    assert verdict.margin == pytest.approx(0.5)
    assert verdict.mistake_bound > 196_492


def test_sonar_and_breast_cancer_are_separable_and_banknote_is_not(data):
    sonar = pd.read_csv(data / "sonar.all-data", header=None)
    banknote = pd.read_csv(data / "banknote_authentication.csv", header=None)
    assert checked(sonar.iloc[:, :-1], sonar.iloc[:, -1]).separable is True
    assert checked(*datasets.load_breast_cancer(return_X_y=True)).separable is True
    assert checked(banknote.iloc[:, :-1], banknote.iloc[:, -1]).separable is False


def test_each_class_stands_against_the_rest():
    X, y = datasets.load_iris(return_X_y=True)
    labels = np.array(["s", "ve", "vi"])[y]
    verdicts = nl.check_separability(sparse.csr_array(X), labels)
    separable = {label: checked(X, labels, verdict).separable for label, verdict in verdicts.items()}
    assert separable == {"s": True, "ve": False, "vi": False}


@pytest.mark.parametrize("seed", range(60))
def test_every_verdict_on_awkward_data_is_proved(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(4, 120)
    columns = rng.integers(1, 8)
    X = rng.integers(-3, 4, (rows, columns)) * 1.0 if seed % 2 else rng.normal(size=(rows, columns))
    y = X @ rng.normal(size=columns) + rng.choice([0, 0.5]) * rng.normal(size=rows) > 0.1
    if y.all() or not y.any():
        y[:2] = [False, True]
    plain = checked(X, y).separable
    dependent = np.column_stack([X, 2 * X[:, 0], np.full(rows, 0.1)])
    assert checked(dependent * 2.0 ** rng.integers(-200, 200, columns + 2), y).separable == plain
    checked(X + 1.8e9, y)
    X[rng.integers(rows), 0] = 1e15
    checked(X, y)


@pytest.mark.parametrize("ulps, separable", [(-1, False), (0, False), (64, True)])
def test_a_gap_of_a_few_ulps_is_told_from_none(ulps, separable):
    X = [[0, 0], [1, 1], [0.9, 0.1], [0.5, 0.5 + ulps * 2.0**-53], [0, 1]]
    assert checked(X, [0, 0, 0, 1, 1]).separable is separable


@pytest.mark.parametrize(
    "low, high", [(1e16, 1e16 + 2), (-1.7e308, 1.7e308), (1e-200, 3e-200), (1, 1 + 2**-52)]
)
def test_the_ends_of_float64(low, high):
    assert checked([[low], [low], [high]], [0, 0, 1]).separable
    assert not checked([[low], [high], [low], [high]], [0, 0, 1, 1]).separable


def test_more_columns_than_rows():
    X = np.random.default_rng(0).normal(size=(12, 300))
    assert checked(X, np.arange(12) % 2, max_margin=True)
    assert not checked(X[[0, 1, 2, 0]], [0, 0, 1, 1])


def test_where_nothing_is_proved_there_is_no_verdict(monkeypatch):
    monkeypatch.setattr(separability, "_EXACT_BUDGET", 0)
    verdict = nl.check_separability([[0, 0], [2, 2], [1, 1]], [0, 0, 1])
    assert verdict.separable is None
    assert "exact arithmetic" in verdict.reason
    with pytest.raises(ValueError, match="no verdict"):
        bool(verdict)


@pytest.mark.parametrize("seed", range(12))
def test_the_greatest_margin_meets_its_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-9, 10, (80, 2 + seed)) * 1.0 if seed % 2 else rng.normal(size=(300, 2 + seed))
    y = X @ rng.normal(size=X.shape[1]) > 0.3
    if seed == 0:
        X, y = datasets.load_breast_cancer(return_X_y=True)
    verdict = checked(X, y, max_margin=True)
    signs = np.where(y, 1, -1)
    unit = verdict.coef / np.linalg.norm(verdict.coef)
    distances = (X @ verdict.coef + verdict.intercept) * signs / np.linalg.norm(verdict.coef)
    touching = np.column_stack([X - X.mean(axis=0), np.ones(len(X))])[distances < verdict.margin * (1 + 1e-6)]
    pulls = touching * signs[distances < verdict.margin * (1 + 1e-6), None]
    assert optimize.nnls(pulls.T, np.append(unit, 0), maxiter=10_000)[1] < 1e-6
    assert verdict.margin >= checked(X, y).margin


@pytest.mark.parametrize("seed", range(10))
def test_the_perceptron_never_exceeds_the_mistake_bound(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-9, 10, (40, 3))
    y = X @ [2, 3, -1] > 0.5
    model = nl.Perceptron(max_iter=100_000, tol=None, random_state=seed).fit(X, y)
    assert model.converged_
    assert model.n_updates_ <= checked(X, y, max_margin=True).mistake_bound


@pytest.mark.parametrize(
    "X, y, message",
    [
        ([[0], [np.nan]], [0, 1], "row 1, column 0"),
        ([[0], [np.inf]], [0, 1], "infinity at row 1"),
        ([[0], [1]], [0, np.nan], "y contains NaN at row 1"),
        (np.empty((0, 2)), [], "0 sample"),
        ([[0]], [1], "one class"),
        ([[0], [1]], [1, 1], "one class"),
        ([[0], [1]], [1], "2 and 1"),
    ],
)
def test_bad_input_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        nl.check_separability(X, y)

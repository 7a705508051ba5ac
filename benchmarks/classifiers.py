"""The rows for the perceptron, Fisher's discriminant and separability."""

import warnings
from functools import partial

import numpy as np
from scipy import optimize
from sklearn import discriminant_analysis, linear_model

import nearline
from benchmarks.data import fashion_mnist
from benchmarks.harness import THREADS, Row


def _five_epochs(name, target, X, y):
    """Rows in order are scikit-learn's fastest setting, and make the two paths comparable."""

    def fit(make):
        with warnings.catch_warnings(action="ignore"):
            return make(max_iter=5, tol=None, shuffle=False, n_jobs=THREADS).fit(X, y)

    def compare(ours, theirs):
        same = np.mean(ours.predict(X) == theirs.predict(X))
        assert same > 0.99, same
        return (
            f"{same:.1%} same predictions; accuracy {ours.score(X, y):.3f} against {theirs.score(X, y):.3f}"
        )

    return Row(
        name,
        target,
        lambda: fit(nearline.Perceptron),
        {"scikit-learn": lambda: fit(linear_model.Perceptron)},
        compare,
    )


def _two_classes(rows, columns, noise):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    return X, (X @ rng.standard_normal(columns) + noise * rng.standard_normal(rows) > 0).astype(int)


def perceptron():
    yield _five_epochs("Perceptron, 5 epochs, 1,000,000 × 50", 3, *_two_classes(1_000_000, 50, 2))
    if fashion := fashion_mnist():
        yield _five_epochs("Perceptron, 5 epochs, Fashion-MNIST float32", 5, *fashion[:2])


def fisher():
    def compare(ours, theirs):
        np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-8)
        return "same coefficients"

    X, y = _two_classes(1_000_000, 50, 2)
    peers = {
        f"scikit-learn, {solver}": partial(discriminant_analysis.LinearDiscriminantAnalysis(solver).fit, X, y)
        for solver in ("svd", "lsqr", "eigen")
    }
    yield Row(
        "LDA fit, 1,000,000 × 50", 6, partial(nearline.LinearDiscriminantAnalysis().fit, X, y), peers, compare
    )


def _is_feasible(X, y, method):
    rows = np.column_stack([X, np.ones(len(X))]) * (1 - 2 * y)[:, None]
    result = optimize.linprog(
        np.zeros(rows.shape[1]), rows, -np.ones(len(X)), bounds=(None, None), method=method
    )
    return {0: True, 2: False}[result.status]


def separability():
    def compare(ours, theirs):
        assert ours.separable is not None
        return "same verdict" if ours.separable is theirs else "the peer contradicts our proof"

    for name, noise in (("separable", 0), ("not separable", 0.1)):
        X, y = _two_classes(200_000, 20, noise)
        peers = {
            f"linprog, {method}": partial(_is_feasible, X, y, method) for method in ("highs-ds", "highs-ipm")
        }
        yield Row(
            f"Separability, 200,000 × 20, {name}",
            5,
            partial(nearline.check_separability, X, y),
            peers,
            compare,
        )


GROUPS = [perceptron, fisher, separability]

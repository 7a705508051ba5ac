"""The rows for the perceptron."""

import warnings

import numpy as np
from sklearn import linear_model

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


def perceptron():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 50))
    y = (X @ rng.standard_normal(50) + 2 * rng.standard_normal(len(X)) > 0).astype(int)
    yield _five_epochs("Perceptron, 5 epochs, 1,000,000 × 50", 3, X, y)
    if fashion := fashion_mnist():
        yield _five_epochs("Perceptron, 5 epochs, Fashion-MNIST float32", 5, *fashion[:2])

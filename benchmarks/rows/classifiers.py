"""The rows for the perceptron, Fisher's discriminant and separability."""

import warnings
from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.data import fashion_mnist
from benchmarks.harness.contestant import Work
from benchmarks.harness.libraries import SCIPY, SKLEARN
from benchmarks.harness.race import Entry, Row
from benchmarks.harness.timing import THREADS


def _two_classes(rows, columns, noise):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    return X, (X @ rng.standard_normal(columns) + noise * rng.standard_normal(rows) > 0).astype(int)


def _five_epochs(module, X, y):
    """Train a perceptron on the rows in order, which is scikit-learn's fastest setting and makes the two alike."""
    kind = import_module(module).Perceptron

    def run():
        with warnings.catch_warnings(action="ignore"):
            return kind(max_iter=5, tol=None, shuffle=False, n_jobs=THREADS).fit(X, y)

    return Work(run, lambda model: model.predict(X))


def _perceptron_row(name, target, X, y):
    def compare(ours, theirs):
        same = np.mean(ours == theirs)
        assert same > 0.99, same
        accuracies = f"{np.mean(ours == y):.3f} against {np.mean(theirs == y):.3f}"
        return f"{same:.1%} same predictions; accuracy {accuracies}"

    peers = {SKLEARN: Entry(SKLEARN, partial(_five_epochs, "sklearn.linear_model"))}
    return Row(name, target, {"X": X, "y": y}, partial(_five_epochs, "nearline"), peers, compare)


def perceptron():
    yield _perceptron_row("Perceptron, 5 epochs, 1,000,000 × 50", 3, *_two_classes(1_000_000, 50, 2))
    if fashion := fashion_mnist():
        images, labels, _ = fashion
        yield _perceptron_row("Perceptron, 5 epochs, Fashion-MNIST float32", 5, images, labels)


def _discriminant(module, X, y, **settings):
    model = import_module(module).LinearDiscriminantAnalysis(**settings)
    return Work(partial(model.fit, X, y), lambda fitted: fitted.coef_)


def _same_coefficients(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-8)
    return "same coefficients"


def fisher():
    X, y = _two_classes(1_000_000, 50, 2)
    theirs = partial(_discriminant, "sklearn.discriminant_analysis")
    peers = {
        f"{SKLEARN}, {solver}": Entry(SKLEARN, partial(theirs, solver=solver))
        for solver in ("svd", "lsqr", "eigen")
    }
    ours = partial(_discriminant, "nearline")
    yield Row("LDA fit, 1,000,000 × 50", 6, {"X": X, "y": y}, ours, peers, _same_coefficients)


def _our_verdict(X, y):
    from nearline import check_separability

    return Work(partial(check_separability, X, y), lambda result: result.separable)


def _feasibility(X, y, method):
    from scipy.optimize import linprog

    def run():
        rows = np.column_stack([X, np.ones(len(X))]) * (1 - 2 * y)[:, None]
        result = linprog(np.zeros(rows.shape[1]), rows, -np.ones(len(X)), bounds=(None, None), method=method)
        return {0: True, 2: False}[result.status]

    return Work(run)


def _same_verdict(ours, theirs):
    assert ours is not None
    return "same verdict" if ours is theirs else "the peer contradicts our proof"


def separability():
    peers = {
        f"linprog, {method}": Entry(SCIPY, partial(_feasibility, method=method))
        for method in ("highs-ds", "highs-ipm")
    }
    for name, noise in (("separable", 0), ("not separable", 0.1)):
        X, y = _two_classes(200_000, 20, noise)
        yield Row(
            f"Separability, 200,000 × 20, {name}", 5, {"X": X, "y": y}, _our_verdict, peers, _same_verdict
        )


GROUPS = [perceptron, fisher, separability]

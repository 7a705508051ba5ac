"""The rows for least squares."""

import tracemalloc
from contextlib import suppress

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import nearline
from benchmarks.harness import Row


def peak_megabytes(action):
    """Of NumPy's arrays, where both libraries keep their data."""
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def close(ours, theirs, tolerance=1e-8):
    gap = np.abs(np.subtract(ours, theirs)).max() / np.abs(ours).max()
    assert gap < tolerance, gap
    return f"within {gap:.0e}"


def _row(name, target, ours, peer_name, peer):
    ours()
    memory = f"; {peak_megabytes(ours):,.0f} MB extra"
    if "intelex" not in peer_name:  # which allocates out of sight
        memory += f" against {peak_megabytes(peer):,.0f}"
    return Row(name, target, ours, {peer_name: peer}, lambda a, b: close(a, b) + memory)


def least_squares():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 50))
    y = X @ rng.standard_normal(50) + rng.standard_normal(len(X))
    name, ours = (
        "LinearRegression.fit, 1,000,000 × 50 (400 MB)",
        lambda: nearline.LinearRegression().fit(X, y).coef_,
    )
    with suppress(ImportError):
        from sklearnex.linear_model import LinearRegression as Intel

        yield _row(name, 1, ours, "scikit-learn-intelex", lambda: Intel().fit(X, y).coef_)
    yield _row(name, 10, ours, "scikit-learn", lambda: LinearRegression().fit(X, y).coef_)


def basis_regression():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500_000, 6))
    y = np.sin(X).sum(axis=1) + X[:, 0] * X[:, 1] + rng.standard_normal(len(X))
    pipeline = make_pipeline(PolynomialFeatures(3, include_bias=False), LinearRegression(copy_X=False))
    yield _row(
        "BasisRegression.fit, degree 3, 500,000 × 6",
        5,
        lambda: nearline.BasisRegression(nearline.PolynomialBasis(3)).fit(X, y).coef_,
        "scikit-learn",
        lambda: pipeline.fit(X, y)[-1].coef_,
    )


GROUPS = [least_squares, basis_regression]

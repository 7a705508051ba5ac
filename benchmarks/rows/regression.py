"""The rows for least squares."""

import tempfile
import tracemalloc
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

from benchmarks.harness.contestant import Work
from benchmarks.harness.libraries import HAS_INTELEX, INTELEX, SKLEARN
from benchmarks.harness.race import Entry, Row


class Fit(NamedTuple):
    """The answer of a fit: its coefficients, and its extra memory where that can be seen."""

    coefficients: np.ndarray
    megabytes: float | None


def _peak_megabytes(action):
    """The most memory that a call holds in NumPy's arrays, where nearline and scikit-learn keep their data."""
    tracemalloc.start()
    action()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def _with_memory(run):
    return Work(run, lambda coefficients: Fit(coefficients, _peak_megabytes(run)))


def _close(ours, theirs):
    gap = np.abs(ours.coefficients - theirs.coefficients).max() / np.abs(ours.coefficients).max()
    assert gap < 1e-8, gap
    verdict = f"within {gap:.0e}; {ours.megabytes:,.0f} MB extra"
    return verdict if theirs.megabytes is None else f"{verdict} against {theirs.megabytes:,.0f}"


def _linear(module, X, y):
    kind = import_module(module).LinearRegression
    return _with_memory(lambda: kind().fit(X, y).coef_)


def _intelex_linear(X, y):
    """Fit with scikit-learn-intelex, which allocates out of tracemalloc's sight."""
    from sklearnex.linear_model import LinearRegression

    return Work(lambda: LinearRegression().fit(X, y).coef_, partial(Fit, megabytes=None))


def least_squares():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 50))
    y = X @ rng.standard_normal(50) + rng.standard_normal(len(X))
    name = "LinearRegression.fit, 1,000,000 × 50 (400 MB)"
    arrays = {"X": X, "y": y}
    ours = partial(_linear, "nearline")
    if HAS_INTELEX:
        yield Row(name, 1, arrays, ours, {INTELEX: Entry(INTELEX, _intelex_linear)}, _close)
    peers = {SKLEARN: Entry(SKLEARN, partial(_linear, "sklearn.linear_model"))}
    yield Row(name, 10, arrays, ours, peers, _close)


def _our_cubic(X, y):
    from nearline import BasisRegression, PolynomialBasis

    return _with_memory(lambda: BasisRegression(PolynomialBasis(3)).fit(X, y).coef_)


def _pipeline_cubic(X, y):
    from sklearn.linear_model import LinearRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures

    pipeline = make_pipeline(PolynomialFeatures(3, include_bias=False), LinearRegression(copy_X=False))
    return _with_memory(lambda: pipeline.fit(X, y)[-1].coef_)


def basis_regression():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500_000, 6))
    y = np.sin(X).sum(axis=1) + X[:, 0] * X[:, 1] + rng.standard_normal(len(X))
    peers = {SKLEARN: Entry(SKLEARN, _pipeline_cubic)}
    yield Row("BasisRegression.fit, degree 3, 500,000 × 6", 5, {"X": X, "y": y}, _our_cubic, peers, _close)


def _our_table(path):
    from nearline import TableModel

    return Work(lambda: TableModel("y", model="linear").fit(path), lambda model: model.score_)


def _pandas_and_folds(path, engine):
    import pandas as pd
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import cross_val_score

    def run():
        table = pd.read_csv(path, engine=engine)
        return cross_val_score(LinearRegression(), table.drop(columns="y"), table["y"])

    return Work(run, np.mean)


def _close_scores(ours, theirs):
    assert abs(ours - theirs) < 1e-3, (ours, theirs)  # the folds differ
    return f"R² within {abs(ours - theirs):.0e}"


def csv_file():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500_000, 10))
    table = np.column_stack([X, X @ rng.standard_normal(10) + rng.standard_normal(len(X))])
    header = ",".join([*(f"x{j}" for j in range(10)), "y"])
    with tempfile.TemporaryDirectory() as folder:
        for digits in (6, 17):
            path = f"{folder}/{digits}.csv"
            np.savetxt(path, table, f"%.{digits}g", ",", header=header, comments="")
            peers = {
                f"pandas ({engine}) + {SKLEARN}": Entry(SKLEARN, partial(_pandas_and_folds, path, engine))
                for engine in ("c", "pyarrow")
            }
            name = f"Linear fit with 5 folds, CSV of 500,000 × 11, {digits} digits"
            yield Row(name, 1.5, {}, partial(_our_table, path), peers, _close_scores)


GROUPS = [least_squares, basis_regression, csv_file]

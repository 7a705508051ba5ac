"""How time and memory grow with ten times the rows, or the columns. Run `python -m benchmarks.growth [WORDS]`."""

import sys
import tempfile
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from sklearn.base import clone, is_classifier

import nearline as nl
from benchmarks.harness.timing import timed
from nearline.tables.columns.problem import Roles, read_problem
from nearline.tables.reading.options import Reading
from nearline.tables.reading.sources import read_table

ROWS = 10_000
COLUMNS = 10
QUERIES = 1000
MODELS = [
    nl.KNeighborsClassifier(),
    nl.RadiusNeighborsRegressor(0.5),
    nl.KNeighborsRegressorCV(),
    nl.LinearRegression(),
    nl.RidgeCV(),
    nl.BasisRegression(nl.PolynomialBasis(3, interactions=False)),
    nl.BasisRegression(nl.GaussianBasis(50)),
    nl.BasisRegressionCV(nl.PolynomialBasis(interactions=False), degrees=[1, 2, 3]),
    nl.GradientDescentRegressor(),
    nl.LinearDiscriminantAnalysis(),
    nl.LinearDiscriminantAnalysis(shrinkage="auto"),
    nl.Perceptron(max_iter=10, tol=None),
    nl.KernelPerceptron(max_iter=2),
]


def _jobs(rows, columns, folder):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = X[:, :3].sum(axis=1) + 0.1 * rng.normal(size=rows)
    for model in MODELS:
        target = y > 0 if is_classifier(model) else y
        yield " ".join(repr(model).split()), lambda m=model, t=target: clone(m).fit(X, t).predict(X[:QUERIES])
    yield "KDTree", lambda: nl.KDTree(X).query(X[:QUERIES] + 0.1, 5)
    yield "check_separability", lambda: nl.check_separability(X, y > 0)
    csv.write_csv(
        pa.table([*X.round(4).T, y], [*map("x{}".format, range(columns)), "y"]), path := folder / "t.csv"
    )
    yield (
        "Reading a CSV file",
        lambda: read_problem(read_table(path, ["y"], Reading()), Roles("y"), Reading()),
    )
    yield "TableModel, linear", lambda: nl.TableModel("y", model="linear").fit(path).predict(path)


def _cost(job):
    """The peak of NumPy's and Python's memory, and the seconds, each after a run that has compiled the kernels."""
    job()
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    seconds = min(timed(job)[0] for _ in range(2))
    return np.array([seconds, peak / 1e6])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    costs = {}
    with tempfile.TemporaryDirectory() as name:
        for shape in ((ROWS, COLUMNS), (10 * ROWS, COLUMNS), (ROWS, 10 * COLUMNS)):
            for title, job in _jobs(*shape, Path(name)):
                if any(word in title for word in sys.argv[1:] or [""]):
                    costs.setdefault(title, []).append(_cost(job))
    print("| Work | ms | MB | 10 × rows: time | memory | 10 × columns: time | memory |\n|---|" + "--:|" * 6)
    for title, (usual, *larger) in costs.items():
        print(
            f"| {title} | {usual[0] * 1e3:.0f} | {usual[1]:.1f} |",
            *(f"{r:.1f}× |" for each in larger for r in each / usual),
        )

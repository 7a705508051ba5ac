"""The models that can be fitted to a table, by name."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearline.estimators.bases import GaussianBasis, PolynomialBasis
from nearline.estimators.basis_regression import BasisRegressionCV
from nearline.estimators.fisher import LinearDiscriminantAnalysis
from nearline.estimators.gradient_descent import GradientDescentRegressor
from nearline.estimators.least_squares import LinearRegression
from nearline.estimators.neighbors.knn import KNeighborsClassifier, KNeighborsRegressor
from nearline.estimators.neighbors.selection import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearline.estimators.perceptron import Perceptron
from nearline.runtime import arguments
from nearline.runtime.arrays import Array

# Powers of a 0/1 column are all alike, so a basis on a table always has some penalty. Columns are in standard units.
_ALPHAS = (1e-6, 1e-4, 1e-2, 1, 100, 1e4)


class Candidate(NamedTuple):
    """`make(X)` gives the unfitted estimator for an encoded matrix."""

    make: Callable[[Array], Any]
    is_linear: bool = True  # then each text column leaves out one category, which the intercept stands for


_CANDIDATES = {
    "classification": {
        "knn": Candidate(
            lambda X: KNeighborsClassifierCV(tie_break="nearest") if len(X) > 1 else KNeighborsClassifier(1),
            is_linear=False,
        ),
        "fisher": Candidate(
            lambda X: LinearDiscriminantAnalysis(shrinkage="auto" if len(X) < 2 * X.shape[1] else None)
        ),
        "perceptron": Candidate(lambda X: Perceptron(average=True)),
    },
    "regression": {
        "knn": Candidate(
            lambda X: KNeighborsRegressorCV() if len(X) > 1 else KNeighborsRegressor(1), is_linear=False
        ),
        "linear": Candidate(lambda X: LinearRegression()),
        "polynomial": Candidate(lambda X: BasisRegressionCV(PolynomialBasis(), alphas=_ALPHAS)),
        "gaussian": Candidate(lambda X: BasisRegressionCV(GaussianBasis(), alphas=_ALPHAS), is_linear=False),
        "descent": Candidate(lambda X: GradientDescentRegressor()),
    },
}
NAMES = list(dict.fromkeys(name for candidates in _CANDIDATES.values() for name in candidates))


def candidate(name: str, task: str, basis: str | None = None) -> Candidate:
    """The model of this name for this task."""
    if arguments.choice("model", name, NAMES) not in _CANDIDATES[task]:
        raise ValueError(
            f"{name} is not a model for {task}; choose from {', '.join(_CANDIDATES[task])}, or set --task"
        )
    plain = _CANDIDATES[task][name]
    if arguments.choice("basis", basis, [None, "polynomial", "gaussian"]) is None:
        return plain
    if name not in ("fisher", "perceptron"):
        raise ValueError(
            "--basis goes with --model fisher or perceptron; for regression use --model " + str(basis)
        )

    def curved(X: Array) -> Any:
        centers = int(np.clip(len(X) // 10, 4, 200))
        model = plain.make(X).set_params(
            basis=PolynomialBasis() if basis == "polynomial" else GaussianBasis(centers)
        )
        return model.set_params(shrinkage="auto") if name == "fisher" else model

    return Candidate(curved, is_linear=basis == "polynomial")


def sole_task(name: str) -> str | None:
    """The task, where the model's name settles it."""
    tasks = [task for task, candidates in _CANDIDATES.items() if name in candidates]
    return tasks[0] if len(tasks) == 1 else None

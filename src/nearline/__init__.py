"""Exact, fast nearest neighbours and linear models that say when they should not be trusted."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

__version__ = "0.1.0"

# Each name is imported on first use: scikit-learn alone takes over a second to load.
_HOMES = {
    "AdditiveClassifier": "estimators.linear.additive.classifier",
    "AdditiveRegressor": "estimators.linear.additive.regressor",
    "BasisRegression": "estimators.linear.regression.basis_regression",
    "BasisRegressionCV": "estimators.linear.regression.basis_regression",
    "GaussianBasis": "estimators.linear.bases",
    "GradientDescentRegressor": "estimators.linear.regression.gradient_descent",
    "KDTree": "spatial.kdtree",
    "KNeighborsClassifier": "estimators.neighbors.knn",
    "KNeighborsClassifierCV": "estimators.neighbors.selection",
    "KNeighborsRegressor": "estimators.neighbors.knn",
    "KNeighborsRegressorCV": "estimators.neighbors.selection",
    "KNeighborsTransformer": "estimators.neighbors.unsupervised",
    "KernelPerceptron": "estimators.linear.classification.kernel_perceptron",
    "LearnedMetric": "estimators.neighbors.learned_metric",
    "LinearDiscriminantAnalysis": "estimators.linear.classification.fisher",
    "LinearRegression": "estimators.linear.regression.least_squares",
    "NearestNeighbors": "estimators.neighbors.unsupervised",
    "NearlineError": "runtime.errors",
    "NearlineWarning": "runtime.alerts",
    "Perceptron": "estimators.linear.classification.perceptron",
    "PolynomialBasis": "estimators.linear.bases",
    "RadiusNeighborsClassifier": "estimators.neighbors.radius",
    "RadiusNeighborsRegressor": "estimators.neighbors.radius",
    "RadiusNeighborsTransformer": "estimators.neighbors.unsupervised",
    "Ridge": "estimators.linear.regression.least_squares",
    "RidgeCV": "estimators.linear.regression.ridge_cv",
    "TableModel": "tables.model",
    "VectorIndex": "vectors.index",
    "check_separability": "estimators.linear.classification.separability",
    "kneighbors_graph": "estimators.neighbors.unsupervised",
    "load": "store.files",
    "radius_neighbors_graph": "estimators.neighbors.unsupervised",
    "save": "store.files",
    "warm_up": "warming",
    "write_report": "report.page",
}

__all__ = list(_HOMES)

if _TYPE_CHECKING:
    from nearline.estimators.linear.additive.classifier import AdditiveClassifier as AdditiveClassifier
    from nearline.estimators.linear.additive.regressor import AdditiveRegressor as AdditiveRegressor
    from nearline.estimators.linear.bases import GaussianBasis as GaussianBasis
    from nearline.estimators.linear.bases import PolynomialBasis as PolynomialBasis
    from nearline.estimators.linear.classification.fisher import (
        LinearDiscriminantAnalysis as LinearDiscriminantAnalysis,
    )
    from nearline.estimators.linear.classification.kernel_perceptron import (
        KernelPerceptron as KernelPerceptron,
    )
    from nearline.estimators.linear.classification.perceptron import Perceptron as Perceptron
    from nearline.estimators.linear.classification.separability import (
        check_separability as check_separability,
    )
    from nearline.estimators.linear.regression.basis_regression import BasisRegression as BasisRegression
    from nearline.estimators.linear.regression.basis_regression import BasisRegressionCV as BasisRegressionCV
    from nearline.estimators.linear.regression.gradient_descent import (
        GradientDescentRegressor as GradientDescentRegressor,
    )
    from nearline.estimators.linear.regression.least_squares import LinearRegression as LinearRegression
    from nearline.estimators.linear.regression.least_squares import Ridge as Ridge
    from nearline.estimators.linear.regression.ridge_cv import RidgeCV as RidgeCV
    from nearline.estimators.neighbors.knn import KNeighborsClassifier as KNeighborsClassifier
    from nearline.estimators.neighbors.knn import KNeighborsRegressor as KNeighborsRegressor
    from nearline.estimators.neighbors.learned_metric import LearnedMetric as LearnedMetric
    from nearline.estimators.neighbors.radius import RadiusNeighborsClassifier as RadiusNeighborsClassifier
    from nearline.estimators.neighbors.radius import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from nearline.estimators.neighbors.selection import KNeighborsClassifierCV as KNeighborsClassifierCV
    from nearline.estimators.neighbors.selection import KNeighborsRegressorCV as KNeighborsRegressorCV
    from nearline.estimators.neighbors.unsupervised import KNeighborsTransformer as KNeighborsTransformer
    from nearline.estimators.neighbors.unsupervised import NearestNeighbors as NearestNeighbors
    from nearline.estimators.neighbors.unsupervised import (
        RadiusNeighborsTransformer as RadiusNeighborsTransformer,
    )
    from nearline.estimators.neighbors.unsupervised import kneighbors_graph as kneighbors_graph
    from nearline.estimators.neighbors.unsupervised import radius_neighbors_graph as radius_neighbors_graph
    from nearline.report.page import write_report as write_report
    from nearline.runtime.alerts import NearlineWarning as NearlineWarning
    from nearline.runtime.errors import NearlineError as NearlineError
    from nearline.spatial.kdtree import KDTree as KDTree
    from nearline.store.files import load as load
    from nearline.store.files import save as save
    from nearline.tables.model import TableModel as TableModel
    from nearline.vectors.index import VectorIndex as VectorIndex
    from nearline.warming import warm_up as warm_up
else:

    def __getattr__(name: str) -> object:
        if name in ("neighbors", "plots", "spatial"):
            return _import_module(f"nearline.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'nearline' has no attribute {name!r}")
        try:
            home = _import_module(f"nearline.{_HOMES[name]}")
        except AttributeError as error:  # Python would report only "cannot import name"
            raise ImportError(f"nearline.{name} cannot be loaded: {error}") from error
        globals()[name] = getattr(home, name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

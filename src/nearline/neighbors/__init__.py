"""What nearline has of `sklearn.neighbors`, under the names there.

The estimators and functions are those of `nearline` itself. `KDTree` and `BallTree`, in `trees`, have scikit-learn's
arguments and shapes, whereas `nearline.KDTree` has SciPy's. `density` has their kernel density.
"""

from nearline.estimators.neighbors.knn import KNeighborsClassifier, KNeighborsRegressor
from nearline.estimators.neighbors.radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
from nearline.estimators.neighbors.unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from nearline.neighbors.trees import BallTree, KDTree

__all__ = [
    "BallTree",
    "KDTree",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]

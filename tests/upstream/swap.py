"""A pytest plugin that runs scikit-learn's and SciPy's own tests, where they are installed, on our classes."""

import scipy.spatial
import sklearn.neighbors

import nearline
from nearline.estimators.neighbors.queries import NearestQueries


def pytest_configure():
    for name in set(nearline.__all__) & set(sklearn.neighbors.__all__) - {"KDTree"}:
        setattr(sklearn.neighbors, name, getattr(nearline, name))
    scipy.spatial.KDTree = nearline.KDTree
    scipy.spatial.cKDTree = nearline.spatial.cKDTree
    # The tests tell k from a radius by a private base class.
    sklearn.neighbors._base.KNeighborsMixin = NearestQueries

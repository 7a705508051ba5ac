"""A pytest plugin that runs scikit-learn's and SciPy's own tests, where they are installed, on our classes."""

import scipy.spatial
import sklearn.neighbors

import nearline
from nearline.estimators.neighbors.queries import NearestQueries


def pytest_configure():
    for name in set(nearline.__all__) & set(sklearn.neighbors.__all__) - {"KDTree"}:
        setattr(sklearn.neighbors, name, getattr(nearline, name))
    scipy.spatial.KDTree = nearline.KDTree
    # The tests tell their two trees apart by name, and k from a radius by a private base class.
    scipy.spatial.cKDTree = type("cKDTree", (nearline.KDTree,), {"__module__": "scipy.spatial"})
    sklearn.neighbors._base.KNeighborsMixin = NearestQueries

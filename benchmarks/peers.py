"""Other libraries' searches behind one shape: `build(data)` returns `query(queries, k)`."""

from contextlib import suppress
from functools import partial

import faiss
import napf
import numpy as np
from pykdtree.kdtree import KDTree as PyKDTree
from scipy.spatial import cKDTree
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from benchmarks.harness import THREADS

ESTIMATORS, CLASSIFIERS = {"scikit-learn": NearestNeighbors}, {"scikit-learn": KNeighborsClassifier}
with suppress(ImportError):  # it is built for x86 only
    from sklearnex import neighbors as intel

    ESTIMATORS["scikit-learn-intelex"] = intel.NearestNeighbors
    CLASSIFIERS["scikit-learn-intelex"] = intel.KNeighborsClassifier

faiss.omp_set_num_threads(THREADS)


def _scipy(data, leaf):
    tree = cKDTree(data, leafsize=leaf, balanced_tree=False, compact_nodes=False)
    return partial(tree.query, workers=THREADS)


def _pykdtree(data, leaf):
    return PyKDTree(data, leafsize=leaf).query


def _napf(data, leaf):
    return partial(napf.KDT(data, leaf_size=leaf, nthread=THREADS).knn_search, nthread=THREADS)


def _estimator(data, estimator, **settings):
    return estimator(n_jobs=THREADS, **settings).fit(data).kneighbors


def _faiss(data, metric):
    def prepared(rows):
        rows = np.asarray(rows, np.float32)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True) if metric == "cosine" else rows

    kind = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1, "cosine": faiss.METRIC_INNER_PRODUCT}[
        metric
    ]
    return lambda queries, k: faiss.knn(prepared(queries), prepared(data), k, kind)


def trees(leaves=(8, 16, 32, 64)):
    builders = {"SciPy": _scipy, "pykdtree": _pykdtree, "napf": _napf}
    found = {
        f"{name}, leaf {leaf}": partial(build, leaf=leaf)
        for name, build in builders.items()
        for leaf in leaves
    }
    return found | {
        f"{name}, tree": partial(_estimator, estimator=e, algorithm="kd_tree")
        for name, e in ESTIMATORS.items()
    }


def scans(metric="euclidean"):
    found = {
        name: partial(_estimator, estimator=e, algorithm="brute", metric=metric)
        for name, e in ESTIMATORS.items()
    }
    return found | {"faiss": partial(_faiss, metric=metric)}

"""Other libraries' searches behind one shape: `build(data)` returns `query(queries, k)`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.harness.libraries import (
    FAISS,
    HAS_INTELEX,
    INTELEX,
    NAPF,
    PYKDTREE,
    SCIPY,
    SKLEARN,
    search_module,
)
from benchmarks.harness.race import Entry
from benchmarks.harness.timing import THREADS

LEAVES = (8, 16, 32, 64)
# The libraries that have scikit-learn's estimators.
ESTIMATOR_LIBRARIES = (SKLEARN, INTELEX) if HAS_INTELEX else (SKLEARN,)


@dataclass
class Search:
    """A library's search at one setting."""

    library: str
    build: Callable


def entries(searches, prepare, **settings):
    """An entry for each search, whose work is `prepare(build, **settings, **arrays)`."""
    return {
        name: Entry(search.library, partial(prepare, search.build, **settings))
        for name, search in searches.items()
    }


def _scipy(data, leaf):
    tree = search_module(SCIPY).cKDTree(data, leafsize=leaf, balanced_tree=False, compact_nodes=False)
    return partial(tree.query, workers=THREADS)


def _pykdtree(data, leaf):
    return search_module(PYKDTREE).KDTree(data, leafsize=leaf).query


def _napf(data, leaf):
    tree = search_module(NAPF).KDT(data, leaf_size=leaf, nthread=THREADS)
    return partial(tree.knn_search, nthread=THREADS)


def _estimator(data, library, **settings):
    return search_module(library).NearestNeighbors(n_jobs=THREADS, **settings).fit(data).kneighbors


def _faiss(data, metric):
    faiss = search_module(FAISS)

    def prepared(rows):
        rows = np.asarray(rows, np.float32)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True) if metric == "cosine" else rows

    kinds = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1, "cosine": faiss.METRIC_INNER_PRODUCT}
    return lambda queries, k: faiss.knn(prepared(queries), prepared(data), k, kinds[metric])


def trees(leaves=LEAVES):
    builders = {SCIPY: _scipy, PYKDTREE: _pykdtree, NAPF: _napf}
    found = {
        f"{library}, leaf {leaf}": Search(library, partial(build, leaf=leaf))
        for library, build in builders.items()
        for leaf in leaves
    }
    return found | {
        f"{library}, tree": Search(library, partial(_estimator, library=library, algorithm="kd_tree"))
        for library in ESTIMATOR_LIBRARIES
    }


def scans(metric="euclidean"):
    found = {
        library: Search(library, partial(_estimator, library=library, algorithm="brute", metric=metric))
        for library in ESTIMATOR_LIBRARIES
    }
    return found | {FAISS: Search(FAISS, partial(_faiss, metric=metric))}

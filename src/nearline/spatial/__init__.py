"""The k-d trees of `scipy.spatial`, under their names there. It loads neither SciPy nor scikit-learn until it must.

`kdtree` has `KDTree`, which holds an index of `search`, and `ckdtree` its twin. `inputs` reads their arguments as SciPy
would, `outputs` puts answers into SciPy's shapes and containers, and `counting` counts pairs. `entries` has what the
docstrings share.
"""

from nearline.spatial.ckdtree import cKDTree
from nearline.spatial.kdtree import KDTree

__all__ = ["KDTree", "cKDTree"]

"""`cKDTree`, which differs from `KDTree` only as SciPy's two do."""

from __future__ import annotations

from numpy.typing import ArrayLike

from nearline.runtime.docstrings import documented
from nearline.spatial.entries import ENTRIES
from nearline.spatial.kdtree import KDTree


@documented(ENTRIES)
class cKDTree(KDTree):
    """Exact nearest neighbours among fixed points, in place of `scipy.spatial.cKDTree`.

    It is `KDTree`, except that the default `leafsize` is 16 and that a single neighbour's row is a Python `int`.

    $tree_sections

    Examples
    --------
    >>> from nearline.spatial import cKDTree
    >>> cKDTree([[0, 0], [3, 4]]).query([3, 3])
    (1.0, 1)
    """

    _single_row = int

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize)

"""The docstring entries that the two trees and their methods share."""

ENTRIES = {
    "tree_sections": """
        Parameters
        ----------
        data : array-like of shape (n, m)
            The points, which must be finite. They are always copied.
        leafsize : int
            SciPy's limit on the points in a leaf. It must be at least 1, and changes nothing.
        compact_nodes : bool, default=True
            SciPy's choice to shrink each box to its points. It changes nothing, as the boxes are always tight.
        copy_data : bool, default=False
            SciPy's choice to copy the points. It changes nothing, as they are always copied.
        balanced_tree : bool, default=True
            SciPy's choice to split at medians. It changes nothing.
        boxsize : float or array-like of shape (m,), optional
            The period of each column, or 0 for one that does not wrap round. The points must lie in [0, boxsize).

        Attributes
        ----------
        data : ndarray of shape (n, m)
            The points, as read-only float64.
        n : int
            The number of points.
        m : int
            The number of columns.
        leafsize : int
            The argument of that name.
        boxsize : ndarray of shape (m,), or None
            The period of each column, if any was given.
        mins : ndarray of shape (m,)
            The least value in each column.
        maxes : ndarray of shape (m,)
            The greatest value in each column.
        indices : ndarray of shape (n,)
            The row numbers, in an order that keeps near points together.
    """,
    "x": """
        x : array-like of shape (..., m)
            The points to search around.
    """,
    "other": """
        other : KDTree
            A tree with as many columns, which may be this one or SciPy's. Its points are taken to lie in our box.
    """,
    "r": """
        r : float
            The largest distance, which is itself included.
    """,
    "p": """
        p : float, default=2.0
            The power of the Lp distance, from 1 to infinity: 1 is Manhattan, and 2 is Euclidean.
    """,
    "eps": """
        eps : float, default=0.0
            SciPy's allowance for an approximate answer. It changes nothing here, as the answer is always exact.
    """,
    "workers": """
        workers : int or None, default=-1
            The most threads to use; -1 and None are all cores. The answer is the same for any number.
    """,
}

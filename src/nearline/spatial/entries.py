"""The docstring entries that the methods of `KDTree` share."""

ENTRIES = {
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

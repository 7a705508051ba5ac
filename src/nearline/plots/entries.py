"""The docstring entries that the pictures share. `runtime.docstrings` fills them in."""

ENTRIES = {
    "X_plane": """
        X : array-like of shape (n_samples, 2)
            The rows to mark. A data frame's column names label the axes.
    """,
    "y_classes": """
        y : array-like of shape (n_samples,)
            The class of each row, which must be one of the model's.
    """,
    "ax": """
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new pyplot figure.
    """,
    "returns_ax": """
        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
    """,
}

"""The docstring entries that all kinds of estimator share. `runtime.docstrings` fills them in."""

ENTRIES = {
    "X_train": """
        X : array-like of shape (n_samples, n_features)
            The training rows.
    """,
    "X_query": """
        X : array-like of shape (n_queries, n_features)
            The rows to answer for. With Dask input, the result is lazy.
    """,
    "y_labels": """
        y : array-like of shape (n_samples,)
            The class of each row.
    """,
    "y_targets": """
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The numbers to predict.
    """,
    "y_ignored": """
        y : None
            Ignored. It is accepted so that the model fits in a pipeline.
    """,
    "sample_weight": """
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts. Weights are at least 0, and by default all are 1.
    """,
    "groups": """
        groups : array-like of shape (n_samples,), optional
            A label for each row. Rows with one label are held out together.
    """,
    "n_jobs": """
        n_jobs : int, optional
            The most threads to use. The default, like −1, is all usable cores.
    """,
    "columns_seen": """
        n_features_in_ : int
            The number of columns seen in `fit`.
        feature_names_in_ : array of shape (n_features_in_,)
            Their names, if `fit` was given a data frame whose names are all text.
    """,
    "returns_self": """
        Returns
        -------
        Self
            This model, fitted.
    """,
}

"""The docstring entries of the additive models. `runtime.docstrings` fills them in."""

from nearline.estimators.entries import ENTRIES

ADDITIVE_ENTRIES = ENTRIES | {
    "additive_parameters": """
        categorical : list of int or str, or mask, optional
            The columns whose values are categories. A data frame's columns of text, or of a categorical type, always
            are.
        pairs : int or "auto", default "auto"
            The most pairs of columns that get an effect of their own. "auto" is 40. Only those that help are kept.
        straight : bool, default False
            Give each column of numbers a line, which goes on beyond the training range, and use no pairs.
    """,
    "additive_attributes": """
        terms_ : list of tuple of int
            The column, or the two columns, of each term. With over 100 columns, those that show no effect have none.
        term_names_ : list of str
            Their names, such as "age" and "age × region".
        importances_ : array of shape (n_terms,)
            The root mean square of each term's contributions to the training rows, or to a sample of 32,000.
    """,
    "X_additive": """
        X : array-like of shape (n_samples, n_features)
            The training rows, in memory or on Dask. NaN and None are missing values.
    """,
    "additive_weights": """
        sample_weight : array-like of shape (n_samples,), optional
            Whole numbers count as repeats of a row. Other weights say only how much each row counts beside the others.
    """,
}

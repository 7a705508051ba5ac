"""The linear models as scikit-learn estimators. They check arguments and keep results; `nearline.linear` computes.

`model.LinearModel` is what they share: a fitted plane, perhaps in one of the `bases`, whose interface is
`abstract_basis`. The sub-packages `regression` and `classification` build on it, and do not import each other.
`regression_summary` is the table that a regressor's `summary` returns, `entries` has the docstring entries that several
classes share, and `access` is what tables and pictures may use beyond the public methods.
"""

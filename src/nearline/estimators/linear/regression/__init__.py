"""The linear regressors.

`plane_regressor` reads the rows and predicts, and `inference` adds standard errors and intervals. `direct` fits from a
summary, for the classes in `least_squares`; `ridge_cv` chooses their penalty. `basis_regression` fits in a basis, which
`basis_grid` helps to choose. `gradient_descent` needs no summary.
"""

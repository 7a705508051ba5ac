"""Least squares by iterations, for sparse input that is too wide for a summary.

`iterative.solve_sparse` is the way in. It standardises the `columns` without filling them, and poses a `problem`, which
runs LSMR and checks the answer. Where columns are dependent, `minimum_norm` chooses among the equally good answers.
"""

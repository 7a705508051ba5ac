"""Least squares, with or without a ridge penalty.

`least_squares.Solver` solves from a summary, and `refinement` corrects its answer with the gradient that `residuals`
computes on the rows. `inference` and `leave_one_out` draw on the same solver. There are two routes without a summary:
`gradient_descent`, which minimises an `objective`, and the sub-package `sparse`, for input that is too wide.
`moments` has the means and spreads that give gradient descent its standard units.
"""

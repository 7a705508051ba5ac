"""The algorithms of the linear models: arrays in and arrays out, without scikit-learn.

A direct fit goes from rows, to a summary that can be merged, to a solver. The sub-packages import only downwards.
Lowest first, they are `numerics` (factorisations and extra precision), `design` (rows as a basis sees them), `summary`
and `regression`; and above those, side by side, `additive`, `fisher`, `perceptron` and `separability`.
"""

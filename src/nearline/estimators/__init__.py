"""The scikit-learn face of the algorithms: validate, call down, keep the results.

The estimators themselves are in `neighbors` and `linear`. The files here are what they share. `base` checks X and gives
each a place in a model file, `targets` checks y and the weights, and `rows` joins the three, in memory or partition by
partition. `measures` defines accuracy, R² and their standard errors, and `scores` makes the `score` methods of them.
`scorers` calls scikit-learn's scorers and splitters. `entries` has the common docstring entries.
"""

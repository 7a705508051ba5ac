"""The additive models, `AdditiveRegressor` and `AdditiveClassifier`, over `linear.additive`.

`cells` reads input that may hold text and gaps, and `survey` takes from all rows what a fit must know before it begins.
`model` has what the two classes share, and `effect` the form in which they show a term. `access` is for tables.
"""

"""The metrics: the one definition of each distance, and what each allows a search to do.

`protocol` says what a metric is, and is the place to begin. `lp` and `cosine` are searched directly; `lp_sparse` has
the bound that Lp needs on sparse rows. `weighted`, `mahalanobis` and `wrapping` are searched through a map of the rows,
whose rules are in `embedding`. `tabulated` has the metrics that offer nothing but a table of distances. `pairs`
measures chosen pairs of rows, and `names` turns a name and its parameters into a metric.

A new metric is one class, whose `traits` say which engines may serve it, and one entry in `names`.
"""

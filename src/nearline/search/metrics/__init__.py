"""The metrics: the one definition of each distance, and what each allows a search to do.

`protocol` says what a metric is, and is the place to begin. `lp`, `periodic`, `cosine`, `correlation` and
`inner_product` are searched directly; `lp_sparse` has the bound that Lp needs on sparse rows. Those in `embedded` are
searched through a map of the rows. `tabulated` has the metrics that offer a table of distances, and at most a count of
bits besides. `pairs` measures chosen pairs of rows, and `names` turns a name and its parameters into a metric.

A new metric is one class, whose `traits` say which engines may serve it, and one entry in `names`.
"""

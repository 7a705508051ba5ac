"""The design matrix: the user's rows, expanded in a basis φ a block at a time, and never held whole.

`design.Design` is what the other sub-packages use. It hands out chunks of features, and evaluates a fitted
`plane.Plane` at its rows, through `sparse_projection` if they are sparse. `expansions` has each basis as kernels see
it. `powers` builds the polynomial bases for given data, and `centers` places the Gaussian ones.
"""

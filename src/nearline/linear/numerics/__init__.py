"""Numerical tools that know nothing of models.

`dense` calls LAPACK's factorisations so that they can be interrupted, and `symmetric` has some for loops that must
keep to NumPy's BLAS. `extended` has arithmetic beyond float64: twice its precision for kernels, exact fractions for a
few small sums, and lengths that do not overflow.
"""

"""Additive models: a curve for each column of numbers, an effect for each category, and surfaces for some pairs.

An `axes.Axis` cuts one column into *slots*: knots, between which a curve is straight, or categories. A *term* is one
axis or the product of two, and has a coefficient for each slot. A row touches at most four slots of a term, so `design`
is sparse and its cross-products are cheap. `prior` turns the slots into *modes*, from smooth to rough, whose
coefficients are independent beforehand. Their variances are sums of a few *components* for each term.

`families` has the losses. `summary` adds up a loss, its gradient and its curvature over rows, in a form that can be
merged. `posterior` solves from that, and `evidence` alternates between the best coefficients and the variances under
which the data are likeliest. `pruning` tells effects from chance, `screening` finds the columns and pairs that are
worth a term, and `growth` builds a model from them on a sample. `fitting` is the way in, and its result is an
`effects.Effects`.
"""

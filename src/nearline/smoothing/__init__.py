"""Weighted averages of a row's nearest neighbours, under a metric that is learnt for them. Arrays in and arrays out.

A metric here is Euclidean, with a weight for each column. `descent` learns such weights by stochastic gradient, on rows
that `inner_folds` holds out and finds neighbours for. It has two users.

`column_weights` learns the metric for a plain average of the neighbours' targets, as in k-NN.

`correction` adds to another model's scores what the nearest training rows say of its errors, and `correction_fitting`
learns how. `placements` turns columns into coordinates for it, and `responses` says how scores relate to targets. The
neighbours' weights come from `kriging`, whose small matrices are solved side by side in `lanes`.
"""

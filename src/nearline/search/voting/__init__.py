"""From an index to a prediction.

`voters` finds the rows that vote on each query, where some rows may not, and ties may widen the vote. `weights` says
how much each counts by its distance. `votes` turns the weighted targets into classes, means and quantiles.
"""

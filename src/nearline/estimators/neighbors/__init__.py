"""The nearest-neighbour estimators.

An estimator checks its input and holds two things: a source of neighbours (`sources`), which is local or sharded over a
cluster, and the targets of its rows (`voting`). A method describes what it wants, and the source carries that out.

`base` is the holding. `queries` adds the methods that list neighbours, and `classification` and `regression` add those
that predict. The public classes put one of each together: they are in `knn`, `radius`, `unsupervised` and `selection`,
which chooses k with the help of `validation`. `entries` has their common docstring entries, and `access` what tables
need beyond the public methods.
"""

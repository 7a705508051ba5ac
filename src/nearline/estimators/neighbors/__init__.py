"""The nearest-neighbour estimators.

An estimator checks its input and holds two things: a source of neighbours (`sources`), which is local or sharded over a
cluster, and the targets of its rows (`voting`). A method describes what it wants, and the source carries that out.

`base` has the class that holds those two. `queries` adds the methods that list neighbours, and `classification` and
`regression` add those that predict. The public classes combine these. They are in `knn`, `radius`, `unsupervised` and
`selection`, which chooses k with the help of `validation`. `learned_metric` has a transformer to go before them.
`entries` has the text for each `$name` in the docstrings, and `access` has what tables need beyond the public methods.
"""

"""The index: what other packages hold, and the one place where rows and queries are validated.

`index` has the class, and `validation` its checks. Behind them every input is valid, and goes to a `Searcher`, which
`searcher` defines. That is a planner of `engines`, or several for an index that has grown (`growing`), if need be
behind `densifying`, for sparse queries on dense rows. `searcher` also turns radius searches into whole answers.
`saving` puts dense rows into a model file, and checks them when they come back.
"""

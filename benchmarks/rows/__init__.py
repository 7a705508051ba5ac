"""The rows of the benchmark, in groups. Each group makes its data and yields its rows, with the peers of `peers`.

A new group is a function that is listed in its module's `GROUPS`.
"""

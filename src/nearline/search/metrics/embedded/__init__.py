"""The metrics that are searched through a map of the rows, under which a plain Lp search bounds them.

`embedding` has the rules of such a map. `weighted`, `mahalanobis` and `haversine` have the metrics.
"""

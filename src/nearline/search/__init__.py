"""Exact nearest-neighbour search, arrays in and arrays out. Other packages use only the names that are listed here.

`make_metric` makes a metric, and `Index` searches some rows under it. A call to an index is validated once, in
`indexes`. It then goes to the planner in `engines`, which gives it to the cheapest engine that the metric allows.
The two main engines rest on `tree` and on `scan`, and the scan rests on `filters`. All of them measure with `metrics`
and collect into `results`. `voting` lies on top of the index, and turns neighbours into predictions.
`KeyedIndex`, in `keyed`, is the index whose rows have ids, and come and go.

Importing this package loads neither SciPy nor scikit-learn: SciPy is imported where sparse rows or its metrics are met.
"""

from nearline.search.engines.protocol import Algorithm
from nearline.search.indexes.index import Index
from nearline.search.indexes.saving import restored_dense_rows, saved_dense_rows
from nearline.search.keyed.index import IndexLayout, KeyedIndex, RowFilter
from nearline.search.keyed.merging import NO_INTEGER_ID
from nearline.search.keyed.segment import KeyedRows
from nearline.search.metrics.names import METRIC_PARAMETERS, make_metric
from nearline.search.metrics.protocol import Metric
from nearline.search.results.candidates import Candidates
from nearline.search.results.neighbourhoods import Neighbourhoods
from nearline.search.results.selection import NO_GROUP, UNKNOWN_GROUP
from nearline.search.voting.voters import EligibleRows
from nearline.search.voting.votes import WeightedNeighbors
from nearline.search.voting.weights import distance_weights

__all__ = [
    "METRIC_PARAMETERS",
    "NO_GROUP",
    "NO_INTEGER_ID",
    "UNKNOWN_GROUP",
    "Algorithm",
    "Candidates",
    "EligibleRows",
    "Index",
    "IndexLayout",
    "KeyedIndex",
    "KeyedRows",
    "Metric",
    "Neighbourhoods",
    "RowFilter",
    "WeightedNeighbors",
    "distance_weights",
    "make_metric",
    "restored_dense_rows",
    "saved_dense_rows",
]

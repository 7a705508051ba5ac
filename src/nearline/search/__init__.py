"""Exact nearest-neighbour search, arrays in and arrays out. Other packages use only the names that are listed here."""

from nearline.search.indexes.door import Index
from nearline.search.indexes.index import Algorithm
from nearline.search.indexes.names import METRIC_PARAMETERS, Metric, make_metric
from nearline.search.results.candidates import Candidates
from nearline.search.results.neighbourhoods import Neighbourhoods
from nearline.search.voting.voters import EligibleRows
from nearline.search.voting.votes import WeightedNeighbors, distance_weights

__all__ = [
    "METRIC_PARAMETERS",
    "Algorithm",
    "Candidates",
    "EligibleRows",
    "Index",
    "Metric",
    "Neighbourhoods",
    "WeightedNeighbors",
    "distance_weights",
    "make_metric",
]

"""Counting the pairs of points within each of several distances, without holding them all."""

from dataclasses import dataclass

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import thread_count
from nearline.search import Index, Metric, Neighbourhoods

# With more radii than this, one search for the largest costs less than a count for each.
_MOST_COUNTS = 32


@dataclass(frozen=True)
class PairCounter:
    """The pairs of one of `points` and one row of `index`. Each counts as the product of the weights that there are."""

    points: Array
    point_weights: Array | None
    index: Index | None  # None if there are no rows
    row_weights: Array | None
    metric: Metric

    def counts(self, radii: Array, *, cumulative: bool) -> Array:
        """For each of a vector of radii, the pairs within it, or unless `cumulative` those beyond the one before."""
        if len(radii) == 1:
            return self._bins(radii)
        edges, firsts, places = np.unique(radii, return_index=True, return_inverse=True)
        bins = self._bins(edges)
        if cumulative:
            return bins.cumsum()[places]
        is_first = firsts[places] == np.arange(len(places))  # a repeated radius has an empty bin
        return np.where(is_first, bins[places], 0)

    def _bins(self, edges: Array) -> Array:
        """The pairs at a distance in each (edges[i − 1], edges[i]]. The edges increase."""
        is_weighted = self.point_weights is not None or self.row_weights is not None
        bins = np.zeros(len(edges), np.float64 if is_weighted else np.intp)
        if self.index is None or not len(edges) or edges[-1] < 0:
            return bins
        threads = thread_count(None)
        if not is_weighted and len(edges) <= _MOST_COUNTS:
            for i in np.flatnonzero(edges >= 0):
                bins[i] = self.index.count_within(
                    self.points, edges[i], threads=threads, metric=self.metric
                ).sum()
            return np.diff(bins, prepend=0) if len(bins) > 1 else bins
        parts = self.index.within_parts(
            self.points, edges[-1], threads=threads, by_row=True, metric=self.metric
        )
        for span, found in parts:
            products = self._products(span, found) if is_weighted else None
            bins += np.bincount(np.searchsorted(edges, found.distances), products, len(edges))
        return bins

    def _products(self, span: slice, found: Neighbourhoods) -> Array:
        """The weight of each pair that a span of the points has."""
        products = np.ones(len(found.rows))
        if self.point_weights is not None:
            products *= self.point_weights[span.start + found.owners()]
        if self.row_weights is not None:
            products *= self.row_weights[found.rows]
        return products

"""What a search is asked, once it has been validated."""

from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.search.results.selection import ALL_ROWS, RowSelection


class NearestRequest(NamedTuple):
    """A search for the k nearest selected rows of each query, at a distance of up to `max_distance`."""

    queries: Any  # dense or sparse
    metric: Any  # it has the methods that its traits promise, for which the engine has asked
    threads: int
    k: int
    max_distance: float
    selection: RowSelection = ALL_ROWS

    def for_queries(self, places: slice | Array) -> "NearestRequest":
        """The same request for some of the queries."""
        return self._replace(
            queries=_taken(self.queries, places), selection=self.selection.for_queries(places)
        )


class RadiusRequest(NamedTuple):
    """A search for all selected rows at a distance of up to each query's radius."""

    queries: Any
    metric: Any
    threads: int
    radii: Array
    counts_only: bool = False  # then the engine may leave out the rows and distances
    selection: RowSelection = ALL_ROWS

    def for_queries(self, places: slice | Array) -> "RadiusRequest":
        """The same request for some of the queries."""
        return self._replace(
            queries=_taken(self.queries, places),
            radii=frozen(self.radii[places]),
            selection=self.selection.for_queries(places),
        )


def _taken(queries: Any, places: slice | Array) -> Any:
    return frozen(queries[places]) if isinstance(queries, np.ndarray) else queries[places]

"""What every kind of index offers."""

import math
from typing import Any

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.search.neighbourhoods import Neighbourhoods, check_size

__all__ = ["Neighbourhoods", "Searcher"]


class Searcher:
    """Exact search over rows that it owns. `name` is what an error calls the queries."""

    shape: tuple[int, int]

    def rows(self) -> Any:
        """The data, read-only, in the type in which it is stored."""
        raise NotImplementedError

    def nearest(
        self, queries: Any, k: int, metric: Any, threads: int, within: float = math.inf, name: str = "X"
    ) -> tuple[Array, Array]:
        """Distances and row numbers, both (queries, k), of the k nearest rows at a distance of up to `within`.

        Where there are too few, the rest is (inf, number of rows).
        """
        raise NotImplementedError

    def within(
        self, queries: Any, radii: Any, metric: Any, threads: int, by_row: bool = False, name: str = "X"
    ) -> Neighbourhoods:
        """The rows at a distance of up to each query's radius, by (distance, row), or by row without distances."""
        raise NotImplementedError

    def count_within(self, queries: Any, radii: Any, metric: Any, threads: int, name: str = "X") -> Array:
        """How many rows `within` would give for each query."""
        radii, size = self._radii(radii, queries.shape[0]), max(1, (1 << 22) // self.shape[0])
        spans = (slice(start, start + size) for start in range(0, len(radii), size))
        counts = [
            np.diff(self.within(queries[s], radii[s], metric, threads, True, name).starts) for s in spans
        ]
        return np.concatenate([np.empty(0, np.int64), *counts])

    def nearest_others(
        self, span: slice, data: Any, k: int, metric: Any, threads: int
    ) -> tuple[Array, Array]:
        """As `nearest`, for the index's own rows `data[span]`, each leaving out itself but not its copies."""
        distances, rows = self.nearest(data[span], k + 1, metric, threads)
        others = rows != np.arange(*span.indices(data.shape[0]))[:, None]
        others[others.all(axis=1), -1] = False  # crowded out by earlier copies
        return distances[others].reshape(-1, k), rows[others].reshape(-1, k)

    def within_others(self, data: Any, radius: Any, metric: Any, threads: int) -> Neighbourhoods:
        """As `within`, for all of the index's own rows, each leaving out itself."""
        found = self.within(data, radius, metric, threads)
        return found.keeping(found.rows != found.owners())

    def _check_shape(self, queries: Any, k: int, name: str) -> None:
        if queries.ndim != 2 or queries.shape[1] != self.shape[1]:
            raise ValueError(f"{name} must have {self.shape[1]} columns; its shape is {queries.shape}")
        if not 1 <= k <= self.shape[0]:
            raise ValueError(f"k must be between 1 and the {self.shape[0]} rows; got {k}")
        check_size(queries.shape[0] * k)

    def _radii(self, radii: Any, queries: int) -> Array:
        radii = np.broadcast_to(np.asarray(radii, np.float64) + 0.0, queries)  # never −0.0
        if not (radii >= 0).all():
            raise ValueError("a radius must be a number of at least 0")
        return frozen(radii)

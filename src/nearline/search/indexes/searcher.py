"""What every kind of index offers."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, frozen, real_array
from nearline.runtime.errors import NearlineError
from nearline.search.results import neighbourhoods
from nearline.search.results.neighbourhoods import Neighbourhoods, check_size

# Neighbours held at a time by work that needs only a summary of them, so that memory stays near 100 MB.
PART_SIZE = 1 << 21
# The size of a radius answer is first judged on one query in 64, and on at most 64.
_JUDGED = 64
_SURPRISE = 40  # an answer within the limit is refused with a chance below e⁻⁴⁰ at each look


def without_own(distances: Array, rows: Array, first: int) -> tuple[Array, Array]:
    """From the k + 1 nearest of the rows from `first` on, the k nearest others."""
    others = rows != np.arange(first, first + len(rows))[:, None]
    others[others.all(axis=1), -1] = False  # crowded out by earlier copies
    return distances[others].reshape(len(rows), -1), rows[others].reshape(len(rows), -1)


def warn_of_overflow(distances: Array) -> None:
    """For the distances of the k nearest rows, found without an upper bound."""
    if (distances[0, -1] if len(distances) == 1 else distances[:, -1].max(initial=0)) == math.inf:
        warn("some distances exceed the range of float64 and count as tied; scale the data down or raise p")


class Searcher:
    """Exact search over rows that it owns. `name` is what an error calls the queries."""

    shape: tuple[int, int]
    takes_sparse = False  # queries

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
        """The rows at a distance of up to each query's radius, by (distance, row), or by row."""
        raise NotImplementedError

    def all_within(
        self, queries: Any, radii: Any, metric: Any, threads: int, by_row: bool = False, name: str = "X"
    ) -> Neighbourhoods:
        """As `within`, for any number of queries: an answer too large to hold is refused before it is gathered."""
        neighbours = 0.0
        with suppress(ValueError):  # left to `within`, whose message has the query's own number
            neighbours = self._excess(queries, radii, metric, threads)
        check_size(neighbours)
        return self.within(queries, radii, metric, threads, by_row, name)

    def _excess(self, queries: Any, radii: Any, metric: Any, threads: int) -> float:
        """The estimated size of the answer, where that is surely past the limit, and otherwise 0.

        Queries are counted in random order. None has more neighbours than there are rows, so Chernoff's bound limits
        the chance that an answer within the limit would start with so many.
        """
        count, most = queries.shape[0], neighbourhoods.MOST_NEIGHBOURS
        if count * self.shape[0] <= most:
            return 0
        radii, order = self._radii(radii, count), np.random.default_rng(0).permutation(count)
        done = total = 0
        while total <= most:
            sample = order[done : 2 * done or min(_JUDGED, -(-count // _JUDGED))]
            total += int(self.count_within(queries[sample], radii[sample], metric, threads).sum())
            done += len(sample)
            share = most * done / count
            if total <= share:
                return 0
            if total * math.log(total / share) - total + share > _SURPRISE * self.shape[0]:
                break
        return total * count / done

    def count_within(self, queries: Any, radii: Any, metric: Any, threads: int, name: str = "X") -> Array:
        """How many rows `within` would give for each query."""
        counts = (np.diff(found.starts) for _, found in self.within_parts(queries, radii, metric, threads))
        return np.concatenate([np.empty(0, np.int64), *counts])

    def within_parts(
        self, queries: Any, radii: Any, metric: Any, threads: int, by_row: bool = False
    ) -> Iterator[tuple[slice, Neighbourhoods]]:
        """As `within`, for one span of the queries after another, each sized by the density of the last."""
        radii, start, size = self._radii(radii, queries.shape[0]), 0, max(1, PART_SIZE // self.shape[0])
        while start < len(radii):
            span = slice(start, min(start + size, len(radii)))
            yield span, (found := self.within(queries[span], radii[span], metric, threads, by_row))
            start, size = (
                span.stop,
                max(1, min(16 * size, size * PART_SIZE // (1 + len(found.rows)), PART_SIZE)),
            )

    def nearest_others(self, data: Any, k: int, metric: Any, threads: int) -> tuple[Array, Array]:
        """As `nearest`, for the index's own rows `data`, each leaving out itself but not its copies."""
        return without_own(*self.nearest(data, k + 1, metric, threads), 0)

    def within_others(
        self, data: Any, radius: Any, metric: Any, threads: int, by_row: bool = False
    ) -> Neighbourhoods:
        """As `within`, for the index's own rows `data`, each leaving out itself."""
        found = self.all_within(data, radius, metric, threads, by_row)
        return found.keeping(found.rows != found.owners())

    def _check_shape(self, queries: Any, k: int, name: str) -> None:
        if queries.ndim != 2 or queries.shape[1] != self.shape[1]:
            raise NearlineError(f"{name} must have {self.shape[1]} columns; its shape is {queries.shape}")
        if not 1 <= k <= self.shape[0]:
            raise NearlineError(f"k must be between 1 and the {self.shape[0]} rows; got {k}")
        check_size(queries.shape[0] * k)

    def _radii(self, radii: Any, queries: int) -> Array:
        radii = real_array(radii, "radius").astype(np.float64) + 0.0  # never −0.0
        if radii.shape not in ((), (1,), (queries,)):
            raise NearlineError(
                f"give one radius, or one for each of the {queries} queries; got {radii.shape}"
            )
        if not (radii >= 0).all():
            raise NearlineError("a radius must be a number of at least 0")
        return frozen(np.broadcast_to(radii, queries))

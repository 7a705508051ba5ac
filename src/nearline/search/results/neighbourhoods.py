"""An answer in which each query has its own number of neighbours, and the limit on the size of any answer."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, LimitError

# The most neighbours in one answer: 8 GB of distances and row numbers.
MOST_NEIGHBOURS = 1 << 29


class Neighbourhoods(NamedTuple):
    """The neighbours of some queries, laid end to end. Query i has the entries from `starts[i]` to `starts[i + 1]`."""

    starts: Array
    distances: Array
    rows: Array

    @classmethod
    def of_table(cls, distances: Array, rows: Array) -> "Neighbourhoods":
        """The neighbourhoods in two arrays of shape (queries, k)."""
        return cls(np.arange(0, rows.size + 1, rows.shape[1]), distances.ravel(), rows.ravel())

    @classmethod
    def empty(cls, queries: int) -> "Neighbourhoods":
        """No neighbours, for this many queries."""
        return cls(np.zeros(queries + 1, np.int64), np.empty(0), np.empty(0, np.int64))

    @classmethod
    def of_parts(cls, parts: "Sequence[tuple[Array, Neighbourhoods]]") -> "Neighbourhoods":
        """The neighbourhoods of all queries, from parts that each give the numbers of some queries and theirs."""
        if len(parts) == 1:
            [(_, found)] = parts
            return found
        owners = np.concatenate([places[found.owners()] for places, found in parts])
        order = np.argsort(owners, kind="stable")
        queries = sum(len(places) for places, _ in parts)
        return cls(
            starts=np.searchsorted(owners[order], np.arange(queries + 1)),
            distances=np.concatenate([found.distances for _, found in parts])[order],
            rows=np.concatenate([found.rows for _, found in parts])[order],
        )

    @staticmethod
    def check_size(neighbours: float) -> None:
        """Refuse an answer that is too large to hold."""
        if neighbours > MOST_NEIGHBOURS:
            raise LimitError(
                f"the answer would hold over {MOST_NEIGHBOURS:,} neighbours; "
                "ask for fewer, or for fewer queries at a time"
            )

    def require(self, k: int) -> None:
        """Refuse if some query has fewer than k neighbours."""
        fewest = int(np.diff(self.starts).min(initial=k))
        if fewest < k:
            raise too_few(k, fewest)

    def table(self, k: int) -> tuple[Array, Array]:
        """The distances and rows in the shape (queries, k), where every query has k entries."""
        return self.distances.reshape(-1, k), self.rows.reshape(-1, k)

    def table_of_others(self, k: int, first_row: int = 0) -> tuple[Array, Array]:
        """The table of each query's k nearest other rows, where it has k + 1 entries.

        The queries are themselves the rows from `first_row` on. Each leaves out itself, but not its copies.
        """
        distances, rows = self.table(k + 1)
        others = rows != np.arange(first_row, first_row + len(rows))[:, None]
        others[others.all(axis=1), -1] = False  # the query itself was crowded out by earlier copies
        return distances[others].reshape(len(rows), k), rows[others].reshape(len(rows), k)

    def by_row(self) -> "Neighbourhoods":
        """The same neighbourhoods, each sorted by row number."""
        order = np.lexsort((self.rows, self.owners()))
        return Neighbourhoods(self.starts, self.distances[order], self.rows[order])

    def owners(self) -> Array:
        """The query of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def keeping(self, mask: Array) -> "Neighbourhoods":
        """The neighbourhoods with only the entries in `mask`."""
        starts = np.concatenate([[0], np.cumsum(mask)])[self.starts]
        return Neighbourhoods(starts, self.distances[mask], self.rows[mask])

    def split(self, values: Array) -> Array:
        """An object array that holds, for each query, its part of `values`, which has one value for each entry."""
        parts = (values[start:stop] for start, stop in pairwise(self.starts.tolist()))
        return np.fromiter(parts, object, len(self.starts) - 1)


def too_few(k: int, found: int) -> DataError:
    """The error for a query that needs k neighbours, and has only `found` rows to choose from."""
    return DataError(
        f"{k} neighbors per samples are required, but some have only {found} to choose from; lower n_neighbors. "
        "Rows of weight 0, and those that a precomputed graph leaves out, do not count"
    )

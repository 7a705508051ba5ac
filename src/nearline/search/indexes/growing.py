"""An index that takes more rows at amortised cost: a few indexes of falling size, merged as they fill up."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from nearline.runtime.arrays import Array
from nearline.search.indexes.searcher import Searcher
from nearline.search.results.nearest import merge
from nearline.search.results.neighbourhoods import Batch, Gatherer, Neighbourhoods

# Each part has at least this many times the rows of the next, so a row is rebuilt O(log n) times.
_RATIO = 4
_SMALLEST_PART = 256  # below this, building costs less than one more part costs a query


class GrowingIndex(Searcher):
    """The rows of `parts`, numbered one part after another."""

    def __init__(self, parts: Sequence[Searcher]) -> None:
        self.parts, self.takes_sparse = parts, parts[0].takes_sparse
        *self._firsts, count = np.cumsum([0, *(part.shape[0] for part in parts)]).tolist()
        self.shape = (count, parts[0].shape[1])

    def rows(self) -> Any:
        return _stacked([part.rows() for part in self.parts])

    def nearest(
        self, queries: Any, k: int, metric: Any, threads: int, within: float = math.inf, name: str = "X"
    ) -> tuple[Array, Array]:
        self._check_shape(queries, k, name)
        answers = []
        for first, part in zip(self._firsts, self.parts, strict=True):
            distances, rows = part.nearest(queries, min(k, part.shape[0]), metric, threads, within, name)
            answers.append((distances, np.where(rows < part.shape[0], first + rows, self.shape[0])))
        return merge(answers, k)

    def within(
        self, queries: Any, radii: Any, metric: Any, threads: int, by_row: bool = False, name: str = "X"
    ) -> Neighbourhoods:
        pairs, gatherer = [], Gatherer(queries.shape[0], True, by_row)
        for first, part in zip(self._firsts, self.parts, strict=True):
            found = part.within(queries, radii, metric, threads, by_row, name)
            pairs.append((found.owners(), found.distances, first + found.rows))
        gatherer.add(Batch.of_pairs(np.arange(queries.shape[0]), pairs))
        return gatherer.result(threads)


def extended(index: Searcher, more: Searcher, build: Callable[[Any], Searcher]) -> Searcher:
    """A new index with the rows of `more` after those of `index`, which is left as it was."""
    parts, blocks = list(index.parts) if isinstance(index, GrowingIndex) else [index], [more]
    while parts and parts[-1].shape[0] < max(
        _SMALLEST_PART, _RATIO * sum(block.shape[0] for block in blocks)
    ):
        blocks.insert(0, parts.pop())
    parts.append(build(_stacked([block.rows() for block in blocks])) if len(blocks) > 1 else more)
    return GrowingIndex(parts) if len(parts) > 1 else parts[0]


def _stacked(blocks: list[Any]) -> Any:
    return sparse.vstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.concatenate(blocks)

"""What the tree and the scan cost, in nanoseconds on one core.

The figures are fitted to `benchmarks/sweep.py`. Only their ratios matter, and only to speed. The tree's cost depends
on how many nodes and leaves a query visits, which no formula in the shape of the data predicts: that is counted on
the queries themselves.
"""

import math

from nearline.search.filters.cascade import row_cycles
from nearline.search.metrics.reference import Lp, Minkowski
from nearline.search.scan.scan import LARGEST_BATCH

# Beyond this many values a tree no longer fits the cache, and a visit waits for memory.
_CACHED_VALUES = 1 << 19
# With so few columns the tree wins on any data.
FEW_COLUMNS = 4
_CYCLE = 0.4


def tree_wins_on_uniform_data(rows: int, columns: int) -> bool:
    """Uniform data is the tree's worst case."""
    return columns <= 3 + math.log2(rows) / 3


def build(rows: int, columns: int) -> float:
    """Building a tree."""
    return 100_000 + rows * (110 + 6 * columns)


def tree_search(rows: int, columns: int, queries: int, k: int, visits: float) -> float:
    """Searching a tree, at `visits` nodes and leaves for a query."""
    visit = (50 + 6 * columns) * (1 if rows * columns <= _CACHED_VALUES else 1.8)
    return queries * (visits * visit + 1.3 * k * _insertion(k))


def scan_search(rows: int, columns: int, queries: int, k: int, metric: Lp) -> float:
    """Scanning: a fixed cost, encoding the rows, the tiles, and the rows that enter a list."""
    batches = -(-queries // LARGEST_BATCH)
    scoring = batches * rows * min(row_cycles(metric, columns, -(-queries // batches)).values()) * _CYCLE
    measuring = columns * (15 if isinstance(metric, Minkowski) else 0.4)
    return (
        200_000 + scoring + queries * (k + 4) * (0.7 + math.log(1 + rows / k)) * (_insertion(k) + measuring)
    )


def _insertion(k: int) -> float:
    return 40 + min(k, 100) / 5

"""What the tree and the scan cost, in nanoseconds on one core.

The figures are fitted to `benchmarks/sweep.py`. Only their ratios matter, and only to speed. The tree's cost depends
on how many nodes and leaves a query visits, which no formula in the shape of the data predicts: that is counted on
the queries themselves.
"""

import math

from nearline.search.ladder import PLAIN_CYCLES, pair_cycles, rules_for
from nearline.search.metrics import Lp, Minkowski
from nearline.search.scan import MOST_DIRECT, PANEL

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
    return queries * (visits * visit + k * _insertion(k))


def scan_search(rows: int, columns: int, queries: int, k: int, metric: Lp) -> float:
    """Scanning: a fixed cost, encoding the rows, the tiles, and the rows that enter a list."""
    entries = queries * (k + 4) * math.log(1 + rows / k) * (_insertion(k) + columns / 2)
    if queries <= MOST_DIRECT:
        return 30_000 + queries * rows * (4 + columns / 2) + entries / 2
    rules = rules_for(metric, columns)
    pair = pair_cycles(type(rules[0]), columns) if rules else 1 + columns * PLAIN_CYCLES
    powers = entries * columns / 4 if isinstance(metric, Minkowski) else 0
    return (
        300_000
        + rows * (25 + columns / 2) * (1 + queries // 2048)
        + max(queries, PANEL) * rows * pair * _CYCLE
        + entries
        + powers
    )


def _insertion(k: int) -> float:
    return 50 + min(k, 200) / 2

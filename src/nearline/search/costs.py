"""What the tree and the scan cost, in nanoseconds on one core.

The figures are fitted to `benchmarks/chooser.py` on a 2.8 GHz AMD Zen 3. Only their ratios matter, and only
to speed. The tree's cost depends on how many nodes and leaves a query visits, which no formula in the
shape of the data predicts: that is counted on the queries themselves.
"""

import math

from nearline.search.metrics import Euclidean, Lp, Minkowski

# Beyond this many values a tree no longer fits the cache, and a visit waits for memory.
_CACHED_VALUES = 1 << 19
# With so few columns the tree wins on any data.
FEW_COLUMNS = 4


def tree_wins_on_uniform_data(rows: int, columns: int) -> bool:
    """Uniform data is the tree's worst case. The scan overtook it at 8, 9 and 11 columns for 2,000, 30,000
    and 500,000 rows."""
    return columns <= 5 + math.log2(rows) / 3


def build(rows: int, columns: int) -> float:
    """Building a tree."""
    return 100_000 + rows * (100 + 6 * columns)


def tree_search(rows: int, columns: int, queries: int, k: int, visits: float) -> float:
    """Searching a tree, at `visits` nodes and leaves for a query."""
    visit = (60 + 6 * columns) * (1 if rows * columns <= _CACHED_VALUES else 2)
    return queries * (visits * visit + k * _insertion(k))


def scan_search(rows: int, columns: int, queries: int, k: int, metric: Lp) -> float:
    """Scanning: a fixed cost, the conversion of the rows, the tiles, and the rows that enter a list."""
    column = 0.024 if isinstance(metric, Euclidean) else 0.1 if isinstance(metric, Minkowski) else 0.055
    tiles = max(queries, 16) * rows * (0.22 + column * columns)
    return 150_000 + rows * (6 + columns) + tiles + queries * k * math.log(1 + rows / k) * _insertion(k)


def _insertion(k: int) -> float:
    return 50 + min(k, 200) / 2

"""The bound that excludes sparse rows under an Lp metric, from the columns that they share with the query.

With t(v) = |v|^p, a column that only one side uses adds just that side's term. So

    Σ t(x − q) = Σ t(x) + Σ t(q) + Σ_shared (t(x − q) − t(x) − t(q)),

where the first two sums on the right are the *sizes* of the row and the query.

If no row has over m entries, rounding changes the right side by less than (2m + 2p + 8) 2^-53 of its positive terms
twice over, and the reference distance's p-th power by (2m + 1 + 745p) 2^-53. The positive terms are shrunk, and the
limit grown, by `slack`, which is over ten times that. TINY covers underflow, and a pair that might overflow is always
measured. So is every pair once the slack reaches a half, as it does for p = ∞.
"""

from typing import NamedTuple

from nearline.runtime.kernels.compile import inline, methods, outline
from nearline.search.metrics.protocol import TINY

MOST_SLACK = 0.5


def sparse_slack(p: float, entries: int) -> float:
    """The relative allowance for rounding, where a row and a query have at most this many entries between them."""
    return (entries + 1024 * (1 + p)) * 2.0**-46


@methods
class LpSparseBound(NamedTuple):
    """The `SparseBound` of an Lp metric. Its limit is the most that Σ t(x − q) can be."""

    p: float
    slack: float

    @classmethod
    def of(cls, p: float, entries: int) -> "LpSparseBound":
        return cls(p, sparse_slack(p, entries))

    def size_term(self, value: float) -> float:
        return _term(value, self.p)

    def shared_term(self, x: float, q: float) -> float:
        return _term(x - q, self.p) * (1 - self.slack) - _term(x, self.p) - _term(q, self.p)

    def exclusion_limit(self, distance: float) -> float:
        return _term(distance + TINY, self.p) * (1 + self.slack) + TINY

    def excludes(self, row_size: float, query_size: float, shared: float, limit: float) -> bool:
        sizes = row_size + query_size
        return sizes * (1 - self.slack) + shared > limit and sizes < 2.0**1000 and self.slack < MOST_SLACK


@inline
def _term(value: float, p: float) -> float:
    if p == 2:
        return value * value
    if p == 1:
        return abs(value)
    return _power(abs(value), p)


@outline
def _power(value: float, p: float) -> float:
    """Left as a call, so that the compiler does not work it out ahead of the test of p."""
    return value**p

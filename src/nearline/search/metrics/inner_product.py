"""The inner product as a distance, −x·q, so that the nearest row has the largest product."""

from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.kernels.compile import methods
from nearline.runtime.simd import Vector, fill, store
from nearline.search.metrics.protocol import GROUP, Collector, MetricTraits, Point

# No sum of 2^23 products of such values overflows, so no distance is undefined.
_LARGEST_VALUE = 1e150


def _check_size(values: Any) -> None:
    stored = values if isinstance(values, np.ndarray) else values.data
    could_be_larger = stored.dtype.kind == "f" and stored.itemsize >= 8 and stored.size
    if could_be_larger and (largest := max(stored.max(), -stored.min())) > _LARGEST_VALUE:
        raise DataError(
            f"inner_product takes values of up to ±{_LARGEST_VALUE:g}, so that no sum overflows; "
            f"got {largest:.3g}. Scale the data down"
        )


_TRAITS = MetricTraits(
    is_measured=True,
    has_group_sums=True,
    has_sparse_bound=True,
    is_inner_product=True,
    zero_query_distance=0.0,
    check_domain=_check_size,
)


@methods
class InnerProduct(NamedTuple):
    """The distance 0 − Σ x_j q_j, which is never −0. It is its own `GroupSums` and `SparseBound`.

    On sparse rows the shared sum is the reference sum itself, without its zeros, so the bound needs no slack.
    """

    unused: int = 0  # Numba cannot call a method of a tuple without fields

    @property
    def traits(self) -> MetricTraits:
        return _TRAITS

    @property
    def group_sums(self) -> "InnerProduct":
        return self

    def sparse_bound(self, entries: int) -> "InnerProduct":
        return self

    def measure(self, point: Point, query: Array) -> float:
        product = 0.0
        for j in range(len(query)):
            product += point.at(j) * query[j]
        return 0.0 - product

    def norm_radius(self, distance: float) -> float:
        return distance

    def first_sums(self, data: Array, starts: Array, query: Array) -> Any:
        return fill(0.0, GROUP, 1)

    def with_column(self, sums: Any, values: Vector, q: float) -> Any:
        return sums + values * q

    def offer_group(
        self, sums: Any, scratch: Array, data: Array, rows: Array, query: Array, found: Collector
    ) -> None:
        store(scratch, 0, 0.0 - sums)
        for i in range(len(rows)):
            if scratch[i] <= found.worst():
                found.offer(scratch[i], rows[i])

    def size_term(self, value: float) -> float:
        return 0.0

    def shared_term(self, x: float, q: float) -> float:
        return x * q

    def exclusion_limit(self, distance: float) -> float:
        return distance

    def excludes(self, row_size: float, query_size: float, shared: float, limit: float) -> bool:
        return -shared > limit

"""What a metric is. Code outside this folder asks a metric's `traits` what it allows, and never asks for its class.

A built-in metric has one *reference distance*, `measure`, which every search returns bit for bit. Its arithmetic is
float64, its sums run from the first column to the last, and nothing is fused. All else that a metric offers only helps
a search to pass over rows that are provably too far.

Metrics are named tuples, so that kernels can take them and call their methods at no cost.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, methods
from nearline.runtime.simd import (
    Vector,
    as_double,
    load_rows,
    maximum,
    minimum,
    prefetch,
    transposed,
    unstacked,
)

# A sum of powers below TINY may have lost digits to underflow, and is taken again on scaled differences.
TINY = 2.0**-900
# Rows that are measured together, one in each lane of a vector.
GROUP = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class MetricTraits:
    """What a metric allows. Most traits promise the methods of one of the protocols below."""

    is_measured: bool = False  # it is a `MeasuredMetric`
    is_additive: bool = False  # it is an `AdditiveMetric`
    prunes_boxes: bool = False  # it is additive, and tightly enough for a tree to be of use
    has_group_sums: bool = False  # it is a `ScannedMetric`
    has_sparse_bound: bool = False  # it is a `SparseMetric`
    has_embedding: bool = False  # it is an `EmbeddedMetric`, of `embedding`
    is_tabulated: bool = False  # it is a `TableMetric`, of `tabulated`
    is_precomputed: bool = False  # each query is its own row of distances

    filter_norm: float | None = None  # 1, 2 or ∞ for a `FilteredMetric`: the norm in which filters bound it
    ignores_length: bool = False  # the filters are to take the rows as unit vectors
    takes_off_mean: bool = False  # and before that, to take each row's own mean off it
    is_inner_product: bool = (
        False  # the distance is −x·q, so it may be negative, and the filters bound it as such
    )
    # Set if, on rows of 0 and 1, the distance is the number of columns that differ over the number of these columns.
    bit_divisor: Literal["all", "not both 0"] | None = None
    zero_query_distance: float | None = None  # set if a query of zeros is this far from every row
    takes_powers: bool = False  # measuring calls `pow` for each column, which is slow

    accepts_nan: bool = False
    check_domain: Callable[[Any], None] | None = None  # refuses finite rows or queries that it cannot measure
    find_undefined: Callable[[Any], Array] | None = (
        None  # the rows or queries whose distances count as infinite
    )


class Metric(Protocol):
    """A distance between rows. `make_metric` makes one."""

    @property
    def traits(self) -> MetricTraits:
        """What the metric allows."""


def kernel_key(metric: Metric, rows: Array) -> tuple[Any, ...]:
    """What settles the types of a metric and of the rows that it measures, as a key for `KeyedCalls`."""
    plain = getattr(metric, "plain", metric)  # these two fields are the only ones whose class varies
    return type(metric), type(plain), type(getattr(plain, "gauge", None)), rows.dtype


@methods
class Point(NamedTuple):
    """A stored row, wherever it lies: coordinate j is `values[start + j * stride]`, of a `kernel_view`."""

    values: Array
    start: int
    stride: int

    def at(self, j: int) -> float:
        return as_double(self.values[self.start + j * self.stride])


class MeasuredMetric(Metric, Protocol):
    """A metric with a compiled reference distance."""

    def measure(self, point: Point, query: Array) -> float:
        """The reference distance from a row to a float64 query."""


class Space(Protocol):
    """How far apart two coordinates are in column j, on scalars or vectors alike. The sign of a gap does not count."""

    def placed(self, q: float, j: int) -> float:
        """A query's coordinate, as the other methods take it. Its gap from any x is then at most |x − q|."""

    def gap(self, x: Vector, q: float, j: int) -> Vector:
        """The gap between a row and the query."""

    def box_gap(self, low: Vector, high: Vector, q: float, j: int) -> Vector:
        """A gap that no row between `low` and `high` falls short of, rounding included."""


@methods
class OpenSpace(NamedTuple):
    """The `Space` in which a gap is a difference."""

    unused: int = 0  # Numba cannot call a method of a tuple without fields

    def placed(self, q: float, j: int) -> float:
        return q

    def gap(self, x: Vector, q: float, j: int) -> Vector:
        return x - q

    def box_gap(self, low: Vector, high: Vector, q: float, j: int) -> Vector:
        return minimum(maximum(low, q), high) - q


class AdditiveMetric(MeasuredMetric, Protocol):
    """A metric that is built up column by column, so that vector code can share the work.

    What is built up is the *reduced distance*: for Euclidean, the sum of squares before its root is taken.
    """

    def space(self) -> Space:
        """Where its differences come from. A metric that is scanned must have the `OpenSpace`."""

    def accumulate(self, reduced: Vector, difference: Vector) -> Vector:
        """The reduced distance with one more column, on scalars or vectors alike.

        It never decreases when |difference| or `reduced` grows, rounding included. So the reduced distance from a
        query to a box is at most that to any row inside the box, with no allowance for error.
        """

    def reduced_upper_bound(self, distance: float) -> float:
        """A reduced distance that no row within `distance` exceeds."""

    def reduced_lower_bound(self, distance: float) -> float:
        """A reduced distance that every row beyond `distance` exceeds."""

    def from_reduced(self, reduced: float, point: Point, query: Array) -> float:
        """The reference distance of a row whose reduced distance is known."""


class Collector(Protocol):
    """What takes in the rows that are found for one query."""

    def worst(self) -> float:
        """A distance beyond which no row is wanted."""

    def offer(self, distance: float, row: int) -> None:
        """Take a row, or turn it down."""


class GroupSums(Protocol):
    """The sums of a reference distance for GROUP rows at once, with the same bits as for one."""

    def first_sums(self, data: Array, starts: Array, query: Array) -> Any:
        """The sums before the first column, for the rows that `summed_over_columns` is then given."""

    def with_column(self, sums: Any, values: Vector, q: float) -> Any:
        """The sums with one more column, in which the rows have `values` and the query has `q`."""

    def offer_group(
        self, sums: Any, scratch: Array, data: Array, rows: Array, query: Array, found: Collector
    ) -> None:
        """Finish the distances of `data[rows]` and offer them. `scratch` has room for 3 × GROUP numbers."""


@inline
def summed_over_columns(group_sums: Any, sums: Any, data: Array, starts: Array, query: Array) -> Any:
    """The sums with all columns of the GROUP rows that begin at `starts`. The next GROUP rows are fetched."""
    columns = len(query)
    for j in range(0, columns - GROUP + 1, GROUP):
        for i in range(GROUP, 2 * GROUP):
            prefetch(data, starts[i] + j)
        by_column = unstacked(transposed(as_double(load_rows(data, starts, j, GROUP, GROUP))))
        for i in range(GROUP):
            sums = group_sums.with_column(sums, by_column[i], query[j + i])
    for j in range(columns - columns % GROUP, columns):
        sums = group_sums.with_column(
            sums, as_double(transposed(load_rows(data, starts, j, GROUP, 1))), query[j]
        )
    return sums


class ScannedMetric(MeasuredMetric, Protocol):
    """A metric that the scan can measure for several rows at once."""

    @property
    def group_sums(self) -> GroupSums:
        """Its sums in vectors."""


class FilteredMetric(Metric, Protocol):
    """A metric that the scan's filters can bound: an inner product, or one whose balls lie in those of a norm."""

    def norm_radius(self, distance: float) -> float:
        """The most that two rows at this reference distance are apart, in that norm. `filters` allows for rounding."""


class SparseBound(Protocol):
    """A test that excludes a sparse row from its *size*, the query's size, and a sum over the columns they share."""

    def size_term(self, value: float) -> float:
        """What an entry adds to the size of its row."""

    def shared_term(self, x: float, q: float) -> float:
        """What a column adds to the shared sum, where the row has `x` and the query has `q`."""

    def exclusion_limit(self, distance: float) -> float:
        """The `limit` for which `excludes` passes every row within `distance`."""

    def excludes(self, row_size: float, query_size: float, shared: float, limit: float) -> bool:
        """Whether the row is certainly too far."""


class SparseMetric(MeasuredMetric, Protocol):
    """A metric to which a column of two zeros adds exactly 0, and which has a `SparseBound`."""

    def sparse_bound(self, entries: int) -> SparseBound:
        """The bound for a row and a query that have at most this many entries between them."""

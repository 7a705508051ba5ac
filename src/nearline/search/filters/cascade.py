"""The filters that a scan can try, from the quickest to the sharpest, and what each way of scanning costs.

A coarse code is quick to score, but lets more rows through where near rows differ by little. So a scan begins with the
first stage of a cascade, and moves to the next if too many get through. Costs are in processor cycles, and are fitted
to timings. Nothing here bears on an answer.
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias, cast

import numpy as np

from nearline.runtime.arrays import Array, rounded_up
from nearline.runtime.simd import HAS_BYTE_PRODUCTS, REGISTER_BITS
from nearline.search.filters.codes import MOST_COLUMNS, FilterRule
from nearline.search.filters.filters import NO_ERRORS, Filter
from nearline.search.filters.frames import byte_frame, centered_frame, make_frame, padded
from nearline.search.filters.gap_bounds import ByteGaps, FloatGaps, LargestGap
from nearline.search.filters.product_bounds import ByteProducts, WordProducts
from nearline.search.filters.projection import FEWEST_COLUMNS, find_projection
from nearline.search.filters.tiles import NARROW_LANES, WIDE_LANES
from nearline.search.metrics.protocol import FilteredMetric, Metric

ScanWay: TypeAlias = Literal["direct", "plain", "filtered"]

# The rules for each norm, the quickest first.
_RULES: dict[float | None, tuple[FilterRule, ...]] = {
    2: (ByteProducts(), WordProducts()) if HAS_BYTE_PRODUCTS else (WordProducts(),),
    1: (ByteGaps(), FloatGaps()) if REGISTER_BITS else (FloatGaps(),),
    math.inf: (LargestGap(),),
    None: (),
}

_NARROWNESS = 1 if REGISTER_BITS == 512 else 2  # how much longer vector work takes than with AVX-512
# Cycles for a pair of row and query, whatever its columns, and for each of its columns.
_DIRECT_PAIR_CYCLES = 8
_DIRECT_COLUMN_CYCLES = 0.8
_PLAIN_PAIR_CYCLES = 0.25
PLAIN_COLUMN_CYCLES = _NARROWNESS / 5
_SCORE_CYCLES = _NARROWNESS / 6
# Cycles to make a row ready for a batch of queries: to convert it for the plain scan, or to encode it.
_CONVERT_ROW_CYCLES = 12  # and one for each column
_ENCODE_ROW_CYCLES = 170
_ENCODE_COLUMN_CYCLES = 1.3

_PRODUCT_CYCLES = _NARROWNESS / 22  # for one multiplication of a projection
_FINDING_ROWS = (
    10_000  # finding the directions takes as long as projecting this many rows, and uses one thread
)
# With 8-bit codes a projection keeps one direction for this many columns, within these numbers of directions.
_COLUMNS_PER_DIRECTION = 3.1
_LEAST_RANK = 32
_MOST_RANK = 384


def rules_for(metric: Metric, columns: int) -> tuple[FilterRule, ...]:
    """The rules that can bound a metric in this many columns, the quickest first."""
    return _RULES[metric.traits.filter_norm] if columns <= MOST_COLUMNS else ()


def _pair_cycles(rule: FilterRule, columns: int) -> float:
    return _SCORE_CYCLES + columns * rule.code_format.cycles * _NARROWNESS


def row_cycles(metric: Metric, columns: int, queries: int) -> dict[ScanWay, float]:
    """What one row costs a batch of queries, by each way of scanning that the metric allows."""
    ways: dict[ScanWay, float] = {"direct": queries * (_DIRECT_PAIR_CYCLES + _DIRECT_COLUMN_CYCLES * columns)}
    if metric.traits.is_additive:
        pair = _PLAIN_PAIR_CYCLES + columns * PLAIN_COLUMN_CYCLES
        ways["plain"] = _CONVERT_ROW_CYCLES + columns + rounded_up(queries, WIDE_LANES) * pair
    if rules := rules_for(metric, columns):
        encoding = _ENCODE_ROW_CYCLES + _ENCODE_COLUMN_CYCLES * columns
        ways["filtered"] = encoding + rounded_up(queries, NARROW_LANES) * _pair_cycles(rules[0], columns)
    return ways


def _unchanged(queries: Array) -> tuple[Array, Array]:
    return queries, NO_ERRORS


class Stage(NamedTuple):
    """One filter of a cascade."""

    filter: Filter
    points_of: Callable[[Array], tuple[Array, Array]] = (
        _unchanged  # from queries to their points and error bounds
    )

    def cycles(self) -> float:
        """What it costs to score one pair."""
        return _pair_cycles(self.filter.rule, self.filter.points.shape[1])


class FilterCascade:
    """The filters of one metric on one set of rows. `stages` has the quickest first, and may be empty."""

    def __init__(self, metric: Metric, data: Array) -> None:
        self._data = data
        self._frame = centered_frame(data, to_unit_length=metric.traits.ignores_length)
        self.stages: list[Stage] = []
        for rule in rules_for(metric, data.shape[1]):
            frame = byte_frame(data) if isinstance(rule, ByteGaps) else self._frame
            if frame is not None:
                filter = Filter(cast(FilteredMetric, metric), rule, frame, data, NO_ERRORS, frame.scale)
                self.stages.append(Stage(filter))
        # Only the Euclidean norm stays as it is when the rows are turned.
        is_euclidean = bool(self.stages) and metric.traits.filter_norm == 2
        self._may_project = is_euclidean and data.shape[1] >= FEWEST_COLUMNS
        self._queries = 0

    def expect(self, queries: int, threads: int) -> None:
        """Put a projection first, once the queries so far, and these, would have saved twice its cost."""
        if not self._may_project:
            return
        rows, columns = self._data.shape
        quickest = self.stages[0].filter
        rank = _rank(quickest.rule, columns)
        self._queries += queries
        saved_on_pair = _pair_cycles(quickest.rule, columns) - _pair_cycles(quickest.rule, rank)
        saved_on_query = rows * saved_on_pair - columns * rank * _PRODUCT_CYCLES
        cost = columns * (rank * _PRODUCT_CYCLES * (rows + _FINDING_ROWS * threads) + rows)
        if self._queries * saved_on_query < 2 * cost:
            return
        self._may_project = False
        projection = find_projection(self._frame, self._data, rank)
        if projection is None:
            return
        points, error_bounds = projection.points(self._data, threads)
        projected = quickest._replace(
            frame=make_frame(np.zeros(rank), 1.0, to_unit_length=False),
            points=points,
            error_bounds=error_bounds,
            scale=self._frame.scale * projection.stretch,
        )
        self.stages = [Stage(projected, projection.points), *self.stages]  # a new list: others may be reading


def _rank(rule: FilterRule, columns: int) -> int:
    """How many directions to keep. The rows to measure fall about as its square, and the scoring grows with it."""
    cheapness = ByteProducts().code_format.cycles / (rule.code_format.cycles * _NARROWNESS)
    rank = padded(int(columns / _COLUMNS_PER_DIRECTION * cheapness ** (1 / 3)))
    return min(max(rank, _LEAST_RANK), _MOST_RANK)

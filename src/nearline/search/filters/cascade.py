"""The filters that a scan can try, from the quickest to the sharpest, and what each way of scanning costs.

A coarse code is quick to score, but lets more rows through where near rows differ by little. So a scan begins with the
first stage of a cascade, and moves to the next if too many get through. Costs are in processor cycles, and are fitted
to timings. Nothing here bears on an answer.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

from nearline.runtime.arrays import Array, rounded_up
from nearline.runtime.simd import HAS_BYTE_PRODUCTS, REGISTER_BITS, kernel_view
from nearline.search.filters.codes import MOST_COLUMNS, FilterRule
from nearline.search.filters.encoding import StoredCodes, stored_codes
from nearline.search.filters.filters import Filter, QueryPoints
from nearline.search.filters.frames import Frame, FramedPoints, byte_frame, centered_frame, padded
from nearline.search.filters.gap_bounds import ByteGaps, FloatGaps, LargestGap
from nearline.search.filters.inner_bounds import InnerProductRule, place_for_inner_product
from nearline.search.filters.product_bounds import EuclideanRule
from nearline.search.filters.products import ByteProducts, PairProducts, Products, WordProducts
from nearline.search.filters.projection import FEWEST_COLUMNS, Projection, find_projection
from nearline.search.filters.tiles import NARROW_LANES, WIDE_LANES
from nearline.search.metrics.protocol import FilteredMetric, Metric

# The products that this processor is quick at, the quickest first, each with its rules' balance. For bytes e is about a
# hundredth of a vector's length, and R is taken to be near that length. Words are needed where R is far smaller.
_BYTES = [ByteProducts()] if HAS_BYTE_PRODUCTS else [PairProducts()] if REGISTER_BITS else []
_PRODUCTS: list[Products] = [*_BYTES, WordProducts()]
_EUCLIDEAN_BALANCES = {ByteProducts: 1 / 100, PairProducts: 1 / 80, WordProducts: 1 / 256}
_INNER_BALANCES = {ByteProducts: 1 / 128, PairProducts: 1 / 90, WordProducts: 1 / 8192}


def euclidean_rule(products: Products) -> EuclideanRule:
    return EuclideanRule(products, _EUCLIDEAN_BALANCES[type(products)], products.shift)


def inner_product_rule(products: Products) -> InnerProductRule:
    return InnerProductRule(products, _INNER_BALANCES[type(products)], products.shift)


# The rules for each norm, the quickest first.
_RULES: dict[float | None, tuple[FilterRule, ...]] = {
    2: tuple(map(euclidean_rule, _PRODUCTS)),
    1: (ByteGaps(), FloatGaps()) if REGISTER_BITS else (FloatGaps(),),
    math.inf: (LargestGap(),),
    None: (),
}
_INNER_RULES = tuple(map(inner_product_rule, _PRODUCTS))

_NARROWNESS = 1 if REGISTER_BITS == 512 else 2  # how much longer vector work takes than with AVX-512
# Cycles for a pair of row and query, whatever its columns, and for each of its columns.
_DIRECT_PAIR_CYCLES = 8
_DIRECT_COLUMN_CYCLES = 0.8
_PLAIN_PAIR_CYCLES = 0.25
_PLAIN_COLUMN_CYCLES = _NARROWNESS / 5
_SCORE_CYCLES = _NARROWNESS / 6
_SINGLE_PAIR_CYCLES = 4
_SINGLE_SLOWDOWN = 2  # for each column of a pair that is scored singly, and not in a panel
# Cycles to make a row ready for a batch of queries: to convert it for the plain scan, encode it, or read its code.
_CONVERT_ROW_CYCLES = 12  # and one for each column
_ENCODE_ROW_CYCLES = 170
_ENCODE_COLUMN_CYCLES = 1.3
_READ_ROW_CYCLES = 8
_READ_COLUMN_CYCLES = 0.06

# Codes are stored once that would have saved this many encodings of all rows, and take up to this share of their bytes.
_STORING_ENCODINGS = 3
_MOST_STORED_SHARE = 1 / 3

_PRODUCT_CYCLES = _NARROWNESS / 22  # for one multiplication of a projection
# Finding the directions takes as long as projecting this many rows, and uses one thread.
_FINDING_ROWS = 10_000
# With 8-bit codes a projection keeps one direction for this many columns, within these numbers of directions.
_COLUMNS_PER_DIRECTION = 3.1
_LEAST_RANK = 32
_MOST_RANK = 384


def rules_for(metric: Metric, columns: int) -> tuple[FilterRule, ...]:
    """The rules that can bound a metric in this many columns, the quickest first."""
    if columns > MOST_COLUMNS:
        return ()
    return _INNER_RULES if metric.traits.is_inner_product else _RULES[metric.traits.filter_norm]


def direct_cycles(columns: int, queries: int) -> float:
    """What one row costs a batch of queries in the direct scan."""
    return queries * (_DIRECT_PAIR_CYCLES + _DIRECT_COLUMN_CYCLES * columns)


def unfiltered_cycles(metric: Metric, columns: int, queries: int) -> float:
    """What one row costs a batch of queries in the direct scan, or in the plain one if that is allowed and quicker."""
    if not metric.traits.is_additive:
        return direct_cycles(columns, queries)
    pair = _PLAIN_PAIR_CYCLES + columns * _PLAIN_COLUMN_CYCLES
    plain = _CONVERT_ROW_CYCLES + columns + rounded_up(queries, WIDE_LANES) * pair
    return min(plain, direct_cycles(columns, queries))


def least_cycles(metric: Metric, columns: int, queries: int) -> float:
    """What one row costs a batch of queries in the quickest way of scanning, once any codes are stored."""
    unfiltered = unfiltered_cycles(metric, columns, queries)
    if not (rules := rules_for(metric, columns)):
        return unfiltered
    is_stored = _fits_beside(rules[0], columns, row_bytes=4 * columns)
    _, cycles = _scoring(rules[0], columns, queries, is_stored=is_stored)
    return min(unfiltered, cycles)


def _fits_beside(rule: FilterRule, columns: int, row_bytes: int) -> bool:
    return StoredCodes.bytes_per_row(rule, columns) <= _MOST_STORED_SHARE * row_bytes


def _encoding_cycles(columns: int) -> float:
    return _ENCODE_ROW_CYCLES + _ENCODE_COLUMN_CYCLES * columns


def _pair_cycles(rule: FilterRule, columns: int) -> float:
    return _SCORE_CYCLES + columns * rule.code_format.cycles * _NARROWNESS


def _scoring(rule: FilterRule, columns: int, queries: int, *, is_stored: bool) -> tuple[bool, float]:
    """Whether a batch is scored sooner singly than in panels, and what one row costs it in the quicker way."""
    pair = _pair_cycles(rule, columns)
    reading = _READ_ROW_CYCLES + _READ_COLUMN_CYCLES * columns if is_stored else _encoding_cycles(columns)
    in_panels = rounded_up(queries, NARROW_LANES) * pair
    singly = queries * (_SINGLE_PAIR_CYCLES + _SINGLE_SLOWDOWN * pair)
    if is_stored and rule.scores_singly and singly < in_panels:
        return True, reading + singly
    return False, reading + in_panels


class Stage(NamedTuple):
    """One filter of a cascade."""

    filter: Filter
    place: Callable[[Array], QueryPoints]  # from float64 queries
    columns: int  # that it scores

    @property
    def is_stored(self) -> bool:
        return len(self.filter.stored.steps) > 0

    def use_for(self, queries: int, *, as_if_stored: bool = False) -> "StageUse":
        """The quicker way to score a batch of this many queries."""
        singly, cycles = _scoring(
            self.filter.rule, self.columns, queries, is_stored=as_if_stored or self.is_stored
        )
        return StageUse(self, singly, cycles)


class StageUse(NamedTuple):
    """A stage, as one batch of queries is to use it."""

    stage: Stage
    singly: bool
    cycles: float  # for one row


def place_in_frame(frame: Frame, queries: Array) -> QueryPoints:
    """The queries for a filter that scores the rows themselves under a norm."""
    return QueryPoints.of_norm(FramedPoints(frame, queries), frame.scale)


def place_in_projection(projection: Projection, queries: Array) -> QueryPoints:
    """The queries for a filter that scores the projections of the rows."""
    return QueryPoints.of_norm(projection.points(queries), projection.frame.scale * projection.stretch)


class FilterCascade:
    """The filters of one metric on one set of rows. `stages` has the quickest first, and may be empty.

    It is replaced whole when codes are stored or a projection joins it, since other threads may be reading it.
    """

    def __init__(self, metric: Metric, data: Array) -> None:
        traits = metric.traits
        columns = data.shape[1]
        self._metric = metric
        self._data = data
        self._frame = centered_frame(
            data, to_unit_length=traits.ignores_length, takes_off_mean=traits.takes_off_mean
        )
        place = place_for_inner_product if traits.is_inner_product else place_in_frame
        self.stages: list[Stage] = []
        for rule in rules_for(metric, columns):
            frame = byte_frame(data) if isinstance(rule, ByteGaps) else self._frame
            if frame is not None:
                rows = FramedPoints(frame, kernel_view(data))
                filter = Filter(cast(FilteredMetric, metric), rule, rows, StoredCodes.none(rule))
                self.stages.append(Stage(filter, partial(place, frame), columns))
        # Only the Euclidean norm stays as it is when the rows are turned.
        self._may_project = bool(self.stages) and traits.filter_norm == 2 and columns >= FEWEST_COLUMNS
        self._may_store = bool(self.stages) and _fits_beside(
            self.stages[0].filter.rule, columns, data[0].nbytes
        )
        # What a projection and stored codes would each have saved so far.
        self._saved_by_projecting = 0.0
        self._saved_by_storing = 0.0
        self._last_uses: tuple[list[Stage], int, list[StageUse]] = [], 0, []

    def uses_for(self, queries: int) -> list[StageUse]:
        """The stages that are quicker than no filter for a batch of this many queries."""
        stages = self.stages
        known_stages, known_queries, uses = self._last_uses
        if known_stages is not stages or known_queries != queries:
            unfiltered = unfiltered_cycles(self._metric, self._data.shape[1], queries)
            uses = [use for stage in stages if (use := stage.use_for(queries)).cycles < unfiltered]
            self._last_uses = stages, queries, uses
        return uses

    def expect(self, batches: int, queries: int, rows: int, threads: int) -> None:
        """Take note of a search of this many rows, by batches of this many queries, and make what would now pay."""
        if not (self._may_project or self._may_store):
            return
        count, columns = self._data.shape
        quickest = self.stages[0]
        rule = quickest.filter.rule
        if self._may_project:
            rank = _rank(rule, columns)
            saved_on_pair = _pair_cycles(rule, columns) - _pair_cycles(rule, rank)
            self._saved_by_projecting += (
                batches * queries * (rows * saved_on_pair - columns * rank * _PRODUCT_CYCLES)
            )
            cost = columns * (rank * _PRODUCT_CYCLES * (count + _FINDING_ROWS * threads) + count)
            if self._saved_by_projecting >= 2 * cost:
                self._project(threads)
        if self._may_store:
            present = min(quickest.use_for(queries).cycles, unfiltered_cycles(self._metric, columns, queries))
            saved_on_row = present - quickest.use_for(queries, as_if_stored=True).cycles
            self._saved_by_storing += batches * rows * max(saved_on_row, 0)
            if self._saved_by_storing >= _STORING_ENCODINGS * count * _encoding_cycles(columns):
                self._store(threads)

    def complete(self, threads: int) -> None:
        """Make at once what endless queries would bring about."""
        self.expect(batches=2**40, queries=1, rows=len(self._data), threads=threads)
        self._may_project = self._may_store = False

    def _store(self, threads: int) -> None:
        self._may_store = False
        quickest, *others = self.stages
        if quickest.is_stored:  # by another thread
            return
        frame, points, _ = quickest.filter.rows
        stored = stored_codes(
            quickest.filter.rule, self._data.shape, lambda span: FramedPoints(frame, points[span]), threads
        )
        self.stages = [quickest._replace(filter=quickest.filter._replace(stored=stored)), *others]

    def _project(self, threads: int) -> None:
        """Put a projection first, if the rows have one. Its codes take the place of any that were stored."""
        self._may_project = False
        count, columns = self._data.shape
        quickest, *others = self.stages
        if quickest.columns != columns:  # another thread has projected already
            return
        rule = quickest.filter.rule
        rank = _rank(rule, columns)
        projection = find_projection(self._frame, self._data, rank)
        if projection is None:
            return
        self._may_store = False
        stored = stored_codes(rule, (count, rank), lambda span: projection.points(self._data[span]), threads)
        projected = quickest._replace(
            filter=quickest.filter._replace(stored=stored),
            place=partial(place_in_projection, projection),
            columns=rank,
        )
        unstored = quickest._replace(filter=quickest.filter._replace(stored=StoredCodes.none(rule)))
        self.stages = [projected, unstored, *others]


def _rank(rule: FilterRule, columns: int) -> int:
    """How many directions to keep. The rows to measure fall about as its square, and the scoring grows with it."""
    cheapness = ByteProducts().code_format.cycles / (rule.code_format.cycles * _NARROWNESS)
    rank = padded(int(columns / _COLUMNS_PER_DIRECTION * cheapness ** (1 / 3)))
    return min(max(rank, _LEAST_RANK), _MOST_RANK)

"""The filters that a scan can try, from the quickest to the sharpest, and what each costs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, rounded_up
from nearline.runtime.simd import HAS_BYTE_PRODUCTS, REGISTER_BITS
from nearline.search.filters.bounds import (
    MOST_COLUMNS,
    ByteGaps,
    ByteProducts,
    FloatGaps,
    LargestGap,
    Rule,
    WordProducts,
)
from nearline.search.filters.filters import NO_DOUBTS, Filter
from nearline.search.filters.frames import Frame, byte_frame, centered_frame, make_frame, padded
from nearline.search.filters.projection import FEWEST_COLUMNS, find_projection
from nearline.search.filters.tiles import PANEL_BYTES
from nearline.search.metrics.reference import Chebyshev, Cosine, Euclidean, Manhattan, Metric

# Processor cycles for one column of one pair. Only their ratios matter, and only to speed.
_NARROWNESS = 1 if REGISTER_BITS == 512 else 2
_CYCLES = {
    ByteProducts: 1 / 100,
    WordProducts: 1 / 45,
    ByteGaps: 1 / 55,
    FloatGaps: 1 / 10,
    LargestGap: 1 / 10,
}
PLAIN_CYCLES, _MATRIX_CYCLES = _NARROWNESS / 5, _NARROWNESS / 22
_SCORE_CYCLES = _NARROWNESS / 6  # for a pair, whatever its columns


class Rung(NamedTuple):
    filter: Filter
    points_of: Callable[[Array], tuple[Array, Array]]  # from queries to their points and doubts

    def cycles(self) -> float:
        """For one pair."""
        return pair_cycles(type(self.filter.rule), self.filter.points.shape[1])


def pair_cycles(rule: type, columns: int) -> float:
    return _SCORE_CYCLES + columns * _CYCLES[rule] * _NARROWNESS


def row_cycles(metric: Metric, columns: int, queries: int) -> dict[str, float]:
    """What one row costs a batch of queries, by each way of scanning that the metric allows."""
    ways = {"direct": queries * (8 + 0.8 * columns)}
    if not isinstance(metric, Cosine):
        ways["plain"] = 12 + columns + _whole_panels(queries, 8) * (0.25 + columns * PLAIN_CYCLES)
    if rules := rules_for(metric, columns):
        ways["filtered"] = (
            170 + 1.3 * columns + _whole_panels(queries, 4) * pair_cycles(type(rules[0]), columns)
        )
    return ways


def _whole_panels(queries: int, lane_bytes: int) -> int:
    return rounded_up(queries, PANEL_BYTES // lane_bytes)


def rules_for(metric: Metric, columns: int) -> list[Rule]:
    """The quickest first."""
    if columns > MOST_COLUMNS:
        return []
    if isinstance(metric, Euclidean | Cosine):
        return [ByteProducts(), WordProducts()] if HAS_BYTE_PRODUCTS else [WordProducts()]
    if isinstance(metric, Manhattan):
        return [ByteGaps(), FloatGaps()] if REGISTER_BITS else [FloatGaps()]
    return [LargestGap()] if isinstance(metric, Chebyshev) else []


def _rank(rung: Rung) -> int:
    """How many directions to keep. The rows to measure fall about as its square, and the scoring grows with it."""
    cheapness = _CYCLES[ByteProducts] / (_CYCLES[type(rung.filter.rule)] * _NARROWNESS)
    return min(max(padded(int(rung.filter.points.shape[1] / 3.1 * cheapness ** (1 / 3))), 32), 384)


def _unchanged(queries: Array) -> tuple[Array, Array]:
    return queries, NO_DOUBTS


class Ladder:
    """For one metric on one set of rows."""

    def __init__(self, metric: Metric, data: Array) -> None:
        self._data, self._is_cosine, rules = (
            data,
            isinstance(metric, Cosine),
            rules_for(metric, data.shape[1]),
        )
        self._frame = centered_frame(data, self._is_cosine)
        frames: list[Frame | None] = [
            byte_frame(data) if isinstance(rule, ByteGaps) else self._frame for rule in rules
        ]
        self.rungs = [
            Rung(Filter(rule, frame, data, NO_DOUBTS, frame.scale, self._is_cosine), _unchanged)
            for rule, frame in zip(rules, frames, strict=True)
            if frame is not None
        ]
        self._may_project = (
            bool(rules) and isinstance(metric, Euclidean | Cosine) and data.shape[1] >= FEWEST_COLUMNS
        )
        self._queries = 0

    def expect(self, queries: int, threads: int) -> None:
        """Add a projection once the queries so far, and these, would have saved twice its cost."""
        if not self._may_project:
            return
        (rows, columns), rule, rank = (
            self._data.shape,
            self.rungs[0].filter.rule,
            _rank(self.rungs[0]),
        )
        self._queries += queries
        saved = (
            rows * (pair_cycles(type(rule), columns) - pair_cycles(type(rule), rank))
            - columns * rank * _MATRIX_CYCLES
        )
        if self._queries * saved < 2 * columns * (rank * _MATRIX_CYCLES * (rows + 10_000 * threads) + rows):
            return
        self._may_project = False
        if (projection := find_projection(self._frame, self._data, rank)) is not None:
            points, doubts = projection.points(self._data, threads)
            frame, stretch = make_frame(np.zeros(rank), 1.0, False), self._frame.scale * projection.stretch
            self.rungs = [
                Rung(Filter(rule, frame, points, doubts, stretch, self._is_cosine), projection.points),
                *self.rungs,
            ]

"""What an additive fit learns of all its rows before it begins: their weight, classes and categories, and a sample."""

from collections import Counter
from collections.abc import Collection
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from nearline.estimators.base import Estimator
from nearline.estimators.linear.additive.cells import Cells, Labels, listed_columns, read_cells
from nearline.estimators.rows import TargetReader
from nearline.estimators.targets import (
    check_some_weight,
    number_classes,
    number_labels,
    places_among,
    row_weights,
)
from nearline.linear.additive.fitting import Population, sample_numbers
from nearline.linear.additive.summary import Rows
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.parallel.parts import Parts, is_dask

# The knots and pairs are chosen on a sample of at most so many rows, and so many cells.
SAMPLE_ROWS = 32_000
_SAMPLE_CELLS = 16_000_000
_MOST_COUNTED_ROWS = 1e10  # whole weights that add up to more are no counts
_SUSPECT_COUNT = 50  # on average


class _Part(NamedTuple):
    """The checked arguments of a fit, for some of the rows."""

    cells: Cells
    y: Array
    weights: Array


class _Tally(NamedTuple):
    """Sums over the rows of positive weight."""

    n_rows: int
    weight: float
    are_whole: bool
    class_weights: Counter[Any]
    classes: Array  # of all rows, whatever their weight
    least: float
    most: float
    labels: Labels
    codes: dict[int, Array]  # the values in each column that holds categories as numbers
    has_missing: Array  # for each column

    @classmethod
    def of(cls, part: _Part, *, listed: Collection[int], are_classes: bool) -> "_Tally":
        is_counted = part.weights > 0
        classes = part.y[:0]
        class_weights: Counter[Any] = Counter()
        if are_classes:
            classes, codes = number_labels(part.y)
            class_weights.update(dict(zip(classes.tolist(), np.bincount(codes, part.weights), strict=True)))
        numbers = np.empty(0) if are_classes else part.y[is_counted]
        return cls(
            n_rows=int(is_counted.sum()),
            weight=float(part.weights.sum()),
            are_whole=bool((part.weights % 1 == 0).all()),
            class_weights=class_weights,
            classes=classes,
            least=float(numbers.min(initial=np.inf)),
            most=float(numbers.max(initial=-np.inf)),
            labels=part.cells.labels(is_counted),
            codes={j: np.unique(part.cells.numbers[is_counted, j]) for j in {*listed, *part.cells.declared}},
            has_missing=part.cells.has_missing(is_counted),
        )

    def merge(self, other: "_Tally") -> "_Tally":
        columns = sorted(self.labels.keys() | other.labels.keys())
        return _Tally(
            n_rows=self.n_rows + other.n_rows,
            weight=self.weight + other.weight,
            are_whole=self.are_whole and other.are_whole,
            class_weights=self.class_weights + other.class_weights,
            classes=np.union1d(self.classes, other.classes),
            least=min(self.least, other.least),
            most=max(self.most, other.most),
            labels={j: sorted({*self.labels.get(j, ()), *other.labels.get(j, ())}) for j in columns},
            codes={j: np.union1d(own, other.codes[j]) for j, own in self.codes.items()},
            has_missing=self.has_missing | other.has_missing,
        )

    def known_values(self) -> dict[int, Array]:
        """The categories of each categorical column, as codes, and NaN for each column that has missing values."""
        known = {column: own[~np.isnan(own)] for column, own in self.codes.items()}
        known |= {column: np.arange(len(own), dtype=np.float64) for column, own in self.labels.items()}
        for column in np.flatnonzero(self.has_missing).tolist():
            known[column] = np.append(known.get(column, ()), np.nan)
        return known


class Surveyed(NamedTuple):
    """The rows of a fit as numbers, with what is known of them all."""

    parts: Parts[Rows]
    population: Population
    classes: Array | None
    labels: Labels
    categorical: set[int]
    known: dict[int, Array]  # see `Blueprint`
    n_rows: int  # of the rows of positive weight
    sample: Rows
    sample_numbers: Array  # among those rows


def surveyed(
    model: Estimator, X: Any, y: Any, sample_weight: Any, read: TargetReader, *, are_classes: bool
) -> Surveyed:
    """Check the arguments of a fit, let the model learn its columns, and survey the rows in two passes."""
    parts = _checked(model, X, y, sample_weight, read)
    tallies = parts.each(partial(_Tally.of, listed=listed_columns(model), are_classes=are_classes))
    counts = [tally.n_rows if tally else 0 for tally in tallies]
    check_some_weight(sum(counts))
    tally = reduce(_Tally.merge, filter(None, tallies))
    classes = None
    class_weights = np.empty(0)
    if are_classes:
        classes = number_classes(tally.classes)[0]
        class_weights = np.array([tally.class_weights[label] for label in classes.tolist()], np.float64)
    unit = _weight_of_one_row(tally)
    rows = parts.map(partial(_as_numbers, tally.labels, model._column_names(), classes, unit))
    numbers = sample_numbers(tally.n_rows, min(SAMPLE_ROWS, max(1, _SAMPLE_CELLS // model.n_features_in_)))
    firsts = list(accumulate(counts, initial=0))[:-1]
    return Surveyed(
        parts=rows,
        population=Population(tally.weight / unit, class_weights / unit, tally.least, tally.most),
        classes=classes,
        labels=tally.labels,
        categorical={*tally.codes, *tally.labels},
        known=tally.known_values(),
        n_rows=tally.n_rows,
        sample=rows.map(partial(_picked, numbers), firsts).map_reduce(lambda picked: picked, _stacked),
        sample_numbers=numbers,
    )


def _checked(model: Estimator, X: Any, y: Any, sample_weight: Any, read: TargetReader) -> Parts[_Part]:
    name = type(model).__name__
    if not is_dask(X):
        return Parts(_checked_part(name, read, read_cells(model, X, reset=True), y, sample_weight))
    from nearline.cluster.collections import example_row, side_by_side

    if y is None:
        read(name, y, 0)  # raises
    model._input(example_row(X), reset=True)
    blank = model._blank()

    def checked_partition(part: tuple[Any, ...]) -> _Part:
        rows, targets, weights = part
        return _checked_part(name, read, read_cells(blank, rows, reset=False), targets, weights)

    return side_by_side(X, y=y, sample_weight=sample_weight).map(checked_partition)


def _checked_part(name: str, read: TargetReader, cells: Cells, y: Any, sample_weight: Any) -> _Part:
    count = len(cells.numbers)
    targets = read(name, y, count)
    weights = row_weights(sample_weight, count, may_all_be_zero=True)
    return _Part(cells, targets, np.ones(count) if weights is None else weights)


def _weight_of_one_row(tally: _Tally) -> float:
    """The weight that counts as one row: 1 if all are whole numbers, and otherwise their mean."""
    if not np.isfinite(tally.weight):
        raise DataError("the sum of sample_weight is beyond the range of float64; scale it down")
    if not tally.are_whole or tally.weight > _MOST_COUNTED_ROWS:
        return tally.weight / tally.n_rows
    if tally.weight > _SUSPECT_COUNT * tally.n_rows:
        warn(
            f"sample_weight holds whole numbers, so each row counts as {tally.weight / tally.n_rows:,.0f} rows on "
            "average, and the effects may be too rough; if the weights are not counts, divide them by their mean"
        )
    return 1.0


def _as_numbers(labels: Labels, names: list[str], classes: Array | None, unit: float, part: _Part) -> Rows:
    y = part.y if classes is None else places_among(classes, part.y)
    rows = Rows(part.cells.coded(labels, names), y, part.weights / unit)
    return rows if part.weights.all() else rows.take(np.flatnonzero(part.weights))


def _picked(numbers: Array, rows: Rows, first: int) -> Rows:
    """Those of the rows with these numbers that are in a part, whose own rows are numbered from `first`."""
    return rows.take(numbers[(numbers >= first) & (numbers < first + len(rows.y))] - first)


def _stacked(one: Rows, other: Rows) -> Rows:
    return Rows(*map(np.concatenate, zip(one, other, strict=True)))

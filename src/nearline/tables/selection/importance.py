"""How much each column matters to a model, on rows that the model has not seen.

A column's importance is the rise in squared error when its values are replaced by those of other rows, as a share of
the squared error of guessing. For numbers that is the fall in R², and for classes the error is the Brier score. Columns
that repeat each other may each seem unimportant, or share what one of them would have alone.
"""

import heapq
from collections.abc import Sequence

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.progress import tick
from nearline.tables.columns.features import Column, take
from nearline.tables.models.fitted import FoldModel, dropping_warnings
from nearline.tables.scoring.outcomes import unit_and_spread

# The rows are as many as make so many predictions for all columns together, within limits.
_PREDICTIONS = 20_000
_FEWEST_ROWS = 500
_MOST_ROWS = 4000
_FEWEST_AFFORDED_ROWS = 100  # however little memory there is
# More columns are replaced in so many blocks, and the block that matters most is halved, so many times.
_MOST_BLOCKS = 64
_MOST_HALVINGS = 48
NEGLIGIBLE = 0.0005  # it is 0 to three decimals


def rows_for_importances(n_columns: int) -> int:
    """How many held-out rows it takes."""
    return min(max(_PREDICTIONS // n_columns, _FEWEST_ROWS), _MOST_ROWS)


class _Spoiler:
    """One model's encoded rows, and for each another row whose values can replace its own."""

    def __init__(
        self,
        fold: FoldModel,
        columns: dict[str, Column],
        y: Array,
        donors: Array,
        unit: float,
        weights: Array | None,
    ) -> None:
        self._model = fold.model
        self._own, self._others = (
            fold.model.encoding.matrix({name: take(column, rows) for name, column in columns.items()})
            for rows in (fold.held_out, donors)
        )
        self._spans = list(fold.model.encoding.spans().values())
        self._y = y[fold.held_out]
        self._weights = 1 if weights is None else weights[fold.held_out]
        self._unit = unit
        self._usual = self._error(self._own)

    def rise(self, block: range) -> float:
        """The rise in the summed error when the features of these numbers are replaced together."""
        tick()
        span = slice(self._spans[block.start].start, self._spans[block.stop - 1].stop)
        X = self._own.copy()
        X[:, span] = self._others[:, span]
        return self._error(X) - self._usual

    def _error(self, X: Array) -> float:
        return float(np.sum(self._weights * self._model.squared_errors(X, self._y, self._unit)))


def importances_of(
    columns: dict[str, Column],
    y: Array,
    folds: Sequence[FoldModel],
    values: int,
    weights: Array | None = None,
) -> dict[str, float]:
    """The importance of each column, the largest first. Of very many, only those that stand out get one.

    About so many encoded `values` may be held at a time.
    """
    names = list(folds[0].model.encoding.features)
    affordable = max(_FEWEST_AFFORDED_ROWS, values // folds[0].model.encoding.width)
    wanted = min(rows_for_importances(len(names)), affordable)
    unit, spread = unit_and_spread(y, weights)
    if not spread:
        return {}
    chosen = _with_rows(folds, wanted)
    random = np.random.default_rng(0)
    with dropping_warnings():
        spoilers = [
            _Spoiler(fold, columns, y, random.integers(len(y), size=len(fold.held_out)), unit, weights)
            for fold in chosen
        ]
        error_of_guessing = spread * sum(len(fold.held_out) for fold in chosen)

        def entry(block: range) -> tuple[float, int, range]:
            importance = sum(spoiler.rise(block) for spoiler in spoilers) / error_of_guessing
            return -float(np.nan_to_num(importance)), block.start, block

        count = min(len(names), _MOST_BLOCKS)
        queue = sorted(
            entry(range(j * len(names) // count, (j + 1) * len(names) // count)) for j in range(count)
        )
        found = {}
        halvings = 0
        while queue:
            lowered, _, block = heapq.heappop(queue)
            if len(block) == 1:
                found[names[block.start]] = 0.0 - lowered
            elif halvings < _MOST_HALVINGS and -lowered > NEGLIGIBLE:
                halvings += 1
                heapq.heappush(queue, entry(block[: len(block) // 2]))
                heapq.heappush(queue, entry(block[len(block) // 2 :]))
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def _with_rows(folds: Sequence[FoldModel], wanted: int) -> list[FoldModel]:
    """The last folds, cut to so many rows in all. If they have too few, each row comes several times."""
    repeats = max(1, wanted // sum(len(fold.held_out) for fold in folds))
    chosen = []
    for fold in reversed(folds):
        rows = np.tile(fold.held_out, repeats)[:wanted]
        wanted -= len(rows)
        if len(rows):
            chosen.append(fold._replace(held_out=rows))
    return chosen

"""The residuals of a table's least-squares fit, and the signs in them that its errors should not be believed."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import special

from nearline.estimators.linear.access import whitened_rows
from nearline.estimators.linear.regression_summary import Inference
from nearline.linear.regression.residual_checks import ClusterScores, Sandwich, VarianceSums, WhitenedRows
from nearline.runtime.arrays import Array
from nearline.runtime.errors import option
from nearline.runtime.parallel.threads import spans
from nearline.runtime.progress import tick
from nearline.runtime.text import amount, quoted
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.features import take
from nearline.tables.models.equations import LeastSquares
from nearline.tables.selection.validation import Comparison, Validator
from nearline.tables.streaming.dataset import RowBlock

_VALUES_AT_ONCE = 1 << 18
# The checks look at so many random rows. A row that carries a larger table is among those with the worst errors.
_CHECKED_ROWS = 20_000
_WORST_ROWS = 200
_FEWEST_SPARE_ROWS = 5  # with fewer, most fits rest on one row
_CARRYING_DISTANCE = 1.0  # Cook's
_MOST_OF_VARIANCE = 0.5  # a row of leverage 1 with over this share of a coefficient's variance settles it
_REMEDY = "check it, and fit again without it to see what changes"
# Plain errors are unsafe if the variance is unequal at this level, and a robust error is larger by this factor.
_CHANCE = 0.01
_TOO_SMALL = 1.2


class Whitener(NamedTuple):
    """Shows the rows of a block as a fit sees them, wherever the block is read."""

    fit: LeastSquares
    encoding: Encoding

    def whitened(self, block: RowBlock, positions: Array) -> Iterator[tuple[Array, WhitenedRows]]:
        """The rows at some positions, a few at a time, with those positions."""
        width = max(self.encoding.width, len(self.fit.names))
        for span in spans(len(positions), _VALUES_AT_ONCE // width):
            tick()
            chosen = positions[span]
            X = self.encoding.matrix(
                {name: take(block.columns[name], chosen) for name in self.encoding.features}
            )
            weights = None if block.weights is None else block.weights[chosen]
            for run in whitened_rows(self.fit.regression, self.fit.design(X), block.y[chosen], weights):
                yield chosen[: len(run.leverage)], run
                chosen = chosen[len(run.leverage) :]

    def hc3_filling(self, block: RowBlock) -> Array | int:
        return sum(run.hc3_filling() for _, run in self.whitened(block, np.arange(len(block.y))))

    def cluster_scores(self, block: RowBlock) -> list[ClusterScores]:
        assert block.clusters is not None
        runs = self.whitened(block, np.argsort(block.clusters, kind="stable"))
        return [ClusterScores.of(run, block.clusters[positions]) for positions, run in runs]


class ResidualChecks:
    """Looks at the residuals of a fit, on all rows of the sample or on a bounded part of them."""

    def __init__(
        self, validator: Validator, comparison: Comparison, rows: Whitener, plain: Inference
    ) -> None:
        self._validator = validator
        self._comparison = comparison
        self._rows = rows
        self._plain = plain

    def warnings(self, kind: str) -> Iterator[str]:
        """The warnings for a fit that reports this kind of errors."""
        uncertainty = self._plain.uncertainty
        if uncertainty.freedom < _FEWEST_SPARE_ROWS or uncertainty.is_exact()[0]:
            return
        sample = self._validator.dataset.sample
        checked = self._validator.order[:_CHECKED_ROWS]
        candidates = []
        lone_rows: list[str] = []
        filling: Array | int = 0
        variances: list[VarianceSums] = []
        for positions, run in self._rows.whitened(sample, checked):
            candidates.append(self._most_influential(positions, run))
            lone_rows += self._about_lone_rows(positions, run)
            if kind == "plain":
                filling = filling + run.hc3_filling()
                variances = [reduce(VarianceSums.merge, variances, VarianceSums.of(run))]
        if len(checked) < len(sample.y):
            for positions, run in self._rows.whitened(sample, self._worst_rows()):
                candidates.append(self._most_influential(positions, run))
                lone_rows += self._about_lone_rows(positions, run)
        yield from lone_rows[:1]
        distance, position = max(candidates)
        if distance > _CARRYING_DISTANCE:
            yield (
                f"{self._row_in_words(position)} carries the result: its Cook's distance is {amount(distance)}; "
                f"{_REMEDY}"
            )
        if variances:
            yield from self._about_variance(
                variances[0], np.asarray(filling) * uncertainty.rows / len(checked)
            )

    def _most_influential(self, positions: Array, run: WhitenedRows) -> tuple[float, int]:
        distances = np.nan_to_num(run.cooks_distance(self._plain.uncertainty.parameters))
        return float(distances.max()), int(positions[distances.argmax()])

    def _about_lone_rows(self, positions: Array, run: WhitenedRows) -> Iterator[str]:
        """A warning for the first row of leverage 1 that settles the coefficient of a number.

        Such a row has no Cook's distance. The only row of a category settles that category's, as anyone would expect.
        """
        alone = np.flatnonzero(run.is_alone())
        if not len(alone):
            return
        names = self._rows.fit.names
        numbers = [place for place, name in enumerate(names) if "=" not in name]
        estimates = self._plain.estimates
        moves = run.coordinates[alone] @ estimates.root[numbers].T / estimates.standard_errors()[numbers]
        for row, place in np.argwhere(moves**2 > _MOST_OF_VARIANCE)[:1]:
            yield (
                f"{self._row_in_words(positions[alone[row]])} carries the result: it alone settles the coefficient "
                f"of {quoted(names[numbers[place]])}; {_REMEDY}"
            )

    def _worst_rows(self) -> Array:
        scored = self._validator.scored
        errors = np.abs(self._validator.rows.y[scored] - self._comparison.outcomes.predictions)
        count = min(_WORST_ROWS, len(scored))
        return scored[np.argpartition(errors, -count)[-count:]]

    def _row_in_words(self, position: int) -> str:
        problem = self._validator.dataset.problem
        labels = [
            cells[position].as_py() for name, cells in problem.written.items() if name not in problem.columns
        ]
        return f"row {problem.rows[position]}" + "".join(f" ({quoted(label)})" for label in labels)

    def _about_variance(self, sums: VarianceSums, filling: Array) -> Iterator[str]:
        """A warning if the variance is clearly unequal, and in a way that makes a plain error too small."""
        # Residuals that share a parameter are correlated, as the two of a pair are. That inflates χ² by this factor.
        inflation = self._plain.uncertainty.rows / self._plain.uncertainty.freedom
        tests = (sums.along_features(), sums.along_leverage())
        chance = 2 * np.fmin(*(special.chdtrc(test.df, test.statistic / inflation) for test in tests))
        estimates = self._plain.estimates
        robust = estimates._replace(sandwich=Sandwich(filling, estimates.freedom))
        ratios = np.nan_to_num(robust.standard_errors() / estimates.standard_errors())[:-1]
        if chance < _CHANCE and ratios.max() > _TOO_SMALL:
            yield (
                f"the residuals have unequal variance, so the plain standard errors are unsafe: that of "
                f"{quoted(self._rows.fit.names[ratios.argmax()])} should be about {ratios.max():.1f} times as large; "
                f"use {option('errors', 'hc3')}"
            )

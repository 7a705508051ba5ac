"""The standard errors and tests of a table's least-squares fit, and the signs that they should not be believed."""

import operator
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from nearline.estimators.linear.access import inference_of, whitened_rows
from nearline.estimators.linear.regression_summary import Inference, RegressionSummary
from nearline.linear.regression.residual_checks import ClusterScores, Sandwich, VarianceSums, WhitenedRows
from nearline.runtime.arrays import Array
from nearline.runtime.errors import option, option_name
from nearline.runtime.parallel.threads import spans
from nearline.runtime.progress import tick
from nearline.runtime.saved import Fields
from nearline.runtime.text import amount, counted, quoted
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.features import take
from nearline.tables.models.equations import LeastSquares, TestedTerm
from nearline.tables.models.fitted import dropping_warnings
from nearline.tables.selection.validation import Comparison, Validator, chose_settings
from nearline.tables.streaming.dataset import RowBlock

_LEVEL = 0.95
_VALUES_AT_ONCE = 1 << 18
_FEWEST_POOLS = 1000  # however little memory there is
# The checks look at so many random rows. A row that carries a larger table is among those with the worst errors.
_CHECKED_ROWS = 20_000
_WORST_ROWS = 200
_FEWEST_SPARE_ROWS = 5  # with fewer, most fits rest on one row
_CARRYING_DISTANCE = 1.0  # Cook's
# Plain errors are unsafe if the variance is unequal at this level, and a robust error is larger by this factor.
_CHANCE = 0.01
_TOO_SMALL = 1.2


class TableInference(NamedTuple):
    """The fields of a model's summary that hold a fit's errors and tests, and the warnings about them."""

    coefficients: list[Fields]
    anova: list[Fields]
    inference: Fields | None
    warnings: list[str]


def inference_about(validator: Validator, comparison: Comparison, errors: str | None) -> TableInference:
    """That of the best model. It is empty unless that is least squares without a penalty."""
    best = comparison.best
    problem = validator.dataset.problem
    written = best.encoding.as_written(problem.columns, problem.written)
    fit = best.learner.least_squares(best.estimator, best.encoding, written)
    if fit is None:
        remedy = option("alpha", 0) if best.settings.get("alpha") else option("model", "linear")
        refusal = f"{option_name('errors')} had no effect: only least squares without a penalty has them; use {remedy}"
        return TableInference([], [], None, [refusal] if errors else [])
    validator.progress("finding the standard errors")
    plain = inference_of(fit.regression)
    plain = plain._replace(estimates=plain.estimates.combined(fit.to_table))
    rows = _Whitener(fit, best.encoding)
    kind = "clustered" if problem.dependence.group and errors != "plain" else errors or "plain"
    with dropping_warnings():
        inference = plain if kind == "plain" else plain.with_sandwich(_sandwich(validator, rows, plain, kind))
        summary = RegressionSummary.of(inference, fit.names, _LEVEL)
        anova = list(_anova(inference, fit.terms))
        warnings = list(_Checks(validator, comparison, rows, plain).warnings(kind))
    overall = ("level", "df_resid", "residual_std", "r2", "adjusted_r2", "f", "f_p", "aic", "bic")
    notes = [*summary.notes, *_notes(validator, comparison, fit)]
    return TableInference(
        coefficients=summary.to_records(),
        anova=anova,
        inference={
            "errors": kind,
            **{name: float(getattr(summary, name)) for name in overall},
            "notes": notes,
        },
        warnings=warnings,
    )


class _Whitener(NamedTuple):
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


def _sandwich(validator: Validator, rows: _Whitener, plain: Inference, kind: str) -> Sandwich:
    """The filling of the robust covariance, from a pass over all rows."""
    blocks = validator.dataset.blocks
    if kind == "hc3":
        return Sandwich(
            np.asarray(blocks.map_reduce(rows.hc3_filling, operator.add)), plain.uncertainty.freedom
        )
    most = max(_FEWEST_POOLS, validator.limit.values // plain.estimates.root.shape[1])

    def pools_of(block: RowBlock) -> _Pools:
        return _Pools.of(rows.cluster_scores(block), most)

    (scores,) = blocks.map_reduce(pools_of, _Pools.merge).scores
    return Sandwich.of_clusters(scores, plain.uncertainty)


class _Pools(NamedTuple):
    """The scores of clusters. Too many to hold are pooled into larger clusters, which leaves the errors valid."""

    scores: list[ClusterScores]  # one, or none for no rows
    most: int
    is_pooled: bool

    @classmethod
    def of(cls, runs: list[ClusterScores], most: int, *, is_pooled: bool = False) -> "_Pools":
        if not runs:
            return cls([], most, is_pooled)
        scores = ClusterScores(*map(np.concatenate, zip(*runs, strict=True))).gathered()
        if is_pooled or len(scores.keys) > most:
            return cls([scores._replace(keys=scores.keys % most).gathered()], most, is_pooled=True)
        return cls([scores], most, is_pooled=False)

    def merge(self, other: "_Pools") -> "_Pools":
        return _Pools.of(self.scores + other.scores, self.most, is_pooled=self.is_pooled or other.is_pooled)


def _anova(inference: Inference, terms: list[TestedTerm]) -> Iterator[Fields]:
    """The test of type II of each term: given all others, except those that contain it."""
    having: dict[Hashable, list[TestedTerm]] = defaultdict(list)
    for term in terms:
        for factor in term.powers:
            having[factor].append(term)
    for term in terms:
        candidates = min((having[factor] for factor in term.powers), key=len)
        relatives = [place for other in candidates if other.powers > term.powers for place in other.places]
        test = inference.of_features.f_test(term.places, np.array(relatives, np.intp))
        yield {"term": term.name, "df": test.df, "f": test.statistic, "p": test.p}


def _notes(validator: Validator, comparison: Comparison, fit: LeastSquares) -> Iterator[str]:
    """What else must be known to read the table of coefficients."""
    dependence = validator.dataset.problem.dependence
    if fit.references:
        yield f"The reference levels are {', '.join(fit.references)}."
    if len(comparison.results) > 1 or chose_settings(comparison.best):
        chosen = "model" if len(comparison.results) > 1 else "degree"
        yield f"The {chosen} was chosen from the same rows, so the p-values and intervals flatter it."
    if gaps := sum(comparison.best.encoding.filled_in(validator.dataset.census.tallies).values()):
        yield f"The errors take {counted(gaps, 'filled-in cell')} for measured; drop those rows for exact tests."
    if dependence.weight:
        yield "A weight is taken for the precision of its row, which counts once; the weights are scaled to average 1."
    if dependence.time:
        yield "The errors do not allow for residuals that are correlated in time."


class _Checks:
    """Looks at the residuals of a fit, on all rows of the sample or on a bounded part of them."""

    def __init__(
        self, validator: Validator, comparison: Comparison, rows: _Whitener, plain: Inference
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
        filling: Array | int = 0
        variances: list[VarianceSums] = []
        for positions, run in self._rows.whitened(sample, checked):
            candidates.append(self._most_influential(positions, run))
            if kind == "plain":
                filling = filling + run.hc3_filling()
                variances = [reduce(VarianceSums.merge, variances, VarianceSums.of(run))]
        if len(checked) < len(sample.y):
            candidates += [
                self._most_influential(*each) for each in self._rows.whitened(sample, self._worst_rows())
            ]
        distance, position = max(candidates)
        if distance > _CARRYING_DISTANCE:
            yield (
                f"{self._row_in_words(position)} carries the result: its Cook's distance is {amount(distance)}; "
                "check it, and fit again without it to see what changes"
            )
        if variances:
            yield from self._about_variance(
                variances[0], np.asarray(filling) * uncertainty.rows / len(checked)
            )

    def _most_influential(self, positions: Array, run: WhitenedRows) -> tuple[float, int]:
        distances = np.nan_to_num(run.cooks_distance(self._plain.uncertainty.parameters))
        return float(distances.max()), int(positions[distances.argmax()])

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
        chance = 2 * np.fmin(sums.along_features().p, sums.along_leverage().p)
        estimates = self._plain.estimates
        robust = estimates._replace(sandwich=Sandwich(filling, estimates.freedom))
        ratios = np.nan_to_num(robust.standard_errors() / estimates.standard_errors())[:-1]
        if chance < _CHANCE and ratios.max() > _TOO_SMALL:
            yield (
                f"the residuals have unequal variance, so the plain standard errors are unsafe: that of "
                f"{quoted(self._rows.fit.names[ratios.argmax()])} should be about {ratios.max():.1f} times as large; "
                f"use {option('errors', 'hc3')}"
            )

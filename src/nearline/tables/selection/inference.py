"""The standard errors and tests of a table's least-squares fit."""

import operator
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from nearline.estimators.linear.access import inference_of
from nearline.estimators.linear.regression_summary import Inference, RegressionSummary
from nearline.linear.regression.residual_checks import ClusterScores, Sandwich
from nearline.runtime.errors import option, option_name
from nearline.runtime.saved import Fields
from nearline.runtime.text import counted
from nearline.tables.columns.encoding.categories import MISSING_LABEL
from nearline.tables.models.equations import LeastSquares, TestedTerm
from nearline.tables.models.fitted import dropping_warnings
from nearline.tables.selection.residuals import ResidualChecks, Whitener
from nearline.tables.selection.validation import Comparison, Validator, chose_settings
from nearline.tables.streaming.dataset import RowBlock

_LEVEL = 0.95
_FEWEST_POOLS = 1000  # however little memory there is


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
    rows = Whitener(fit, best.encoding)
    kind = "clustered" if problem.dependence.group and errors != "plain" else errors or "plain"
    with dropping_warnings():
        inference = plain if kind == "plain" else plain.with_sandwich(_sandwich(validator, rows, plain, kind))
        summary = RegressionSummary.of(inference, fit.names, _LEVEL)
        anova = list(_anova(inference, fit.terms))
        warnings = list(ResidualChecks(validator, comparison, rows, plain).warnings(kind))
    overall = ("level", "df_resid", "residual_std", "r2", "adjusted_r2", "f", "f_p", "aic", "bic")
    notes = [*summary.notes, *_notes(validator, comparison, fit)]
    if kind == "clustered" and errors == "hc3":
        notes.append("Clustered errors are robust to unequal variances too, so they take the place of HC3.")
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


def _sandwich(validator: Validator, rows: Whitener, plain: Inference, kind: str) -> Sandwich:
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
        test = inference.of_features.f_test(
            term.places, np.array(relatives, np.intp), inference.uncertainty.null_space
        )
        yield {"term": term.name, "df": test.df, "f": test.statistic, "p": test.p}


def _notes(validator: Validator, comparison: Comparison, fit: LeastSquares) -> Iterator[str]:
    """What else must be known to read the table of coefficients."""
    dependence = validator.dataset.problem.dependence
    if fit.references:
        levels = "level is" if len(fit.references) == 1 else "levels are"
        yield f"The reference {levels} {', '.join(fit.references)}."
    if len(comparison.results) > 1 or chose_settings(comparison.best):
        chosen = "model" if len(comparison.results) > 1 else "degree"
        yield f"The {chosen} was chosen from the same rows, so the p-values and intervals flatter it."
    if gaps := sum(comparison.best.encoding.filled_in(validator.dataset.census.tallies).values()):
        yield f"The errors take {counted(gaps, 'filled-in cell')} for measured; drop those rows for exact tests."
    if any(f"={MISSING_LABEL}" in name for name in (*fit.names, *fit.references)):
        yield f"An empty cell of a category counts as the level {MISSING_LABEL}, where R would drop its row."
    if len(validator.dataset.sample.y) < validator.dataset.census.n_rows:
        sampled = counted(len(validator.dataset.sample.y), "row")
        yield f"The residuals were checked in a sample of {sampled}, so a row that carries the result may be missed."
    if dependence.weight:
        yield "A weight is taken for the precision of its row, which counts once; the weights are scaled to average 1."
    if dependence.time:
        yield "The errors do not allow for residuals that are correlated in time."

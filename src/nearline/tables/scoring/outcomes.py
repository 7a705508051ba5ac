"""What a model made of rows whose targets are known, and the sums from which every measure of that follows."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from nearline.estimators.measures import Jackknifed, MeanSums, Score, ScoreSums
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.tables.scoring.decisions import Decision
from nearline.tables.scoring.ranks import RankCurve, RankSums
from nearline.tables.scoring.scores import BRIER, LOG_LOSS, OF_PROBABILITIES, OF_RANKS, SCORINGS

_LEAST_PROBABILITY = np.finfo(float).eps  # in a logarithm, as in scikit-learn
_RECALLS = (0.5, 0.8, 0.9, 0.95)  # at which the cost in false alarms is given
_THRESHOLD_DIGITS = 2
_CLEAR_ERRORS = 2.5  # standard errors, which chance gives one time in 160


class Outcomes(NamedTuple):
    """For each of some rows, its prediction. The other fields are empty unless there are probabilities."""

    predictions: Array
    losses: Array  # Brier's
    log_losses: Array
    probabilities: Array  # of the positive class, or with over two classes of the predicted one

    @classmethod
    def without_probabilities(cls, predictions: Array) -> Self:
        nothing = np.empty(0)
        return cls(predictions, nothing, nothing, nothing)

    @classmethod
    def of_classes(
        cls, predictions: Array, probabilities: Array, y: Array, decision: Decision | None
    ) -> Self:
        """The outcomes of rows with probabilities of shape (rows, classes). A `y` past the last class is unknown."""
        each = np.arange(len(y))
        is_known = y < probabilities.shape[1]
        own = np.where(is_known, probabilities[each, np.where(is_known, y, 0)], 0)
        return cls(
            predictions=predictions,
            losses=brier_losses(probabilities, y),
            log_losses=-np.log(np.maximum(own, _LEAST_PROBABILITY)),
            probabilities=probabilities[each, predictions if decision is None else decision.positive],
        )

    @classmethod
    def joined(cls, runs: Iterable["Outcomes"]) -> Self:
        """Those of several runs of rows, one after another."""
        return cls(*map(np.concatenate, zip(*runs, strict=True)))

    def take(self, positions: Array | slice) -> "Outcomes":
        """Those of some of the rows."""
        return Outcomes(*(values[positions] if len(values) else values for values in self))

    def squared_errors(self, y: Array, unit: float) -> Array:
        """Each row's Brier loss, or for numbers the square of its error in this unit."""
        with np.errstate(over="ignore"):
            return self.losses if len(self.losses) else (y / unit - self.predictions / unit) ** 2


def brier_losses(probabilities: Array, y: Array) -> Array:
    """Each row's sum of the squared errors of its probabilities. It is halved for two classes, as in scikit-learn."""
    is_known = y < probabilities.shape[1]
    errors = probabilities.copy()
    errors[is_known, y[is_known]] -= 1
    losses = np.einsum("ij,ij->i", errors, errors) + ~is_known
    return losses / 2 if errors.shape[1] == 2 else losses


def unit_and_spread(y: Array, weights: Array | None = None) -> tuple[float, float]:
    """A unit in which no square of these targets overflows, and in it the mean squared error of the best constant."""
    if y.dtype.kind == "f":
        unit = float(np.abs(y).max()) or 1.0
        scaled = y / unit
        return unit, float(np.average((scaled - np.average(scaled, weights=weights)) ** 2, weights=weights))
    counts = np.bincount(y, weights)
    impurity = 1 - float(np.sum((counts / counts.sum()) ** 2))
    return 1.0, impurity / 2 if len(counts) <= 2 else impurity


class HeldOutSums(NamedTuple):
    """What the measures of a model need of some rows that it has not seen. They can be merged."""

    n_rows: int
    scores: ScoreSums
    losses: MeanSums | None  # these two are of a classifier's probabilities
    log_losses: MeanSums | None
    ranks: RankSums | None  # with two classes

    @classmethod
    def of(
        cls,
        y: Array,
        outcomes: Outcomes,
        groups: Array,
        decision: Decision | None = None,
        weights: Array | None = None,
    ) -> Self:
        """The sums of rows whose `y` has floats, or the numbers of classes."""
        scores = ScoreSums.of(
            "r2" if y.dtype.kind == "f" else "accuracy", y, outcomes.predictions, groups, weights
        )
        if not len(outcomes.losses):
            return cls(len(y), scores, None, None, None)
        return cls(
            n_rows=len(y),
            scores=scores,
            losses=MeanSums.of(outcomes.losses, groups, weights),
            log_losses=MeanSums.of(outcomes.log_losses, groups, weights),
            ranks=decision and RankSums.of(outcomes.probabilities, y == decision.positive, groups, weights),
        )

    def merge(self, other: "HeldOutSums") -> "HeldOutSums":
        """The sums of both sets of rows together."""
        return HeldOutSums(
            n_rows=self.n_rows + other.n_rows,
            scores=self.scores.merge(other.scores),
            losses=self.losses and other.losses and self.losses.merge(other.losses),
            log_losses=self.log_losses and other.log_losses and self.log_losses.merge(other.log_losses),
            ranks=self.ranks and other.ranks and self.ranks.merge(other.ranks),
        )

    def merit(self, measure: str) -> Jackknifed:
        """A scoring, or minus the Brier score, so that higher is always better."""
        if measure in OF_RANKS:
            assert self.ranks is not None
            return self.ranks.jackknifed(measure)
        if measure not in (BRIER, LOG_LOSS):
            return self.scores.jackknifed(measure)
        losses = self.losses if measure == BRIER else self.log_losses
        assert losses is not None
        mean = losses.jackknifed()
        return Jackknifed(-mean.value, -mean.replicates)

    def score(self, scoring: str) -> Score:
        """The score of all rows, and its standard error."""
        return self.merit(scoring).score()

    def merit_of_shares(self, measure: str, decision: Decision | None) -> Jackknifed:
        """What a measure of probabilities would be, if every row's were the shares of the classes among these rows."""
        by_part = self.scores.class_counts()
        total = by_part.sum(axis=0, keepdims=True)
        counts = np.vstack([total, total - by_part])
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        if measure == BRIER:
            merits = (np.sum(shares**2, axis=1) - 1) / (1 if decision is None else 2)
        elif measure == LOG_LOSS:
            merits = -special.entr(shares).sum(axis=1)
        elif measure == "roc_auc":
            merits = np.full(len(shares), 0.5)
        else:
            assert decision is not None
            merits = shares[:, decision.positive : decision.positive + 1].sum(axis=1)
        return Jackknifed(float(merits[0]), merits[1:])

    def beats_guessing(self, scoring: str, baseline: float, decision: Decision | None) -> bool:
        """Whether the score is a standard error above the baseline's, or the probabilities clearly say something."""
        own = self.score(scoring)
        if own.value - baseline > np.nan_to_num(own.stderr):
            return True
        if self.losses is None:
            return False
        measures = [BRIER] if self.ranks is None else [BRIER, "roc_auc"]
        leads = (self.merit(each).lead_over(self.merit_of_shares(each, decision)) for each in measures)
        return any(lead.value > _CLEAR_ERRORS * lead.stderr for lead in leads)

    def all_scores(self, task: str) -> dict[str, float]:
        """The value of each of the task's scorings that these rows have one for."""
        scores = {name: self.score(name).value for name in SCORINGS[task] if name not in OF_PROBABILITIES}
        if self.ranks is not None:
            scores |= {name: self.ranks.value(name) for name in OF_RANKS}
        if self.log_losses is not None:
            scores[LOG_LOSS] = self.merit(LOG_LOSS).value
        return scores

    def described_decision(self, decision: Decision, classes: Array) -> Fields:
        """The `decision` of a summary or an evaluation: what is found of the positive class, and at what cost."""
        positives, predicted, found = self.scores.counts_of(decision.positive)
        curve = None if self.ranks is None else self.ranks.curve()
        return {
            "positive": classes.tolist()[decision.positive],
            "threshold": decision.threshold,
            "positives": round(positives),
            **_cost(found, predicted - found, positives),
            "trade_offs": [] if curve is None else _trade_offs(curve),
        }


def _cost(found: float, false_alarms: float, positives: float) -> Fields:
    return {
        "found": round(found),
        "false_alarms": round(false_alarms),
        "precision": found / (found + false_alarms) if found + false_alarms else math.nan,
        "recall": found / positives if positives else math.nan,
    }


def _trade_offs(curve: RankCurve) -> list[Fields]:
    """Round thresholds at which some usual shares of the positive rows are found, each with its cost."""
    positives = float(curve.found[-1])
    needed = curve.thresholds[np.searchsorted(curve.found, np.array(_RECALLS) * positives)]
    thresholds = dict.fromkeys(_rounded_down(float(each)) for each in needed if positives and each > 0)
    trade_offs = []
    for threshold in thresholds:
        last = np.count_nonzero(curve.thresholds >= threshold) - 1
        cost = _cost(float(curve.found[last]), float(curve.false_alarms[last]), positives)
        trade_offs.append({"threshold": threshold} | cost)
    return trade_offs


def _rounded_down(probability: float) -> float:
    """The highest number of a few digits that is below both a probability and 1."""
    probability = max(np.nextafter(probability, 0), np.finfo(float).tiny)
    digits, exponent = f"{probability:.17e}".split("e")
    return float(f"{digits[: _THRESHOLD_DIGITS + 1]}e{exponent}")

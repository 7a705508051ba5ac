"""Scoring the votes on a fold, as scikit-learn would score the model that cast them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags

from nearline.estimators import scores
from nearline.estimators.measures import AccuracySums, R2Sums, Score, error_of_mean, jackknife_error
from nearline.estimators.neighbors.validation.folds import HeldOutVoters, NeighborFold, in_fold_order
from nearline.estimators.neighbors.voting.rules import VotingRule
from nearline.estimators.scorers import Scorer, rows_of
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError
from nearline.search import WeightedNeighbors

_JACKKNIFE_PARTS = 20  # each costs a call of the scorer


class ScoringContext(NamedTuple):
    """What is the same for all candidates and folds."""

    model: Any  # not yet fitted, but with its columns and classes
    rule: VotingRule
    scorer: Scorer | None  # None stands for accuracy or R²
    X: Any  # as the scorer is to see it

    def row_weights(self) -> Array | None:
        """How much each row counts in a score, or None if all count 1."""
        targets = self.rule.targets
        if self.scorer is None:
            return targets.weights_of(np.arange(targets.count))
        return None if self.scorer.declines_weights() else targets.sample_weights


class FoldVotes:
    """One candidate's weighted voters for each row of a fold. A tally of them is made only once."""

    def __init__(self, batches: list[HeldOutVoters], neighbors: list[WeightedNeighbors]) -> None:
        self._batches = batches
        self._neighbors = neighbors
        self._tallies: dict[Callable[[WeightedNeighbors], Array], Array] = {}

    def tallied(self, tally: Callable[[WeightedNeighbors], Array]) -> Array:
        """The tally of each row of the fold."""
        if tally not in self._tallies:
            self._tallies[tally] = in_fold_order(self._batches, list(map(tally, self._neighbors)))
        return self._tallies[tally]


class _ScaledTargets(NamedTuple):
    """A fold's targets times a power of two for each output, which keeps their squares in range."""

    unit: Array
    values: Array
    variances: Array  # infinite for a constant output, whose errors then count for nothing

    @classmethod
    def of(cls, values: Array, weights: Array | None) -> "_ScaledTargets":
        _, exponents = np.frexp(np.abs(values).max(axis=0))
        unit = np.ldexp(1.0, -exponents)
        scaled = values * unit
        sums = R2Sums.of(scaled, scaled, weights)
        return cls(unit, scaled, np.where(sums.spread > 0, sums.spread / sums.weight, np.inf))


class FoldScoring:
    """The scoring of any votes on one fold. `weights` say how much each of its rows counts."""

    def __init__(self, context: ScoringContext, fold: NeighborFold, weights: Array | None) -> None:
        self._context = context
        self._groups = fold.groups
        self._weights = weights
        self._X = None if context.scorer is None else rows_of(context.X, fold.test)
        self.values = context.rule.targets.values[fold.test]
        is_r2 = context.scorer is None and not is_classifier(context.model)
        self._scaled = _ScaledTargets.of(self.values, weights) if is_r2 else None

    def score(self, votes: FoldVotes) -> Score:
        """The score, with a standard error if the fold has groups, and otherwise NaN."""
        if self._context.scorer is not None:
            return self._by_scorer(self._context.scorer, votes)
        predictions = votes.tallied(self._context.rule.decide)[:, :, 0]
        return self._accuracy(predictions) if self._scaled is None else self._r2(self._scaled, predictions)

    def _accuracy(self, predictions: Array) -> Score:
        is_right = (predictions == self.values).all(axis=1)
        value = AccuracySums.of(is_right, self._weights).value()
        if self._groups is None:
            return Score(value, np.nan)
        return Score(value, error_of_mean(is_right, self._weights, self._groups))

    def _r2(self, scaled: _ScaledTargets, predictions: Array) -> Score:
        """The standard error is that of the mean squared error, with the targets' variance taken as known."""
        predictions = predictions * scaled.unit
        value = scores.r2(scaled.values, predictions, self._weights)
        if self._groups is None:
            return Score(value, np.nan)
        losses = ((predictions - scaled.values) ** 2 / scaled.variances).mean(axis=1)
        return Score(value, error_of_mean(losses, self._weights, self._groups))

    def _by_scorer(self, scorer: Scorer, votes: FoldVotes) -> Score:
        """The standard error is the jackknife's, which leaves out each of a few parts of the groups in turn."""

        def score_of(chosen: Array | slice) -> float:
            X = rows_of(self._X, chosen)
            y = self._context.rule.targets.decoded(self.values[chosen])
            metadata = {} if self._weights is None else {"sample_weight": self._weights[chosen]}
            return scorer(_StandIn(self._context, votes, chosen, X), X, y, metadata)

        value = score_of(slice(None))
        if self._groups is None:
            return Score(value, np.nan)
        parts = self._groups % _JACKKNIFE_PARTS
        try:
            replicates = [score_of(np.flatnonzero(parts != part)) for part in range(parts.max() + 1)]
        except ValueError:  # the scorer's own refusal, where a part held all rows of a class
            return Score(value, np.nan)
        return Score(value, jackknife_error(np.array(replicates)))


class _StandIn(BaseEstimator):
    """What a scorer is given as the model. It answers only for `X`, which are the `chosen` rows of the fold."""

    def __init__(self, context: ScoringContext, votes: FoldVotes, chosen: Array | slice, X: Any) -> None:
        self._context: Any = context
        self._votes = votes
        self._chosen = chosen
        self._X = X
        self.classes_ = getattr(context.model, "classes_", None)

    def __repr__(self) -> str:
        return f"<stand-in for {type(self._context.model).__name__}>"

    def __sklearn_tags__(self) -> Tags:
        return self._context.model.__sklearn_tags__()

    def __getattr__(self, name: str) -> Any:
        if name in ("n_features_in_", "feature_names_in_"):
            return getattr(self._context.model, name)
        raise AttributeError(
            f"a scoring function cannot read {name} here, since no model is fitted for each k; use GridSearchCV"
        )

    def _tallied(self, X: Any, tally: Callable[[WeightedNeighbors], Array]) -> Array:
        if X is not self._X:
            raise ArgumentError(
                "a scoring function must predict the X that it is given, whole; else use GridSearchCV"
            )
        return self._votes.tallied(tally)[self._chosen]

    def predict(self, X: Any) -> Array:
        rule = self._context.rule
        return rule.predictions(self._tallied(X, rule.decide))

    def predict_proba(self, X: Any) -> Array | list[Array]:
        rule = self._context.rule
        return rule.probabilities(self._tallied(X, rule.shares))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        measure = scores.accuracy if is_classifier(self) else scores.r2
        return measure(y, self.predict(X), sample_weight)

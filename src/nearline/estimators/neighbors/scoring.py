"""Scoring ballots that are already cast, as scikit-learn would score the model that cast them."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, r2_score

from nearline.estimators.neighbors.folds import Part, in_order
from nearline.estimators.scorers import Scorer, rows_of
from nearline.runtime.alerts import sparing_filters
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.search import WeightedNeighbors

_JACKKNIFE_PARTS = 20


class HeldOut(NamedTuple):
    """The rows of a fold. Those with one number in `units` are not independent; None asks for no standard error."""

    X: Any
    targets: Array
    weights: Array | None
    units: Array | None


class _Replay(BaseEstimator):
    """Stands for the model before a scorer, and answers for the chosen held-out rows."""

    handed: Any = None  # those rows

    def __init__(self, model: Any, parts: list[Part], ballots: list[WeightedNeighbors]) -> None:
        self.model, self.parts, self.ballots = model, parts, ballots
        self.chosen: Array | slice = slice(None)
        self.classes_, self._answers = getattr(model, "classes_", None), {}  # type: ignore[var-annotated]

    def __sklearn_tags__(self) -> Any:
        return self.model.__sklearn_tags__()

    def __getattr__(self, name: str) -> Any:
        if name in ("n_features_in_", "feature_names_in_"):
            return getattr(self.model, name)
        raise AttributeError(
            f"a scoring function cannot read {name} here, since no model is fitted for each k; use GridSearchCV"
        )

    def answers(self, method: str) -> Array:
        if method not in self._answers:
            self._answers[method] = in_order(
                self.parts, [getattr(self.model, method)(b) for b in self.ballots]
            )
        return self._answers[method][self.chosen]

    def _check(self, X: Any) -> None:
        if X is not self.handed:
            raise NearlineError(
                "a scoring function must predict the X that it is given, whole; else use GridSearchCV"
            )

    def predict(self, X: Any) -> Array:
        self._check(X)
        return self.model._predictions(self.answers("_decide"))

    def predict_proba(self, X: Any) -> Any:
        self._check(X)
        return self.model._probabilities(self.answers("_shares"))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        measure = accuracy_score if is_classifier(self.model) else r2_score
        with sparing_filters():
            return float(measure(y, self.predict(X), sample_weight=sample_weight))


def score(
    model: Any, scorer: Scorer | None, parts: list[Part], ballots: list[WeightedNeighbors], held_out: HeldOut
) -> tuple[float, float]:
    """The score, which without a `scorer` is accuracy or R², and its standard error or NaN."""
    replay, (_, targets, weights, units) = _Replay(model, parts, ballots), held_out
    if scorer is not None:
        return _by_scorer(scorer, replay, held_out)
    guesses, shares = (
        replay.answers("_decide")[:, :, 0],
        np.ones(len(targets)) if weights is None else weights,
    )
    if is_classifier(model):
        each = (guesses == targets).all(axis=1)
        total = float(np.average(each, weights=weights))
    else:
        unit = np.ldexp(1.0, -np.frexp(np.abs(targets).max(axis=0))[1])  # keeps the squares in range
        targets, guesses = targets * unit, guesses * unit
        with sparing_filters():
            total = float(r2_score(targets, guesses, sample_weight=weights))
        variances = np.average((targets - np.average(targets, 0, weights)) ** 2, 0, weights)
        each = ((guesses - targets) ** 2 / np.where(variances > 0, variances, np.inf)).mean(axis=1)
    if units is None:
        return total, np.nan
    deviations = np.bincount(units, (each - np.average(each, weights=shares)) * shares / shares.sum())
    return total, float(np.sqrt(deviations @ deviations * len(deviations) / (len(deviations) - 1)))


def _by_scorer(scorer: Scorer, replay: _Replay, held_out: HeldOut) -> tuple[float, float]:
    """The standard error is the jackknife's, over a few parts."""
    X, targets, weights, units = held_out

    def of(chosen: Array | slice) -> float:
        metadata = {} if weights is None else {"sample_weight": weights[chosen]}
        replay.chosen = chosen
        replay.handed = rows_of(X, chosen)
        return scorer(replay, replay.handed, replay.model._labels_of(targets[chosen]), metadata)

    whole = of(slice(None))
    if units is None:
        return whole, np.nan
    try:
        others = [
            of(np.flatnonzero(units % _JACKKNIFE_PARTS != part))
            for part in range(min(_JACKKNIFE_PARTS, units.max() + 1))
        ]
    except ValueError:  # a part held all rows of a class
        return whole, np.nan
    return whole, float(np.std(others) * np.sqrt(len(others) - 1))

"""The rules that turn weighted neighbours into predictions.

A rule works in two steps. A tally, such as `decide`, gives a row of figures for each query, and is called on a part of
the queries at a time, so that the neighbours of all need never be held. A finishing step, such as `predictions`, gets
the rows of all queries and makes what the user sees. Both must also work for no queries at all.
"""

from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from sklearn.utils import Bunch

from nearline.estimators.neighbors.voting.classes import ClassTargets
from nearline.estimators.neighbors.voting.targets import NumericTargets, RowTargets
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, DataError
from nearline.search import WeightedNeighbors

TieBreak: TypeAlias = Literal["first", "nearest"]

# The last axis of an election's decisions. The winner is −1 where nobody votes.
WINNER, SHARE, IS_TIED = range(3)
# The last axis of an average's.
MEAN, SPREAD = range(2)


class VotingRule(Protocol):
    """What classification and regression have in common."""

    @property
    def targets(self) -> RowTargets: ...

    def decide(self, neighbors: WeightedNeighbors) -> Array:
        """The decisions, (queries, outputs, figures). The first figure is the prediction, coded as a target is."""

    def predictions(self, decisions: Array) -> Array:
        """What `predict` returns."""


class Plurality:
    """The class with the most weight wins."""

    def __init__(self, targets: ClassTargets, tie_break: TieBreak) -> None:
        self.targets = targets
        self._tie_break = tie_break

    def check(self) -> None:
        """Refuse arguments that a prediction would refuse."""
        self._is_by_nearest()

    def _is_by_nearest(self) -> bool:
        return arguments.choice("tie_break", self._tie_break, ("first", "nearest")) == "nearest"

    def decide(self, neighbors: WeightedNeighbors) -> Array:
        """For each query and output: the winner, its share of the vote, and whether another class has as much."""
        by_nearest = self._is_by_nearest()
        outputs = [
            neighbors.elect(output, len(labels), by_nearest=by_nearest)
            for output, labels in enumerate(self.targets.classes)
        ]
        return outputs[0][:, None] if len(outputs) == 1 else np.stack(outputs, axis=1)

    def winners(self, decisions: Array) -> Array:
        """The winning labels. Where nobody votes, the label means nothing."""
        return self.targets.decoded(decisions[:, :, WINNER].astype(np.intp))

    def predictions(self, decisions: Array) -> Array:
        """What `predict` returns."""
        return self.winners(decisions)

    def confident_winners(self, threshold: float, decisions: Array) -> np.ma.MaskedArray:
        """The winning labels, masked where their share is below the threshold or nobody votes."""
        labels = self.winners(decisions)
        is_rejected = (decisions[:, :, SHARE] < threshold) | (decisions[:, :, WINNER] < 0)
        return np.ma.MaskedArray(labels, is_rejected.reshape(labels.shape))

    def shares(self, neighbors: WeightedNeighbors) -> Array:
        """Each class's share of the vote, with the classes of all outputs side by side."""
        outputs = enumerate(self.targets.classes)
        return np.hstack([neighbors.shares(output, len(labels)) for output, labels in outputs])

    def probabilities(self, shares: Array) -> Array | list[Array]:
        """What `predict_proba` returns: an array for each output."""
        if len(self.targets.classes) == 1:
            return shares
        ends = np.cumsum([len(labels) for labels in self.targets.classes])
        return np.split(shares, ends[:-1], axis=1)


class PluralityWithOutliers(Plurality):
    """A plurality vote in which a query may have no voters. Such an outlier gets the `outlier_label`."""

    def __init__(self, targets: ClassTargets, tie_break: TieBreak, outlier_label: Any) -> None:
        super().__init__(targets, tie_break)
        self._outlier_label = outlier_label

    def check(self) -> None:
        super().check()
        self.outlier_labels()

    def outlier_labels(self) -> list[Any] | None:
        """The checked label for each output, or None if an outlier is an error."""
        classes = self.targets.classes
        given = self._outlier_label
        if given is None:
            return None
        if isinstance(given, str) and given == "most_frequent":
            return [own[totals.argmax()] for own, totals in zip(classes, self.targets.totals, strict=True)]
        labels = list(given) if np.iterable(given) and not isinstance(given, str) else [given] * len(classes)
        if len(labels) != len(classes):
            raise ArgumentError(f"outlier_label has {len(labels)} labels, for {len(classes)} outputs")
        for label, own in zip(labels, classes, strict=True):
            is_whole = own.dtype.kind not in "iu" or isinstance(label, int | np.integer)
            is_alike = own.dtype == object or isinstance(label, str) == isinstance(own[0], str)
            if np.ndim(label) or not (is_alike and is_whole):
                raise ArgumentError(
                    f"outlier_label must be one label of the same type as the classes; got {label!r}"
                )
        return labels

    def _labels_for(self, is_outlier: Array) -> list[Any]:
        """The outlier labels, now that some queries need them."""
        labels = self.outlier_labels()
        if labels is None:
            raise DataError(
                f"No neighbors found for test samples {np.flatnonzero(is_outlier)}, so they have no class; "
                "use a larger radius, give an outlier_label, or use predict_or_reject"
            )
        for label, classes in zip(labels, self.targets.classes, strict=True):
            if label not in classes:
                warn(
                    f"Outlier label {label} is not in training classes, so an outlier's probabilities are all 0."
                )
        return labels

    def predictions(self, decisions: Array) -> Array:
        predictions = self.winners(decisions)
        if self._outlier_label is not None and predictions.dtype.kind == "U":
            # Text is as wide without an outlier as with one, so that all partitions have one type.
            predictions = predictions.astype(np.result_type(predictions, np.array(self.outlier_labels())))
        is_outlier = decisions[:, 0, WINNER] < 0
        if is_outlier.any():
            labels = np.array(self._labels_for(is_outlier))
            predictions = predictions.astype(np.result_type(predictions, labels))
            predictions[is_outlier] = labels
        return predictions

    def probabilities(self, shares: Array) -> Array | list[Array]:
        is_outlier: Any = ~shares.any(axis=1)
        if is_outlier.any():
            outputs = zip(self.targets.classes, self._labels_for(is_outlier), strict=True)
            shares[is_outlier] = np.concatenate([classes == label for classes, label in outputs])
        return super().probabilities(shares)


class Averaging:
    """The prediction is the weighted mean of the neighbours' targets, or NaN where there are none."""

    def __init__(self, targets: NumericTargets) -> None:
        self.targets = targets

    def decide(self, neighbors: WeightedNeighbors) -> Array:
        """The mean for each query and output."""
        return neighbors.moments(with_spread=False)

    def decide_with_spread(self, neighbors: WeightedNeighbors) -> Array:
        """The mean and the standard deviation for each query and output."""
        return neighbors.moments(with_spread=True)

    def predictions(self, decisions: Array) -> Array:
        """What `predict` returns."""
        if np.isnan(decisions[:, 0, MEAN]).any():
            warn("One or more samples have no neighbors within specified radius; predicting NaN.")
        return self.targets.decoded(decisions[:, :, MEAN])

    def means_and_spreads(self, decisions: Array) -> tuple[Array, Array]:
        """What `predict` returns with `return_std`."""
        return self.predictions(decisions), self.targets.decoded(decisions[:, :, SPREAD])

    def shaped_quantiles(self, levels_shape: tuple[int, ...], quantiles: Array) -> Array:
        """What `predict_quantiles` returns, from an array (queries, outputs, levels)."""
        return quantiles.reshape(*self.predictions(quantiles).shape, *levels_shape)


class _Reasons(NamedTuple):
    """One query's decision, and the fields of its explanation that are about its voters."""

    decision: Array
    voters: dict[str, Array]


def reasons(rule: VotingRule, neighbors: WeightedNeighbors) -> Array:
    """The tally behind `explain`: an object for each query."""
    labels = rule.targets.decoded(neighbors.targets)
    results = np.empty(len(neighbors.starts), object)
    for query, decision in enumerate(rule.decide(neighbors)):
        span = slice(neighbors.starts[query], neighbors.stops[query])
        nearest_first = span.start + np.lexsort((neighbors.rows[span], neighbors.distances[span]))
        voters = {
            "neighbors": neighbors.rows[nearest_first],
            "distances": neighbors.distances[nearest_first],
            "labels": labels[nearest_first],
            "weights": neighbors.weights[nearest_first] / neighbors.weights[span].sum(),
        }
        results[query] = _Reasons(decision, voters)
    return results


def explanations(rule: VotingRule, all_reasons: Array) -> list[Bunch]:
    """What `explain` returns. A list cannot be lazy, so there is always at least one query."""
    predictions = rule.predictions(np.stack([each.decision for each in all_reasons]))
    return [
        Bunch(prediction=prediction, **each.voters)
        for prediction, each in zip(predictions, all_reasons, strict=True)
    ]

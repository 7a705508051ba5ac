"""What tables and pictures need of the linear estimators, beyond the methods that users have."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np

from nearline.estimators.linear.regression_summary import Inference
from nearline.estimators.rows import Block
from nearline.linear.design.powers import Term
from nearline.linear.regression.inference import Uncertainty
from nearline.linear.regression.residual_checks import WhitenedRows
from nearline.linear.summary.summarise import summarise_all
from nearline.linear.summary.summary import Summary
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.parts import Parts


def basis_of(model: Any) -> Any:
    """The fitted basis of a linear model, or None if it is linear in the columns themselves."""
    return model._basis


def polynomial_terms(model: Any) -> list[Term]:
    """For each coefficient of a model without a Gaussian basis, the (column, power) of each factor of its term."""
    if model._basis is None:
        return [((column, 1),) for column in range(model.n_features_in_)]
    return model._basis._terms


def relative_scores(classifier: Any, X: Array) -> Array:
    """The scores of `decision_function`, except that with many classes a row's may all be shifted alike."""
    return classifier._relative_scores(X)


def labels_of_scores(classifier: Any, scores: Array) -> Array:
    """The classes that a classifier predicts for rows with these scores."""
    return classifier._labels(scores)


def uncertainty_of(regressor: Any) -> Uncertainty | None:
    """What a regressor's standard errors and intervals come from, or None if it has none."""
    return getattr(regressor, "_uncertainty", None)


def variances_of_mean(regressor: Any, X: Array) -> Array:
    """For a regressor that has an uncertainty, the variance of its fitted value at each row, over σ²."""
    return regressor._uncertainty.variances_of_mean(regressor._design(X), regressor._plane.origin)


def inference_of(regressor: Any) -> Inference:
    """The estimates of a regressor that has an uncertainty and one target."""
    return regressor._inference()


def whitened_rows(regressor: Any, X: Array, y: Array, weights: Array | None) -> Iterator[WhitenedRows]:
    """Some of the rows of such a regressor's fit, a few at a time."""
    return regressor._whitened(Block(X, y[:, None], weights))


def summarise_rows(model: Any, X: Array, y: Array, weights: Array | None = None) -> Summary:
    """The summary of some rows in a fitted model's features. `y` is class numbers, or (rows, 1) targets."""
    return summarise_all(model._observations(Parts(Block(X, y, weights))))


def fitted_to_summary(model: Any, summary: Summary) -> Any:
    """A copy of a fitted model, with the same columns, classes and basis, that is solved from this summary."""
    solved = copy(model)
    solved._solve(summary)
    if hasattr(solved, "_rows_seen"):  # it has seen other rows than the summary's
        solved._rows_seen = type(solved._rows_seen)(
            log_weight=np.nan if solved._rows_seen.log_weight else 0.0
        )
    return solved


def join_epochs(perceptron: Any, done: int, skip: int) -> None:
    """Count as one epoch the calls of `partial_fit` that came after `done` epochs and `skip` other calls."""
    perceptron._join_epochs(done=done, skip=skip)

"""Cross-validation in which nothing is learnt from a row before it is predicted, not even the encoding."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.tables.encoding import Encoding
from nearline.tables.features import Column, take

FOLDS = 5


class Scores(NamedTuple):
    """Accuracy or R² over all rows, each predicted without its fold."""

    model: float
    baseline: float  # of always guessing the commonest class, or the mean
    folds: int


def assign_folds(y: Array, are_classes: bool, seed: int) -> Array:
    """Shuffle the rows, then deal them out class by class, so that each fold gets its share of each."""
    order = np.random.default_rng(seed).permutation(len(y))
    if are_classes:
        order = order[np.argsort(y[order], kind="stable")]
    folds = np.empty(len(y), np.intp)
    folds[order] = np.arange(len(y)) % FOLDS
    return folds


def cross_validate(
    fit: Callable[[Array, Array], Any], columns: dict[str, Column], y: Array, are_classes: bool, seed: int
) -> Scores:
    """Score the models made by `fit(X, y)`."""
    folds, predictions, guesses = assign_folds(y, are_classes, seed), np.empty_like(y), np.empty_like(y)
    for fold in range(folds.max() + 1):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        known, held_out = (
            {name: take(column, rows) for name, column in columns.items()} for rows in (train, test)
        )
        encoding = Encoding.learn(known)
        predictions[test] = fit(encoding.matrix(known), y[train]).predict(encoding.matrix(held_out))
        guesses[test] = np.bincount(y[train]).argmax() if are_classes else y[train].mean()
    return Scores(_score(y, predictions, are_classes), _score(y, guesses, are_classes), int(folds.max()) + 1)


def _score(y: Array, predictions: Array, are_classes: bool) -> float:
    if are_classes:
        return float(np.mean(y == predictions))
    unit = np.abs(y).max()
    return float(1 - np.mean((y / unit - predictions / unit) ** 2) / np.var(y / unit))

"""Cross-validation in which nothing is learnt from a row before it is predicted, not even the encoding."""

import re
import warnings
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.tables.candidates import Candidate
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


def fit_candidate(
    candidate: Candidate, columns: dict[str, Column], y: Array
) -> tuple[Encoding, Any, list[Warning]]:
    """The encoding, the fitted estimator, and its warnings in terms of the table's columns."""
    encoding = Encoding.learn(columns, candidate.is_linear)
    X, names = encoding.matrix(columns), encoding.names()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        estimator = candidate.make(X).fit(X, y)
    renamed = [
        re.sub(r'(?<=[" ])x(\d+)(?=[" ^])', lambda m: names[int(m[1])], str(w.message)) for w in caught
    ]
    return encoding, estimator, [w.category(message) for w, message in zip(caught, renamed, strict=True)]


def cross_validate(
    candidate: Candidate, columns: dict[str, Column], y: Array, are_classes: bool, seed: int
) -> Scores:
    """Score a kind of model. Warnings are left to the fit on all rows, which is the one that the user gets."""
    folds, predictions, guesses = assign_folds(y, are_classes, seed), np.empty_like(y), np.empty_like(y)
    for fold in range(folds.max() + 1):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        known, held_out = (
            {name: take(column, rows) for name, column in columns.items()} for rows in (train, test)
        )
        encoding, estimator, _ = fit_candidate(candidate, known, y[train])
        predictions[test] = estimator.predict(encoding.matrix(held_out))
        guesses[test] = np.bincount(y[train]).argmax() if are_classes else y[train].mean()
    return Scores(_score(y, predictions, are_classes), _score(y, guesses, are_classes), int(folds.max()) + 1)


def _score(y: Array, predictions: Array, are_classes: bool) -> float:
    if are_classes:
        return float(np.mean(y == predictions))
    unit = np.abs(y).max()
    return float(1 - np.mean((y / unit - predictions / unit) ** 2) / np.var(y / unit))

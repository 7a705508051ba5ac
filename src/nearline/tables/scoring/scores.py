"""Scores of predictions, with standard errors. Higher is better, and the names are scikit-learn's."""

from typing import Any

import numpy as np

from nearline.estimators.measures import Score, ScoreSums
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError

SCORINGS = {
    "classification": {
        "accuracy": "accuracy",
        "balanced_accuracy": "balanced accuracy",
        "f1_macro": "mean F1",
    },
    "regression": {
        "r2": "R²",
        "neg_mean_absolute_error": "minus the mean absolute error",
        "neg_root_mean_squared_error": "minus the root mean squared error",
    },
}
TITLES = SCORINGS["classification"] | SCORINGS["regression"]


def checked_scoring(scoring: str | None, task: str) -> str:
    if scoring is not None and scoring not in SCORINGS[task]:
        raise NearlineError(f"--scoring for {task} is one of {', '.join(SCORINGS[task])}; got {scoring!r}")
    return scoring or next(iter(SCORINGS[task]))


def trivial_guess(y: Array, scoring: str) -> Any:
    """The commonest class, the mean, or for absolute errors the median."""
    if scoring in SCORINGS["classification"]:
        return np.bincount(y).argmax()
    return np.median(y) if scoring == "neg_mean_absolute_error" else np.sum(y / len(y))


def guess_in_words(scoring: str) -> str:
    return (
        "the commonest class"
        if scoring in SCORINGS["classification"]
        else "the median"
        if "absolute" in scoring
        else "the mean"
    )


def score(scoring: str, y: Array, predictions: Array, groups: Array | None = None) -> Score:
    """Over all rows together. The error is the jackknife's, leaving out whole groups. NaN where undefined."""
    return ScoreSums.of(scoring, y, predictions, np.arange(len(y)) if groups is None else groups).score(
        scoring
    )

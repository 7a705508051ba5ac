"""Scores of predictions, with standard errors. Higher is better, and the names are scikit-learn's."""

import numpy as np

from nearline.estimators.measures import Score, ScoreSums
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, option_name

# For each task, the name and the title of each scoring. The first is the default.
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
BRIER = (
    "brier"  # the mean squared error of probabilities, which ranks classifiers unless a scoring is asked for
)


def checked_scoring(scoring: str | None, task: str) -> str:
    """The scoring that was asked for, if it suits the task, or the task's default."""
    if scoring is not None and scoring not in SCORINGS[task]:
        choices = ", ".join(SCORINGS[task])
        raise ArgumentError(f"{option_name('scoring')} for {task} is one of {choices}; got {scoring!r}")
    return scoring or next(iter(SCORINGS[task]))


def ranking_measure(scoring: str | None, task: str) -> str:
    """What ranks the models: the scoring that was asked for, or else the Brier score or the task's default."""
    return BRIER if scoring is None and task == "classification" else checked_scoring(scoring, task)


def is_balanced(scoring: str) -> bool:
    """Whether a scoring gives each class the same say."""
    return scoring in SCORINGS["classification"] and scoring != "accuracy"


def guesses_median(scoring: str) -> bool:
    """Whether the best constant guess of a number, under this scoring, is the median and not the mean."""
    return scoring == "neg_mean_absolute_error"


def trivial_guess(y: Array, scoring: str) -> np.number:
    """The baseline's prediction: the commonest class, the mean, or for absolute errors the median."""
    if scoring in SCORINGS["classification"]:
        return np.bincount(y).argmax()
    return np.median(y) if guesses_median(scoring) else np.sum(y / len(y))


def guess_in_words(scoring: str) -> str:
    """What `trivial_guess` guesses."""
    if scoring in SCORINGS["classification"]:
        return "the commonest class"
    return "the median" if guesses_median(scoring) else "the mean"


def score(scoring: str, y: Array, predictions: Array, groups: Array | None = None) -> Score:
    """The score of all rows together, or NaN where undefined. Its error is the jackknife's, over whole groups."""
    groups = np.arange(len(y)) if groups is None else groups
    return ScoreSums.of(scoring, y, predictions, groups).score(scoring)

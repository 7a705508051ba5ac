"""Scores of predictions, with standard errors. Higher is better, and the names are scikit-learn's."""

import numpy as np

from nearline.estimators.measures import Score, ScoreSums
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, option, option_name

# For each task, the name and the title of each scoring. The first is the default.
SCORINGS = {
    "classification": {
        "accuracy": "accuracy",
        "balanced_accuracy": "balanced accuracy",
        "f1_macro": "mean F1",
        "roc_auc": "AUC",
        "average_precision": "average precision",
        "neg_log_loss": "minus the log loss",
    },
    "regression": {
        "r2": "R²",
        "neg_mean_absolute_error": "minus the mean absolute error",
        "neg_root_mean_squared_error": "minus the root mean squared error",
    },
}
TITLES = SCORINGS["classification"] | SCORINGS["regression"]
# The mean squared error of probabilities, which ranks classifiers unless a scoring is asked for.
BRIER = "brier"
LOG_LOSS = "neg_log_loss"
OF_RANKS = ("roc_auc", "average_precision")  # they need just two classes
OF_PROBABILITIES = (*OF_RANKS, LOG_LOSS)  # the other scorings are of predictions


def checked_scoring(scoring: str | None, task: str, n_classes: int) -> str:
    """The scoring that was asked for, if it suits the task, or the task's default."""
    if scoring is not None and scoring not in SCORINGS[task]:
        choices = ", ".join(SCORINGS[task])
        raise ArgumentError(f"{option_name('scoring')} for {task} is one of {choices}; got {scoring!r}")
    if scoring in OF_RANKS and n_classes != 2:
        raise ArgumentError(
            f"{scoring} is for two classes, and the target has {n_classes:,}; use {option('scoring', LOG_LOSS)}"
        )
    return scoring or next(iter(SCORINGS[task]))


def is_balanced(scoring: str) -> bool:
    """Whether a scoring gives each class the same say."""
    return scoring in ("balanced_accuracy", "f1_macro")


def of_predictions(scoring: str) -> str:
    """The scoring itself, or accuracy in place of one that needs probabilities."""
    return "accuracy" if scoring in OF_PROBABILITIES else scoring


def guesses_median(scoring: str) -> bool:
    """Whether the best constant guess of a number, under this scoring, is the median and not the mean."""
    return scoring == "neg_mean_absolute_error"


def trivial_guess(y: Array, scoring: str, weights: Array | None = None) -> np.number:
    """The baseline's prediction: the commonest class, the mean, or for absolute errors the median."""
    if scoring in SCORINGS["classification"]:
        return np.bincount(y, weights).argmax()
    if weights is not None and guesses_median(scoring):
        return np.quantile(y, 0.5, weights=weights, method="inverted_cdf")
    if weights is not None:
        return np.sum(y * (weights / weights.sum()))
    return np.median(y) if guesses_median(scoring) else np.sum(y / len(y))


def guess_in_words(scoring: str) -> str:
    """What the baseline always gives."""
    if scoring in OF_PROBABILITIES:
        return "the classes' shares"
    if scoring in SCORINGS["classification"]:
        return "the commonest class"
    return "the median" if guesses_median(scoring) else "the mean"


def score(
    scoring: str, y: Array, predictions: Array, groups: Array | None = None, weights: Array | None = None
) -> Score:
    """The score of all rows together, or NaN where undefined. Its error is the jackknife's, over whole groups."""
    groups = np.arange(len(y)) if groups is None else groups
    return ScoreSums.of(scoring, y, predictions, groups, weights).score(scoring)

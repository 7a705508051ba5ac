"""The scores and their errors are the usual ones."""

import numpy as np
import pytest
from sklearn import metrics

from nearline.tables.scoring.scores import OF_PROBABILITIES, SCORINGS, score


@pytest.mark.parametrize(
    "scoring", [name for names in SCORINGS.values() for name in names if name not in OF_PROBABILITIES]
)
def test_scores_are_scikit_learns(scoring):
    rng = np.random.default_rng(0)
    y, guesses = (
        rng.integers(0, 4, (2, 300))
        if scoring in SCORINGS["classification"]
        else rng.normal(1e6, 3, (2, 300))
    )
    scorer = metrics.get_scorer(scoring)
    assert score(scoring, y, guesses).value == pytest.approx(
        scorer._sign * scorer._score_func(y, guesses, **scorer._kwargs)
    )


def test_the_error_of_an_accuracy_is_the_binomial_one():
    assert score("accuracy", np.zeros(100, int), np.arange(100) // 80).stderr == pytest.approx(
        np.sqrt(0.16 / 99)
    )


def test_the_score_of_more_rows_than_are_summed_at_once():
    random = np.random.default_rng(0)
    y = 1e6 + np.sort(random.normal(size=40_001))
    predictions = y + random.normal(size=len(y))
    weights = random.random(len(y))
    expected = 1 - np.average((y - predictions) ** 2, weights=weights) / np.cov(y, aweights=weights, ddof=0)
    assert score("r2", y, predictions, weights=weights).value == pytest.approx(expected, abs=1e-8)
    assert np.isnan(score("r2", np.full(len(y), 0.1), predictions).value)

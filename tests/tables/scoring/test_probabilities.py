"""The map to probabilities recovers the one that made the classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.metrics import brier_score_loss

from nearline.tables.scoring.outcomes import brier_losses
from nearline.tables.scoring.probabilities import NEVER, ScoreTraits, fitted_map

LOG_ODDS = ScoreTraits(are_log_odds=True, are_balanced=False, may_be_shifted=True)


def drawn(n_classes, slope=1.0, offsets=0.0, rows=6000):
    """Scores, and classes drawn with the probabilities of this map."""
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(rows, n_classes)) * 1.5 / slope
    probabilities = softmax(slope * scores + offsets, axis=1)
    return scores, (probabilities.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)


def map_of(scores, y, traits=LOG_ODDS):
    return fitted_map(scores, y, np.bincount(y, minlength=scores.shape[1]), traits)


@pytest.mark.parametrize("n_classes", [2, 4, 40])
def test_calibrated_scores_are_left_alone(n_classes):
    found = map_of(*drawn(n_classes))
    assert found.slope == 1
    assert not found.moves_decisions


@pytest.mark.parametrize("slope", [1e-9, 0.3, 4, 1e6])
@pytest.mark.parametrize("are_log_odds", [True, False])
def test_the_slope_is_recovered(slope, are_log_odds):
    found = map_of(*drawn(3, slope), LOG_ODDS._replace(are_log_odds=are_log_odds))
    assert found.slope == pytest.approx(slope, rel=0.06)
    assert_allclose(found.offsets, 0, atol=0.15)


def test_offsets_are_recovered_only_where_they_are_allowed():
    scores, y = drawn(3, 0.5, [0, -1, -2])
    assert_allclose(map_of(scores, y).offsets, [0, -1, -2], atol=0.15)
    assert not map_of(scores, y, LOG_ODDS._replace(may_be_shifted=False)).offsets.any()
    balanced = map_of(scores, y, ScoreTraits(are_log_odds=True, are_balanced=True, may_be_shifted=False))
    assert_allclose(balanced.offsets, [0, -1, -2], atol=0.15)
    assert not balanced.moves_decisions


def test_a_wild_score_and_an_unknown_class_do_not_flatten_the_others():
    scores, y = drawn(3, 2.0)
    scores[0, y[0]] = -1e9
    scores[1:200, 2] = NEVER
    assert map_of(scores, y).slope == pytest.approx(2, rel=0.06)


def test_classes_without_a_mistake_do_not_make_a_probability_zero():
    scores = np.tile(np.eye(2), (10, 1))
    probabilities = map_of(scores, scores.argmax(axis=1)).probabilities(scores)
    assert 0.001 < probabilities.min() < 0.1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_brier_score_is_the_mean_squared_error_of_the_probabilities(n_classes):
    scores, y = drawn(n_classes, rows=50)
    probabilities = softmax(scores, axis=1)
    by_class = [brier_score_loss(y == k, probabilities[:, k]) for k in range(n_classes)]
    expected = by_class[1] if n_classes == 2 else sum(by_class)
    assert brier_losses(probabilities, y).mean() == pytest.approx(expected)


def test_many_classes_whose_best_scores_crowd_together_do_not_get_a_steep_slope():
    rng = np.random.default_rng(0)
    scores = -rng.random((200, 1000))
    scores[:, :2] = [1e-5, 0]  # the lead of the best is tiny beside the spread
    y = rng.integers(1000, size=200)
    found = map_of(scores, y, LOG_ODDS._replace(are_log_odds=False))
    assert brier_losses(found.probabilities(scores), y).mean() == pytest.approx(1 - 1 / 1000, abs=1e-3)

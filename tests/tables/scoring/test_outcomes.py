"""The measures of probabilities, against scikit-learn's."""

from functools import reduce

import numpy as np
import pytest
from sklearn import metrics

from nearline.tables.scoring import ranks
from nearline.tables.scoring.decisions import Decision
from nearline.tables.scoring.outcomes import HeldOutSums, Outcomes

CLASSES = np.array(["a", "b"])


def drawn(rows, digits=2):
    random = np.random.default_rng(0)
    second = random.beta(1, 3, rows).round(digits).clip(0.01, 0.99)
    return np.column_stack([1 - second, second]), (random.random(rows) < second).astype(np.intp)


def sums_of(probabilities, y, decision, pieces=1):
    outcomes = Outcomes.of_classes(probabilities.argmax(axis=1), probabilities, y, decision)
    runs = np.array_split(np.arange(len(y)), pieces)
    return reduce(
        HeldOutSums.merge, (HeldOutSums.of(y[run], outcomes.take(run), run, decision) for run in runs)
    )


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("pieces", [1, 7])
def test_scores_with_ties(positive, pieces):
    probabilities, y = drawn(500)
    decision = Decision(positive)
    sums = sums_of(probabilities, y, decision, pieces)
    scores = sums.all_scores("classification")
    is_positive = y == positive
    own = probabilities[:, positive]
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(is_positive, own))
    assert scores["average_precision"] == pytest.approx(metrics.average_precision_score(is_positive, own))
    assert scores["neg_log_loss"] == pytest.approx(-metrics.log_loss(y, probabilities))
    described = sums.described_decision(decision, CLASSES)
    is_predicted = probabilities.argmax(axis=1) == positive
    assert described["precision"] == pytest.approx(metrics.precision_score(is_positive, is_predicted))
    assert described["recall"] == pytest.approx(metrics.recall_score(is_positive, is_predicted))
    assert len(described["trade_offs"]) >= 3
    for cost in described["trade_offs"]:
        is_raised = own >= cost["threshold"]
        assert cost["found"] == np.sum(is_raised & is_positive)
        assert cost["false_alarms"] == np.sum(is_raised & ~is_positive)


def test_the_baseline_is_the_score_of_the_shares():
    probabilities, y = drawn(300)
    decision = Decision(1)
    shares = np.tile(np.bincount(y) / len(y), (len(y), 1))
    for measure in ("roc_auc", "average_precision", "neg_log_loss", "brier"):
        baseline = sums_of(probabilities, y, decision).merit_of_shares(measure, decision).value
        assert baseline == pytest.approx(sums_of(shares, y, decision).merit(measure).value)


def test_the_grid_for_many_rows_hardly_moves_a_score(monkeypatch):
    monkeypatch.setattr(ranks, "_MOST_EXACT_ROWS", 1000)
    probabilities, y = drawn(20_000, digits=12)
    scores = sums_of(probabilities, y, Decision(1), pieces=9).all_scores("classification")
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(y, probabilities[:, 1]), abs=1e-4)
    precision = metrics.average_precision_score(y, probabilities[:, 1])
    assert scores["average_precision"] == pytest.approx(precision, abs=3e-3)


def test_the_error_of_the_area_is_its_spread_over_samples():
    random = np.random.default_rng(1)
    scores = []
    for _ in range(100):
        second = random.beta(1, 3, 300)
        y = (random.random(300) < second).astype(np.intp)
        scores.append(sums_of(np.column_stack([1 - second, second]), y, Decision(1)).score("roc_auc"))
    values, errors = np.transpose(scores)
    assert errors.mean() == pytest.approx(values.std(), rel=0.2)

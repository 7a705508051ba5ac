"""A row's own class has no say in the probabilities by which it is scored."""

import numpy as np
import pytest

from nearline.tables.models.fitted import fit_model
from nearline.tables.models.learners.perceptron import PerceptronLearner
from nearline.tables.models.rows import TrainingRows
from nearline.tables.scoring.splits import Folds
from nearline.tables.selection import held_out

ROWS = 600


@pytest.mark.parametrize("n_folds", [1, 2], ids=["one fold so far", "two folds"])
@pytest.mark.parametrize("kept_scores", [1 << 16, 1], ids=["all scores kept", "some settled at once"])
def test_relabelling_a_group_does_not_change_its_probabilities(n_folds, kept_scores, monkeypatch):
    monkeypatch.setattr(held_out, "_KEPT_SCORES", kept_scores * 2)
    monkeypatch.setattr(held_out, "_FEWEST_KEPT_ROWS", 60)
    x, noise = np.random.default_rng(0).normal(size=(2, ROWS))
    y = (x + noise > 0.5).astype(np.intp)
    folds = np.arange(ROWS) // 200
    groups = np.arange(ROWS) % 20 + 20 * folds
    rows = TrainingRows(
        {"x": x}, {"x": "number"}, y, groups, "accuracy", are_classes=True, limit=10**9, shared={}
    )
    learner = PerceptronLearner("perceptron", "classification", {})
    model, _ = fit_model(learner, rows.take(np.flatnonzero(folds == 2)))

    def probabilities(y):
        answers = held_out.HeldOutAnswers(rows._replace(y=y), Folds.exclusive(folds), np.bincount(y))
        for fold in range(n_folds):
            answers.add(fold, np.flatnonzero(folds == fold), model)
        errors = np.sqrt(answers.outcomes().losses)
        return np.abs(y[: len(errors)] - errors)

    before = probabilities(y)
    after = probabilities(np.where(groups == 3, 1 - y, y))
    is_changed = np.abs(after - before) > 1e-9
    assert is_changed.any()
    assert not is_changed[groups[: len(before)] == 3].any()

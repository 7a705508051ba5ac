"""The simplest model wins unless the rows show that another is better, and hopeless ones are dropped."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearline
from nearline import TableModel
from nearline.runtime.errors import DataError
from nearline.tables.models import catalogue
from nearline.tables.models.learners.linear import LinearLearner
from nearline.tables.models.learners.polynomial import PolynomialLearner
from nearline.tables.scoring.outcomes import HeldOutSums, Outcomes
from nearline.tables.selection.ranking import HeldOutResult, is_hopeless, ranked

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")

MAE = "neg_mean_absolute_error"
ROWS = 100  # each is a part of the jackknife, whose error of a mean is then the textbook's


def result(name, errors, groups=None):
    groups = np.arange(len(errors)) if groups is None else groups
    sums = HeldOutSums.of(np.zeros(len(errors)), Outcomes.without_probabilities(errors), groups)
    return HeldOutResult(LinearLearner(name, "regression", {}), sums.scores.score(MAE), sums, seconds=0.0)


def pair(standard_errors):
    """The errors of two models, which vary far more than their difference does, and differ by so many of its own."""
    common, own = np.random.default_rng(0).normal(size=(2, ROWS))
    own = (own - own.mean()) / own.std(ddof=1)
    return 10 + common + 0.1 * (own + standard_errors / np.sqrt(ROWS)), 10 + common


@pytest.mark.parametrize(
    ("gap", "winner", "n_notes"), [(-1, "simple", 0), (0.99, "simple", 1), (1.01, "rich", 0)]
)
def test_the_simpler_model_wins_within_a_standard_error_of_the_difference(gap, winner, n_notes):
    simple, rich = pair(gap)
    ranking = ranked([result("simple", simple), result("rich", rich)], MAE)
    assert ranking.results[0].learner.name == winner
    assert len(ranking.notes) == n_notes


def test_copies_in_a_group_are_no_further_evidence():
    groups = np.repeat(np.arange(ROWS), 9)
    simple, rich = (errors[groups] for errors in pair(0.9))
    ranking = ranked([result("simple", simple, groups), result("rich", rich, groups)], MAE)
    assert ranking.results[0].learner.name == "simple"


def test_one_wild_prediction_is_not_put_down_to_chance():
    simple, rich = pair(-2)
    simple[0] = 1e6
    assert ranked([result("simple", simple), result("rich", rich)], MAE).results[0].learner.name == "rich"


@pytest.mark.parametrize(("gap", "expected"), [(2.9, False), (3.1, True), (-5, False)])
def test_a_model_is_hopeless_three_standard_errors_behind(gap, expected):
    own, rival = pair(gap)
    assert is_hopeless(result("own", own).sums, [result("rival", rival).sums], MAE) == expected


def only_models(monkeypatch, *names):
    for name in catalogue.MODELS.keys() - set(names):
        monkeypatch.setattr(catalogue.MODELS[name].load(), "is_in_auto", False)


def parabola(rows):
    x, noise = np.random.default_rng(0).normal(size=(2, rows))
    return pd.DataFrame({"x": x, "y": x**2 + 0.1 * noise})


def test_a_hopeless_model_is_dropped_after_a_fold_and_that_is_said(monkeypatch, run):
    only_models(monkeypatch, "linear", "polynomial")
    parabola(1000).to_csv("t.csv", index=False)
    out, _ = run("fit", "t.csv", "--target", "y", "-o", "model", "--report", "report.html")
    found = [(each["name"], each["n_rows"], each["dropped"]) for each in nearline.load("model").models_]
    assert found == [("polynomial", 1000, False), ("linear", 200, True)]
    assert "dropped after 200 rows" in out
    assert "dropped after 200 rows" in Path("report.html").read_text("utf-8")


def test_dropping_changes_nothing_for_the_winner(monkeypatch):
    only_models(monkeypatch, "linear", "polynomial")
    steps = []
    compared = TableModel("y").fit(parabola(1000), progress=steps.append)
    assert compared.score_ == TableModel("y", model="polynomial").fit(parabola(1000)).score_
    assert "linear, fold 1 of 5" in steps
    assert "linear, fold 2 of 5" not in steps
    assert not any(step.startswith("calibrating") for step in steps)


def test_a_slow_searcher_is_dropped_after_the_first_rows_of_a_large_fold(monkeypatch):
    only_models(monkeypatch, "linear", "knn")
    a, b, noise = np.random.default_rng(0).normal(size=(3, 45_000))
    model = TableModel("y", settings={"n_neighbors": 1}).fit({"a": a, "b": b, "y": a + b + noise})
    assert [(each["name"], each["n_rows"]) for each in model.models_] == [("linear", 45_000), ("knn", 4000)]


def test_a_dropped_model_runs_again_if_the_leader_refuses_a_later_fold(monkeypatch):
    only_models(monkeypatch, "linear", "polynomial")
    answers = iter([{"degree": 2, "alpha": 1e-6}])

    def choose(self, rows):
        for settings in answers:
            return settings
        raise DataError("not this fold")

    monkeypatch.setattr(PolynomialLearner, "choose", choose)
    model = TableModel("y").fit(parabola(1000))
    assert [(each["name"], each["n_rows"]) for each in model.models_] == [("linear", 1000)]
    assert model.skipped_ == {"polynomial": "not this fold"}


@pytest.mark.parametrize("stage", ["summarise", "solve", "predict"])
def test_a_refusal_at_any_stage_of_a_stream_leaves_out_only_that_model(monkeypatch, stage):
    def refuse(*arguments):
        raise DataError("not these rows")

    only_models(monkeypatch, "linear", "polynomial")
    if stage == "predict":
        monkeypatch.setattr(PolynomialLearner, "predict", refuse)
    else:
        plan = PolynomialLearner.plan_stream
        monkeypatch.setattr(
            PolynomialLearner, "plan_stream", lambda *all: plan(*all)._replace(**{stage: refuse})
        )
    model = TableModel("y").fit(parabola(100), memory="1KB")
    assert model.best_ == "linear"
    assert model.skipped_ == {"polynomial": "not these rows"}
    with pytest.raises(DataError, match=r"^not these rows$"):
        TableModel("y", model="polynomial").fit(parabola(100), memory="1KB")


def test_without_a_scoring_the_better_probabilities_win_where_accuracy_ties(monkeypatch):
    only_models(monkeypatch, "fisher", "knn")
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 900)
    table = {"x": x, "y": rng.random(900) < 0.35 * (np.abs(x) > 0.6)}  # so false is always the likelier
    by_brier = TableModel("y").fit(table)
    assert by_brier.best_ == "knn"
    assert by_brier.ranked_by_ == "brier"
    assert by_brier.scoring_ == "accuracy"
    assert by_brier.models_[0]["brier"] < by_brier.models_[1]["brier"]
    assert TableModel("y", scoring="accuracy").fit(table).best_ == "fisher"

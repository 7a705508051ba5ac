"""The scores are honest, and the user is told what would make them mislead."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, metrics, pipeline, preprocessing
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from nearline import KNeighborsRegressorCV, TableModel
from nearline.tables.scoring.folds import assign_folds, find_copies
from nearline.tables.scoring.scores import SCORINGS, score

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def said(model, words):
    return any(words in warning for warning in model.warnings_)


def test_the_score_is_that_of_a_pipeline_that_chooses_k_inside_each_fold():
    X, y = datasets.load_diabetes(return_X_y=True)
    model = TableModel("target", model="knn").fit("example:diabetes")
    chooser = KNeighborsRegressorCV(
        [*range(1, 11), 12, 15, 20, 25, 30, 40, 50], weights=["uniform", "distance"]
    )
    steps = pipeline.make_pipeline(preprocessing.StandardScaler(), chooser)
    predictions = cross_val_predict(
        steps, X, y, cv=PredefinedSplit(assign_folds(y, False, np.arange(442), 0))
    )
    assert model.score_ == pytest.approx(metrics.r2_score(y, predictions), abs=1e-12)
    assert -0.05 < model.baseline_ < 0


@pytest.mark.parametrize("scoring", [name for names in SCORINGS.values() for name in names])
def test_scores_are_scikit_learns(scoring, rng):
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


@pytest.mark.parametrize("example", ["wine", "diabetes"])
def test_shuffled_targets_score_as_the_baseline_does(example, rng):
    frame = getattr(datasets, f"load_{example}")(as_frame=True).frame
    model = TableModel("target").fit(frame.assign(target=rng.permutation(frame["target"])))
    assert model.score_ < model.baseline_ + 0.04
    assert said(model, "no better than guessing")


def test_copies_of_a_row_stay_in_one_fold(rng):
    frame = pd.DataFrame(rng.normal(size=(400, 4))).assign(kind=rng.choice(list("abc"), 400))
    model = TableModel("kind", model="knn", settings={"n_neighbors": 1}).fit(pd.concat([frame, frame[:170]]))
    assert model.score_ < 0.42
    assert said(model, "170 repeated rows")


@pytest.mark.parametrize("shape", [(600, 3, 2), (300, 8, 2), (5000, 1, 50)])
def test_rows_alike_for_want_of_values_are_not_copies(shape, rng):
    columns = {str(j): rng.integers(0, shape[2], shape[0]).astype(float) for j in range(shape[1])}
    assert find_copies(columns, (columns["0"] % 2).astype(int)).max() == shape[0] - 1


def test_a_group_stays_in_one_fold(rng):
    patient = np.arange(300) // 10
    frame = pd.DataFrame(rng.normal(size=(30, 3))[patient] + rng.normal(0, 0.01, (300, 3)))
    frame = frame.assign(patient=patient, level=rng.normal(size=30)[patient])
    assert TableModel("level", model="knn").fit(frame).score_ > 0.99
    grouped = TableModel("level", model="knn", group="patient").fit(frame)
    assert (grouped.score_ < 0.2, grouped.left_out_) == (True, {"patient": "the group"})


def test_folds_are_stratified_and_follow_the_seed():
    y = np.repeat([0, 1, 2], [50, 10, 5])
    first, again, other = (assign_folds(y, True, np.arange(65), seed) for seed in (1, 1, 2))
    assert (np.bincount(first * 3 + y).reshape(5, 3) == [10, 2, 1]).all()
    assert first.tolist() == again.tolist() != other.tolist()


def test_rows_in_order_still_get_a_curve(rng):
    x = np.linspace(0, 2 * np.pi, 120)
    model = TableModel("y").fit({"x": x, "y": np.sin(x) + rng.normal(0, 0.1, 120)})
    assert model.best_ in ("polynomial", "gaussian")
    assert model.score_ > 0.95
    assert [each["name"] for each in model.models_][-1] == "linear"


def test_a_column_that_gives_away_the_target_is_named(rng):
    price, size = rng.lognormal(size=(2, 200))
    model = TableModel("price", model="linear").fit({"size": size, "tax": price * 0.19, "price": price})
    assert (said(model, '"tax" alone'), said(model, '"size" alone')) == (True, False)
    kind = np.where(price > 1, "dear", "cheap")
    model = TableModel("kind", model="knn").fit({"size": size, "code": np.char.upper(kind), "kind": kind})
    assert (said(model, '"code" alone'), said(model, '"size" alone')) == (True, False)


def test_imbalance_is_reported_and_balanced_scoring_attends_to_the_rare_class(rng):
    ill = rng.random(1000) < 0.06
    table = {"x": rng.normal(size=1000) + 1.5 * ill, "ill": ill}
    assert said(TableModel("ill").fit(table), "--scoring balanced_accuracy")
    model = TableModel("ill", scoring="balanced_accuracy").fit(table)
    assert (model.baseline_, model.score_ > 0.7, said(model, "imbalanced")) == (0.5, True, False)


def test_a_candidate_that_is_too_large_is_left_out_with_the_reason(rng):
    frame = pd.DataFrame(rng.normal(size=(60, 40))).add_prefix("c")
    assert "819 terms" in TableModel("c0").fit(frame).skipped_["polynomial"]

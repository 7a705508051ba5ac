"""The scores are honest, and the user is told what would make them mislead."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, metrics, pipeline, preprocessing
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from nearline import KNeighborsRegressorCV, TableModel
from nearline.runtime.errors import DataError, spelling_flags
from nearline.tables.models.learners.gaussian import GaussianLearner
from nearline.tables.scoring.folds import assign_folds
from nearline.tables.selection import refitting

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
        steps, X, y, cv=PredefinedSplit(assign_folds(y, np.arange(442), are_classes=False, seed=0))
    )
    assert model.score_ == pytest.approx(metrics.r2_score(y, predictions), abs=1e-12)
    assert -0.05 < model.baseline_ < 0


@pytest.mark.parametrize("example", ["wine", "diabetes"])
def test_shuffled_targets_score_as_the_baseline_does(example, rng):
    frame = getattr(datasets, f"load_{example}")(as_frame=True).frame
    model = TableModel("target").fit(frame.assign(target=rng.permutation(frame["target"])))
    assert model.score_ < model.baseline_ + 0.04
    assert said(model, "no better than guessing")


@pytest.mark.parametrize("copies", [1, 3], ids=["noise", "repeated rows"])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_on_noise_the_winners_score_is_no_better_than_the_baseline(task, copies):
    """The winner is chosen by the scores, which favours it. Even so, it stays within the standard error on average."""
    leads = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.normal(size=(150, 3))).add_prefix("x")
        frame["y"] = rng.random(150) < 0.4 if task == "classification" else rng.normal(size=150)
        model = TableModel("y").fit(pd.concat([frame] * copies))
        leads.append((model.score_ - model.baseline_) / model.stderr_)
    assert np.mean(leads) < 1
    assert max(leads) < 2


def test_copies_of_a_row_stay_in_one_fold(rng):
    frame = pd.DataFrame(rng.normal(size=(400, 4))).assign(kind=rng.choice(list("abc"), 400))
    model = TableModel("kind", model="knn", settings={"n_neighbors": 1}).fit(pd.concat([frame, frame[:170]]))
    assert model.score_ < 0.42
    assert said(model, "170 repeated rows")


def test_a_group_stays_in_one_fold(rng):
    patient = np.arange(300) // 10
    frame = pd.DataFrame(rng.normal(size=(30, 3))[patient] + rng.normal(0, 0.01, (300, 3)))
    frame = frame.assign(patient=patient, level=rng.normal(size=30)[patient])
    assert TableModel("level", model="knn").fit(frame).score_ > 0.99
    grouped = TableModel("level", model="knn", group="patient").fit(frame)
    assert grouped.score_ < 0.2
    assert grouped.left_out_ == {"patient": "the group"}


def test_rows_in_order_still_get_a_curve(rng):
    x = np.linspace(0, 2 * np.pi, 120)
    model = TableModel("y").fit({"x": x, "y": np.sin(x) + rng.normal(0, 0.1, 120)})
    assert model.best_ in ("polynomial", "gaussian")
    assert model.score_ > 0.95
    assert [each["name"] for each in model.models_][-1] == "linear"


def test_a_column_that_gives_away_the_target_is_named(rng):
    price, size = rng.lognormal(size=(2, 200))
    model = TableModel("price", model="linear").fit({"size": size, "tax": price * 0.19, "price": price})
    assert said(model, '"tax" alone')
    assert not said(model, '"size" alone')
    kind = np.where(price > 1, "dear", "cheap")
    model = TableModel("kind", model="knn").fit({"size": size, "code": np.char.upper(kind), "kind": kind})
    assert said(model, '"code" alone')
    assert not said(model, '"size" alone')


def test_imbalance_is_reported_and_balanced_scoring_attends_to_the_rare_class(rng):
    ill = rng.random(1000) < 0.06
    table = {"x": rng.normal(size=1000) + 1.5 * ill, "ill": ill}
    assert said(TableModel("ill").fit(table), 'scoring="balanced_accuracy"')
    with spelling_flags():
        assert said(TableModel("ill", model="fisher").fit(table), "--scoring balanced_accuracy")
    model = TableModel("ill", scoring="balanced_accuracy").fit(table)
    assert model.baseline_ == 0.5
    assert model.score_ > 0.7
    assert not said(model, "imbalanced")


def test_a_candidate_that_is_too_large_is_left_out_with_the_reason(rng):
    frame = pd.DataFrame(rng.normal(size=(60, 40))).add_prefix("c")
    assert "819 terms" in TableModel("c0").fit(frame).skipped_["polynomial"]


def failing_with(error):
    def choose(self, rows):
        raise error

    return choose


@pytest.mark.parametrize("memory", [None, "1KB"])
def test_a_refusal_leaves_a_model_out_unless_it_was_asked_for(monkeypatch, memory, rng):
    monkeypatch.setattr(GaussianLearner, "choose", failing_with(DataError("no bump fits")))
    table = {"x": rng.normal(size=60), "y": rng.normal(size=60)}
    assert TableModel("y").fit(table, memory=memory).skipped_["gaussian"] == "no bump fits"
    for asked in ({"model": "gaussian"}, {"settings": {"n_centers": 3}}):
        with pytest.raises(DataError, match=r"^no bump fits$"):
            TableModel("y", **asked).fit(table, memory=memory)


@pytest.mark.parametrize("memory", [None, "1KB"])
@pytest.mark.parametrize(
    "fault", [ValueError("operands could not be broadcast"), np.linalg.LinAlgError("SVD")]
)
def test_a_fault_is_not_taken_for_a_reason_to_leave_a_model_out(monkeypatch, fault, memory, rng):
    monkeypatch.setattr(GaussianLearner, "choose", failing_with(fault))
    with pytest.raises(type(fault)) as raised:
        TableModel("y").fit({"x": rng.normal(size=60), "y": rng.normal(size=60)}, memory=memory)
    assert raised.value is fault


@pytest.mark.parametrize(
    "arguments", [{}, {"time": "step"}, {"group": "site"}], ids=["shuffled", "forward", "grouped"]
)
def test_least_squares_from_one_pass_is_that_of_five_fits(arguments, rng, monkeypatch):
    x, noise = rng.normal(size=(2, 600))
    town = rng.choice(["Ulm", "Graz", "Bern"], 600)
    table = {"x": 1e6 + x, "town": town, "step": rng.permutation(600), "site": rng.integers(40, size=600)}
    table["y"] = x + (town == "Ulm") + noise
    refitted = TableModel("y", model="linear", **arguments).fit(table)
    monkeypatch.setattr(refitting, "_FEWEST_SUMMED_ROWS", 0)
    monkeypatch.setattr(
        refitting.RefittingValidator, "training_rows", lambda *_: pytest.fail("a fold was refitted")
    )
    summed = TableModel("y", model="linear", **arguments).fit(table)
    assert [summed.score_, summed.stderr_] == pytest.approx([refitted.score_, refitted.stderr_], rel=1e-9)
    assert summed.predict(table) == pytest.approx(refitted.predict(table), abs=1e-9)

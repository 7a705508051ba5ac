"""A column of weights counts in the fit, the calibration and the scores of every model that takes it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import nearline as nl
from nearline.tables.models.catalogue import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")

CASES = [
    (name, task, memory)
    for name, listing in MODELS.items()
    for task in listing.tasks
    for memory in (None, "400KB")
    if name != "blend" and not (memory and name in ("knn", "gaussian"))
]


def two_opinions(task, rows=600):
    """Half of the rows have a rising target and a large weight, and the others a falling one."""
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, rows)
    is_heavy = np.arange(rows) % 2 == 0
    y = np.where(is_heavy, x, -x) + random.normal(0, 0.05, rows)
    return pd.DataFrame(
        {"x": x, "w": np.where(is_heavy, 5000, 50), "y": y if task == "regression" else y > 0}
    )


@pytest.mark.parametrize(("name", "task", "memory"), CASES)
def test_the_heavy_rows_decide(name, task, memory):
    two_opinions(task, 12_000 if memory else 600).to_csv("table.csv", index=False)
    model = nl.TableModel("y", model=name, row_weights="W").fit("table.csv", memory=memory)
    assert any("streamed" in note for note in model.notes_) == bool(memory)
    assert (model.features_, model.left_out_) == (["x"], {"w": "the weights"})
    assert model.score_ > 0.85
    if task == "regression":
        assert_allclose(model.predict({"x": [-0.7, 0.7]}), [-0.7, 0.7], atol=0.1)
    else:
        assert_allclose(model.predict_proba({"x": [-0.7, 0.7]})[:, 1], [0, 1], atol=0.15)


def test_the_blend_says_that_it_takes_none():
    table = two_opinions("regression", 100)
    assert nl.TableModel("y", row_weights="w").fit(table).skipped_ == {"blend": "it takes no weights"}
    with pytest.raises(nl.NearlineError, match="takes no weights"):
        nl.TableModel("y", model="blend", row_weights="w").fit(table)


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_an_evaluation_weighs_the_rows_as_scikit_learn_does(task):
    table = two_opinions(task)
    nl.save(nl.TableModel("y", model="knn", row_weights="w").fit(table), "model")
    model = nl.load("model")
    new = table.assign(x=table.x + 0.01, w=np.arange(len(table)) % 5)
    found = model.evaluate(new)
    if task == "regression":
        expected = {"r2": metrics.r2_score(new.y, model.predict(new), sample_weight=new.w)}
    else:
        expected = {
            "f1_macro": metrics.f1_score(new.y, model.predict(new), average="macro", sample_weight=new.w),
            "roc_auc": metrics.roc_auc_score(new.y, model.predict_proba(new)[:, 1], sample_weight=new.w),
        }
    assert_allclose([found["scores"][name] for name in expected], list(expected.values()))
    assert "all have the same weight" in model.evaluate(new.drop(columns="w"))["warnings"][-1]


@pytest.mark.parametrize("memory", [None, "60KB"])
def test_rows_of_weight_zero_leave_no_trace(memory):
    table = two_opinions("regression", 6000)
    table.assign(w=(table.w > 50) * 2).to_csv("table.csv", index=False)
    model = nl.TableModel("y", model="linear", row_weights="w").fit("table.csv", memory=memory)
    plain = nl.TableModel("y", model="linear", drop=["w"]).fit(table[table.w > 50])
    assert (model.n_rows_, "skipped 3,000 rows of weight 0" in model.notes_) == (3000, True)
    assert_allclose(*(pd.DataFrame(each.coefficients_)[["coef", "stderr"]] for each in (model, plain)))


@pytest.mark.parametrize("cell", ["-1", "", "heavy", "inf"])
def test_a_bad_weight_is_named(cell):
    table = two_opinions("regression", 40).astype(str)
    table.loc[6, "w"] = cell
    table.to_csv("table.csv", index=False)
    model = nl.TableModel("y", model="linear", row_weights="w")
    with pytest.raises(nl.NearlineError, match='column "w", row 7'):
        model.fit("table.csv")
    assert model.fit("table.csv", skip_bad_rows=True).n_rows_ == 39


@pytest.mark.parametrize(("column", "cause"), [("none", "every weight"), ("y", "cannot also be the weights")])
def test_columns_that_cannot_be_the_weights(column, cause):
    with pytest.raises(nl.NearlineError, match=cause):
        nl.TableModel("y", row_weights=column).fit(two_opinions("regression").assign(none=0))

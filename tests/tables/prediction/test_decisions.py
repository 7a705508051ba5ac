"""The positive class, its threshold, and the scorings of probabilities."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv
from sklearn import metrics

import nearline
from nearline.tables.access import evidence_of
from nearline.tables.models.catalogue import models_for

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")


def drawn(rows=400, labels=("well", "ill"), seed=0):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows))
    return {"a": a, "b": b, "y": np.array(labels)[(2 * a - b + random.logistic(size=rows) > 2).astype(int)]}


@pytest.mark.parametrize("name", models_for("classification"))
@pytest.mark.parametrize(("positive", "scoring"), [("ill", None), ("well", "balanced_accuracy")])
def test_a_saved_model_predicts_the_positive_class_from_its_threshold(name, positive, scoring):
    fitted = nearline.TableModel("y", model=name, scoring=scoring, positive=positive, threshold=0.2).fit(
        drawn()
    )
    nearline.save(fitted, "model")
    found = nearline.load("model").predict_table(drawn(seed=1), explain=True).to_pandas()
    probabilities = found[f"probability_{positive}"]
    assert ((found["prediction"] == positive) == (probabilities >= 0.2)).all()
    assert probabilities.between(0.2, 0.5).any()
    outcomes = evidence_of(fitted).comparison.outcomes
    assert fitted.decision_["found"] + fitted.decision_["false_alarms"] == np.sum(
        outcomes.probabilities >= 0.2
    )
    if name != "knn":
        lead = np.log(probabilities / (1 - probabilities) / 0.25).abs()
        np.testing.assert_allclose(
            found.filter(regex="^(base|contribution_|correction)").sum(axis=1), lead, atol=1e-6
        )


def test_a_tied_vote_is_at_a_threshold_of_one_half():
    table = drawn(60, ("a", "b"))
    model = nearline.TableModel(
        "y", model="knn", settings={"n_neighbors": 2}, positive="a", threshold=0.5
    ).fit(table)
    assert ((model.predict(table) == "a") == (model.predict_proba(table)[:, 0] >= 0.5)).all()


@pytest.mark.parametrize(
    ("labels", "given", "expected"),
    [
        (("well", "ill"), None, "ill"),
        (("Yes", "No"), None, "Yes"),
        ((1, 0), None, 1),
        ((True, False), "false", False),
        ((0, 1), "0.0", 0),
        (("'-1'", "'1'"), "-1", "'-1'"),
        (("well", "ill"), "WELL", "well"),
    ],
)
def test_which_class_is_positive(labels, given, expected):
    model = nearline.TableModel("y", model="fisher", positive=given).fit(drawn(100, labels))
    assert model.decision_["positive"] == expected


@pytest.mark.parametrize(
    ("scoring", "measure", "baseline"),
    [
        ("roc_auc", metrics.roc_auc_score, lambda share: 0.5),
        ("average_precision", metrics.average_precision_score, lambda share: share),
        (
            "neg_log_loss",
            lambda y, p: -metrics.log_loss(y, p),
            lambda s: s * np.log(s) + (1 - s) * np.log(1 - s),
        ),
    ],
)
def test_a_scoring_of_probabilities(scoring, measure, baseline):
    table = drawn(12_000)
    csv.write_csv(pa.table(table), "t.csv")
    held, streamed = (
        nearline.TableModel("y", model="fisher", scoring=scoring).fit("t.csv", memory=memory)
        for memory in (None, "1MB")
    )
    is_ill = table["y"] == "ill"
    assert held.score_ == pytest.approx(measure(is_ill, evidence_of(held).comparison.outcomes.probabilities))
    assert any("streamed" in note for note in streamed.notes_)
    assert streamed.score_ == pytest.approx(held.score_, abs=held.stderr_ / 2)
    assert [held.baseline_, streamed.baseline_] == pytest.approx([baseline(is_ill.mean())] * 2)
    new = drawn(seed=1)
    assert held.evaluate(new)["score"] == pytest.approx(
        measure(new["y"] == "ill", held.predict_proba(new)[:, 0])
    )


@pytest.mark.parametrize(
    ("target", "arguments", "message"),
    [
        ("y", {"positive": "sick"}, 'positive must be one of "ill", "well"; got "sick"'),
        ("y", {"threshold": 1}, "threshold"),
        ("y", {"threshold": "high"}, "threshold"),
        ("a", {"threshold": 0.3}, "threshold is for two classes, and the target is a number"),
        ("three", {"positive": 1}, "positive is for two classes, and the target has 3"),
        ("three", {"scoring": "roc_auc"}, "roc_auc is for two classes, and the target has 3"),
    ],
)
def test_a_decision_that_makes_no_sense_is_refused(target, arguments, message):
    with pytest.raises(ValueError, match=message):
        nearline.TableModel(target, **arguments).fit(drawn(60) | {"three": np.arange(60) % 3})

"""`time=` validates forward in time, in memory and on a stream."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

import nearline
from nearline.tables.access import evidence_of
from nearline.tables.models.catalogue import models_for

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")


def drifting(rows, task="regression"):
    random = np.random.default_rng(0)
    step = random.permutation(rows)
    x, noise = random.normal(size=(2, rows))
    y = x * (1 + step / rows) + noise / 2
    return {"step": step, "x": x, "y": y if task == "regression" else np.where(y > 0, "up", "down")}


@pytest.mark.parametrize("memory", [None, "1MB"], ids=["in memory", "streamed"])
def test_the_score_is_that_of_five_fits_to_earlier_rows(memory):
    rows = 20_000
    table = drifting(rows)
    csv.write_csv(pa.table(table), "t.csv")
    model = nearline.TableModel("y", model="linear", time="STEP", features=["x"]).fit("t.csv", memory=memory)
    assert any("streamed" in note for note in model.notes_) == bool(memory)
    x, y = (table[name][np.argsort(table["step"])] for name in "xy")
    starts = range(rows // 2, rows, rows // 10)
    predictions = [np.polyval(np.polyfit(x[:s], y[:s], 1), x[s : s + rows // 10]) for s in starts]
    expected = 1 - np.mean((y[rows // 2 :] - np.concatenate(predictions)) ** 2) / y[rows // 2 :].var()
    # A stream takes its periods from a sample.
    assert model.score_ == pytest.approx(expected, abs=3e-3 if memory else 1e-12)
    assert model.time_ == "step"
    assert model.left_out_ == {"step": "the time"}
    assert model.summary()["equations"][0]["terms"]["x"] == pytest.approx(np.polyfit(x, y, 1)[0])


@pytest.mark.parametrize(
    ("task", "name"), [(task, name) for task in ("regression", "classification") for name in models_for(task)]
)
def test_no_later_target_moves_an_earlier_prediction(task, name):
    table = drifting(300, task)
    is_late = table["step"] >= 240
    changed = table["y"].copy()
    changed[is_late] = changed[is_late][::-1]
    before, after = (
        evidence_of(nearline.TableModel("y", model=name, time="step").fit(table | {"y": y}))
        for y in (table["y"], changed)
    )
    assert sorted(table["step"][before.scored]) == list(range(150, 300))
    is_spared = (
        table["step"][before.scored] < 270
    )  # the first fold with changed targets is predicted as before too
    outcomes = [each.comparison.outcomes.take(is_spared) for each in (before, after)]
    np.testing.assert_array_equal(outcomes[0].predictions, outcomes[1].predictions)
    np.testing.assert_allclose(outcomes[0].probabilities, outcomes[1].probabilities, rtol=1e-9)


@pytest.mark.parametrize("name", ["fisher", "perceptron", "additive"])
@pytest.mark.parametrize("group", [None, "site"])
def test_a_streamed_classifier_scores_as_in_memory(name, group):
    table = drifting(12_000, "classification") | {"site": np.arange(12_000) % 50}
    csv.write_csv(pa.table(table).sort_by("step"), "t.csv")
    held, streamed = (
        nearline.TableModel("y", model=name, time="step", group=group).fit("t.csv", memory=memory)
        for memory in (None, "1MB")
    )
    assert any("streamed" in note for note in streamed.notes_)
    assert streamed.score_ == pytest.approx(held.score_, abs=0.015)
    assert streamed.models_[0]["n_rows"] == pytest.approx(held.models_[0]["n_rows"], rel=0.1)


def test_dates_order_the_rows_however_they_are_spelt():
    table = drifting(400)
    days = (np.datetime64("2020-01-01") + table["step"]).tolist()
    scores = {
        nearline.TableModel("y", model="linear", time="step", features=["x"])
        .fit(table | {"step": times})
        .score_
        for times in (
            table["step"],
            days,
            [f"{day:%d.%m.%Y}" for day in days],
            [f"{day:%d %b %Y}" for day in days],
        )
    }
    assert len(scores) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"time": "town"}, 'time needs dates or numbers, and column "town" holds text such as "Ulm"'),
        ({"time": "y"}, "cannot also be the time"),
        ({"time": "stp"}, 'did you mean "step"'),
        ({"time": "step", "group": "step"}, "cannot be both the group and the time"),
        ({"time": "one"}, "no row is later than another"),
    ],
)
def test_a_time_that_cannot_serve_is_refused(arguments, message):
    table = drifting(40) | {"town": ["Ulm", "Graz"] * 20, "one": [1] * 40}
    with pytest.raises(ValueError, match=message):
        nearline.TableModel("y", **arguments).fit(table)


def test_a_class_that_comes_only_late_is_named():
    table = drifting(100)
    with pytest.raises(ValueError, match='the earlier rows are all of the class "old"'):
        nearline.TableModel("y", time="step").fit(table | {"y": np.where(table["step"] < 70, "old", "new")})
    with pytest.raises(ValueError, match='the later rows are all of the class "old"'):
        nearline.TableModel("y", time="step").fit(table | {"y": np.where(table["step"] < 20, "new", "old")})


@pytest.mark.parametrize("name", ["day", "id"])
def test_a_time_that_counts_the_rows_stays_a_feature(name):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    table = {name: np.arange(1, 201), "x": x, "y": np.arange(200) / 4 + x + noise}
    assert nearline.TableModel("y", model="linear", time=name).fit(table).score_ > 0.95

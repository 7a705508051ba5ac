"""`evaluate` takes its standard error as the model was validated, and recognises training rows."""

import numpy as np
import pandas as pd
import pytest

import nearline
from nearline.tables.scoring import fingerprints

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")


def people(seed, count=20, visits=30):
    random = np.random.default_rng(seed)
    person = np.repeat(np.arange(count), visits)
    x = random.normal(size=len(person))
    y = x + random.normal(size=count)[person]
    return pd.DataFrame(
        {"person": [f"P{seed}-{each}" for each in person], "step": np.arange(len(x)), "x": x, "y": y}
    )


def reloaded(table, **arguments):
    nearline.save(
        nearline.TableModel("y", **{"model": "linear", "features": ["x"]} | arguments).fit(table), "model"
    )
    return nearline.load("model")


@pytest.mark.parametrize("role", [{"group": "person"}, {"time": "step"}])
@pytest.mark.parametrize("memory", [None, "1MB"])
def test_the_error_is_that_of_the_mean_of_twenty_groups_or_periods(role, memory):
    model = reloaded(people(0), scoring="neg_mean_absolute_error", **role)
    new = people(1, visits=50).sample(frac=1, random_state=0)
    new.to_csv("new.csv", index=False)
    found = model.evaluate("new.csv", memory=memory)
    by_person = (new["y"] - model.predict(new)).abs().groupby(new["person"]).mean()
    assert found["stderr"] == pytest.approx(by_person.sem())
    assert [found["stderr_by"]] == list(role.values())
    assert found["warnings"] == []

    with pytest.warns(nearline.NearlineWarning, match="takes the rows for independent"):
        blind = model.evaluate(new[["x", "y"]])
    assert blind["stderr"] < found["stderr"] / 3
    assert blind["stderr_by"] is None


def test_training_rows_are_counted_however_they_are_spelt():
    train = people(0).round(3)
    train.loc[::7, "x"] = np.nan
    model = reloaded(train, features=["x", "person"])
    mixed = pd.concat([people(1), train[:45]]).assign(person=lambda table: table["person"].str.lower())
    mixed[["y", "person", "x"]].to_csv("new.csv", sep=";", decimal=",", index=False)
    with pytest.warns(nearline.NearlineWarning, match="^45 of the 645 rows were in the training set"):
        model.evaluate("new.csv")


def test_a_share_of_the_fingerprints_gives_an_estimate(monkeypatch):
    monkeypatch.setattr(fingerprints, "_MOST_KEPT", 300)
    train = people(0, count=100)
    (warning,) = reloaded(train).evaluate(pd.concat([people(1), train[:1500]]))["warnings"]
    assert warning.startswith("about ")
    assert int(warning.split()[1].replace(",", "")) == pytest.approx(1500, rel=0.2)


@pytest.mark.parametrize("values", [3, 30, 100])
def test_rows_that_match_by_chance_are_not_training_rows(values):
    def drawn(seed):
        a, b, noise = np.random.default_rng(seed).integers(values, size=(3, 500))
        return {"a": a, "b": b, "y": np.where(a + noise > values, "u", "v")}

    model = reloaded(drawn(0), model="fisher", features=None)
    alarms = [
        any("training set" in each for each in model.evaluate(drawn(seed))["warnings"])
        for seed in range(1, 11)
    ]
    assert not any(alarms)


def test_new_rows_of_old_groups_are_named():
    table = people(0)
    found = reloaded(table[::2], group="person").evaluate(pd.concat([table[1:60:2], people(1)]))
    assert found["warnings"] == [
        '30 of the 630 rows have a "person" that was in the training set, so the score may flatter new ones'
    ]

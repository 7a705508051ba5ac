"""What comes with a prediction: flags, intervals, rejection, reasons, and the equation."""

import numpy as np
import pandas as pd
import pytest

from nearline import TableModel, load, save

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")


def shop(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.normal(5000, 900, rows),
            "age": rng.random(rows),
            "town": rng.choice(["Ulm", "Aue"], rows),
        }
    )
    frame["price"] = (
        7
        + 0.01 * frame["size"]
        - 20 * frame["age"] ** 2
        + 5 * (frame["town"] == "Aue")
        + rng.normal(0, 3, rows)
    )
    return frame.assign(band=pd.cut(frame["price"], [-99, 48, 57, 999], labels=["low", "mid", "high"]))


def fitted(name, **arguments):
    """A model that has been through a file. "vote" stands for k-NN on the classes."""
    target, other = ("band", "price") if name in ("fisher", "perceptron", "vote") else ("price", "band")
    save(
        TableModel(target, model=name.replace("vote", "knn"), drop=other, **arguments).fit(shop(1000, 0)),
        "model",
    )
    return load("model")


def test_odd_rows_are_flagged_and_ordinary_ones_are_not():
    rows = {
        "size": [5000, None, 5.0, 5000],
        "age": [0.5, None, 0.5, 9],
        "town": ["ULM", "Aue", "Ulm", "Bonn"],
    }
    assert fitted("fisher").predict_table(rows)["flags"].to_pylist() == [
        "",
        "filled in: size, age",
        "far outside the training data: size",
        "far outside the training data: age; unseen category: town",
    ]


def test_a_tied_vote_is_flagged_and_explained_by_row_numbers():
    table = {"x": [10, 11, 20, 21, 40, 41], "kind": list("aabbcc")}
    found = (
        TableModel("kind", model="knn", settings={"n_neighbors": 2})
        .fit(table)
        .predict_table({"x": [15, 42]}, explain=True)
    )
    assert found.select(["prediction", "neighbors", "flags"]).to_pydict() == {
        "prediction": ["a", "c"],
        "neighbors": ["2 3", "6 5"],
        "flags": ["tied vote", ""],
    }
    tied, unanimous = found.to_pylist()
    assert tied["probability_a"] == tied["probability_b"] > tied["probability_c"] > 0
    assert unanimous["probability_c"] > unanimous["probability_a"] == unanimous["probability_b"] > 0


@pytest.mark.parametrize("name", ["knn", "linear", "polynomial", "gaussian", "descent"])
def test_an_interval_covers_its_share_of_new_rows(name):
    found = fitted(name).predict_table(shop(4000, 1), interval=0.9, keep=["PRICE"]).to_pandas()
    assert found["price"].between(found["lower"], found["upper"]).mean() == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("name", ["vote", "fisher", "perceptron", "knn", "linear"])
def test_rejection_drops_the_share_asked_for(name):
    model = fitted(name)
    new = shop(4000, 1)
    found = model.predict_table(new, reject=0.3).to_pandas()
    dropped = found["prediction"].isna()
    assert dropped.mean() == pytest.approx(0.3, abs=0.07)
    assert (dropped == found["flags"].str.contains("rejected")).all()
    if model.classes_ is not None:
        right = model.predict(new) == new["band"]
        assert right[~dropped].mean() > right[dropped].mean() + 0.15


@pytest.mark.parametrize("name", ["linear", "polynomial", "gaussian", "fisher"])
def test_contributions_add_up(name):
    found = fitted(name).predict_table(shop(50, 1), explain=True).to_pandas()
    total = found[["base", "contribution_size", "contribution_age", "contribution_town"]].sum(axis=1)
    odds = np.diff(np.log(np.sort(found.filter(like="probability_"))))[:, -1:].ravel()
    np.testing.assert_allclose(total, odds if name == "fisher" else found["prediction"], rtol=1e-8)


@pytest.mark.parametrize("name", ["linear", "polynomial", "descent"])
def test_the_equation_is_in_the_users_units(name):
    model = fitted(name)
    new = shop(20, 1)
    values = dict(new) | {f"town={town.lower()}": new["town"] == town for town in ("Ulm", "Aue")}
    (equation,) = model.summary()["equations"]
    total = equation["intercept"]
    for term, weight in equation["terms"].items():
        factors = [(factor + "^1").split("^")[:2] for factor in term.split(" * ")]
        total = total + weight * np.prod(
            [values[column].astype(float) ** int(power) for column, power in factors], axis=0
        )
    np.testing.assert_allclose(total, model.predict(new), rtol=1e-9)


def test_evaluation_counts_an_unknown_label_as_wrong():
    model = TableModel("kind", model="fisher").fit(
        {"x": [10, 11, 12, 20, 21, 22], "kind": [1, 1, 1, 2, 2, 2]}
    )
    found = model.evaluate({"x": [9, 23, 23, 9, 9], "kind": ["1", "2", "1", "3", ""]})
    assert found["score"] == 0.5
    assert found["n_rows"] == 4
    assert found["confusion"] == [[1, 1, 0], [0, 1, 0], [1, 0, 0]]

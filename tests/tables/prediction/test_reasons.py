"""Explanations are centred, and say in words what their figures say."""

import numpy as np
import pandas as pd
import pytest

import nearline
from nearline.tables.models.catalogue import models_for

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")


@pytest.mark.parametrize("name", [name for name in models_for("regression") if name != "knn"])
def test_contributions_average_zero_and_add_up(data, name):
    path = data / "tables/insurance.csv"
    nearline.save(nearline.TableModel("charges", model=name).fit(path), "model")
    found = nearline.load("model").predict_table(path, explain=True).to_pandas()
    np.testing.assert_allclose(found.filter(like="contribution_").mean(), 0, atol=1e-6)
    total = found.filter(regex="^(base|contribution_|correction)").sum(axis=1)
    np.testing.assert_allclose(total, found["prediction"], rtol=1e-9)


def test_contributions_to_the_odds_of_one_class_average_zero_on_a_curved_boundary():
    a, b = np.random.default_rng(0).normal(size=(2, 300))
    table = {"a": a, "b": b, "y": a * a + b > 1}
    found = (
        nearline.TableModel("y", model="fisher", basis="polynomial")
        .fit(table)
        .predict_table(table, explain=True)
    )
    signs = np.where(found["prediction"].to_numpy(), 1, -1)
    for name in "ab":
        assert np.mean(signs * found[f"contribution_{name}"].to_numpy()) == pytest.approx(0, abs=1e-9)


def test_the_reasons_of_a_regression():
    table = {"Size": [10, 20, 30, 40] * 5, "Town": ["Ulm"] * 10 + ["Bad Ems"] * 10}
    table["price"] = [100 * size + 500 * (town == "Ulm") for size, town in zip(*table.values(), strict=True)]
    model = nearline.TableModel("price", model="linear", task="regression").fit(table)
    new = {"town": ["ULM", "Bad Ems", "Ulm"], "size": ["$40", "24", ""]}
    assert model.predict_table(new, explain=True)["reasons"].to_pylist() == [
        "Size = $40 adds 1,500; Town = ULM adds 250",
        "Town = Bad Ems takes off 250; Size = 24 takes off 100",
        "Town = Ulm adds 250",
    ]


def test_the_reasons_of_a_classifier_follow_its_contributions():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(100, size=(3000, 5)), columns=list("abcde"))
    table["y"] = np.where(table.sum(axis=1) + random.normal(0, 30, 3000) > 250, "high", "low")
    model = nearline.TableModel("y", model="fisher").fit(table)
    found = model.predict_table(table, explain=True, memory="1MB").to_pandas()
    for row in range(0, 3000, 97):
        parts = found.filter(like="contribution_").iloc[row]
        label = found["prediction"][row]
        expected = [
            f"{key[-1]} = {table[key[-1]][row]} speaks {'for' if parts[key] > 0 else 'against'} {label}"
            for key in parts.abs().nlargest(3).index
        ]
        assert found["reasons"][row] == "; ".join(expected)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([1.5, 2000.25, 3.5, 4.5, 5.5, 6.5] * 2, "the 3 nearest rows have 2,000, 1.5, 3.5"),
        (list("BABBBA") * 2, "the 3 nearest rows have B (2), A (1)"),
    ],
)
def test_the_reasons_of_neighbours_are_their_targets(y, expected):
    model = nearline.TableModel("y", model="knn", settings={"n_neighbors": 3}).fit(
        {"x": np.arange(12) / 2, "y": y}
    )
    assert model.predict_table({"x": [0.4]}, explain=True)["reasons"].to_pylist() == [expected]

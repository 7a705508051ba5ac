from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearline import NearlineWarning, TableModel, load, save


@pytest.fixture
def shop():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(5000, 900, 90), "town": rng.choice(["Ulm", "Aue"], 90)})
    frame["kind"] = np.where(frame["town"] == "Ulm", "x", np.where(frame["size"] > 5000, "y", "z"))
    frame.to_csv("shop.csv", index=False)
    return frame


def test_columns_are_matched_by_name_and_survive_a_file(shop):
    save(TableModel("kind", model="knn").fit("shop.csv"), "model")
    expected = load("model").predict("shop.csv")
    assert (expected == shop["kind"]).mean() > 0.95
    other = pd.DataFrame({"note": "?", " TOWN": shop["town"].str.upper(), "Size": shop["size"]})
    other.to_csv("other.csv", sep=";", decimal=",")
    np.testing.assert_array_equal(load("model").predict("other.csv"), expected)
    shop[["town"]].to_parquet("less.parquet")
    with pytest.raises(ValueError, match='no column "size"'):
        load("model").predict("less.parquet")


def test_ids_and_constants_are_left_out_unless_asked_for(shop):
    shop.assign(name=[f"n{i}" for i in range(90)], shopID=np.arange(90) * 7, year=2020, memo="").to_csv(
        "t.csv"
    )
    model = TableModel("kind", model="knn").fit("t.csv")
    assert model.features_ == {"size": "number", "town": "text"}
    assert list(model.left_out_) == ["column 1", "name", "shopID", "year", "memo"]
    assert list(TableModel("kind", model="knn", features=["town,shopid"]).fit("t.csv").features_) == [
        "town",
        "shopID",
    ]


def test_filled_cells_and_unseen_categories_are_reported(shop):
    model = TableModel("kind", model="knn").fit("shop.csv")
    Path("new.csv").write_text("size,town\n7000,Aue\nNA,Ulm\n4000,Bonn\n")
    with pytest.warns(NearlineWarning) as caught:
        assert model.predict("new.csv")[:2].tolist() == ["y", "x"]
    assert [("row 2" in str(w.message), "bonn" in str(w.message)) for w in caught] == [
        (True, False),
        (False, True),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [("x,y\n", "no values"), ("x,y\n1,a\n2,a\n", "same value"), ("x,y\n1,a\n1,b\n", '"x" is constant')],
)
def test_a_table_with_nothing_to_learn_is_refused(content, message):
    Path("t.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        TableModel("y").fit("t.csv")


def test_numbers_with_units_are_not_taken_for_text(shop):
    shop.assign(size=[f"{size:.1f} kg" for size in shop["size"]]).to_csv("t.csv", index=False)
    for target in ("kind", "size"):
        with pytest.raises(ValueError, match=r'column "size", row 1 .* a number with a unit'):
            TableModel(target).fit("t.csv")

"""`TableModel` as users call it."""

import inspect
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearline import NearlineWarning, TableModel, load, save
from nearline.runtime import alerts
from nearline.tables.keywords import OutputKeywords, TableKeywords
from nearline.tables.reading.options import Reading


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
    assert model.features_ == ["size", "town"]
    assert list(model.left_out_) == ["column 1", "name", "shopID", "year", "memo"]
    assert TableModel("kind", model="knn", features=["town,shopid"]).fit("t.csv").features_ == [
        "town",
        "shopID",
    ]


def test_filled_cells_and_unseen_categories_are_reported(shop):
    model = TableModel("kind", model="knn").fit("shop.csv")
    Path("new.csv").write_text("size,town\n7000,Aue\nNA,Ulm\n4000,Bonn\n")
    with pytest.warns(NearlineWarning) as caught:
        assert model.predict("new.csv")[:2].tolist() == ["y", "x"]
    filled, unseen = (str(warning.message) for warning in caught)
    assert "row 2" in filled
    assert "bonn" not in filled
    assert "bonn" in unseen
    assert "row 2" not in unseen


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
    model = TableModel("kind", model="knn").fit("t.csv")
    assert model.summary()["columns"]["size"]["max"] == round(shop["size"].max(), 1)
    assert 'column "size": the numbers are read as being in kg' in model.notes_
    assert TableModel("size", model="knn").fit("t.csv").task_ == "regression"


@pytest.mark.parametrize("memory", [None, "1KB"])
@pytest.mark.parametrize(("labels", "expected"), [("-1 0 10", [-1, 0, 10]), ("01 2 3", ["01", "2", "3"])])
def test_plain_integer_labels_of_a_text_file_are_integers(shop, labels, expected, memory):
    shop["kind"] = shop["kind"].map(dict(zip("xyz", labels.split(), strict=True)))
    shop.to_csv("t.csv", index=False)
    save(TableModel("kind", model="perceptron").fit("t.csv", memory=memory), "model")
    model = load("model")
    assert model.classes_.tolist() == expected
    right = model.predict(shop) == shop["kind"].astype(type(expected[0]))
    assert right.mean() > 0.8
    for table in ("t.csv", shop):
        with pytest.warns(NearlineWarning, match="90 of the 90 rows were in the training set"):
            assert model.evaluate(table)["score"] == right.mean()
    assert TableModel("kind", model="knn").fit(shop).classes_.tolist() == labels.split()


def test_a_fitted_model_takes_further_spellings_of_missing(shop):
    model = TableModel("kind", model="knn").fit(shop)
    with pytest.warns(NearlineWarning, match="filled in"):
        found = model.predict_table({"size": [-200, 5000], "town": ["Ulm", "Aue"]}, na=["-200"])
    assert found["flags"].to_pylist() == ["filled in: size", ""]


def test_a_row_is_not_taken_for_a_table(shop):
    model = TableModel("kind", model="knn").fit(shop)
    for row in (shop.iloc[0], shop.iloc[0].to_dict(), {"size": "700", "town": "Ulm"}):
        with pytest.raises(ValueError, match="even if it has only one row"):
            model.predict(row)


def test_filled_cells_are_counted_only_in_the_rows_that_are_used(shop):
    shop.loc[:9, "size"] = np.nan
    shop.loc[:2, "kind"] = None
    model = TableModel("kind", model="knn").fit(shop)
    assert 'missing numbers were filled in with the mean: "size" (7 rows)' in model.notes_
    with pytest.warns(NearlineWarning) as caught:
        model.evaluate(shop)
    assert "in 7 rows, first in row 4" in str(caught[0].message)


@pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")
def test_contributions_add_up_to_the_lead_over_the_runner_up():
    found = (
        TableModel("target", model="fisher").fit("example:iris").predict_table("example:iris", explain=True)
    )
    for row in found.to_pylist():
        odds = row[f"probability_{row['prediction']}"] / row[f"probability_{row['runner_up']}"]
        parts = (value for name, value in row.items() if name.startswith("contribution_"))
        assert row["base"] + sum(parts) == pytest.approx(np.log(odds))


def test_fits_on_several_threads_each_keep_their_own_warnings():
    def warnings_of(name):
        x = np.arange(30.0) ** 1.5
        model = TableModel("y", model="linear")
        with alerts.sent_to(lambda message, category: None):
            return model.fit({"x": x, name: 2 * x, "y": x + np.sin(x)}).warnings_

    names = [f"double{number}" for number in range(8)]
    filters = warnings.filters
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(warnings_of, names))
    assert warnings.filters is filters
    for name, own in zip(names, found, strict=True):
        (dependence,) = (warning for warning in own if "rank deficient" in warning)
        assert f'"x", "{name}"' in dependence


@pytest.mark.parametrize("memory", [None, "1KB"])
def test_a_warning_names_the_tables_columns_even_if_they_look_like_the_estimators(memory):
    x = np.arange(60.0) ** 1.5
    table = {"x2": np.cos(x), "x0": x, "x1 x0": 2 * x, "y": x + np.sin(x)}
    with alerts.silenced():
        model = TableModel("y", model="linear").fit(table, memory=memory)
    (dependence,) = (warning for warning in model.warnings_ if "rank deficient" in warning)
    assert 'the columns "x0", "x1 x0" are' in dependence


@pytest.mark.parametrize("method", ["fit", "predict", "predict_table", "evaluate"])
def test_an_unknown_keyword_is_both_a_type_error_and_a_value_error(shop, method):
    model = TableModel("kind", model="knn").fit(shop)
    with pytest.raises(ValueError, match=r"a reading option must be one of 'sep'.* got 'separator'") as error:
        getattr(model, method)(shop, separator=";")
    assert isinstance(error.value, TypeError)


@pytest.mark.parametrize("method", ["fit", "predict", "predict_table", "evaluate"])
def test_each_method_has_every_reading_option_with_its_default(method):
    parameters = inspect.signature(getattr(TableModel, method)).parameters
    assert {name: parameters[name].default for name in Reading._fields} == Reading()._asdict()


@pytest.mark.parametrize("method", ["fit", "predict", "predict_table", "evaluate"])
def test_each_method_passes_on_its_reading_options(shop, method):
    model = TableModel("kind", model="knn").fit(shop)
    text = shop.assign(town=shop["town"] + "ü").to_csv(sep="|", decimal=",", index=False) + "bad|Ulm|x\n"
    Path("t.csv").write_bytes(text.encode("cp1252"))
    options = {"sep": "|", "decimal": ",", "encoding": "cp1252", "header": True, "skip_bad_rows": True}
    with alerts.silenced():
        getattr(model, method)("t.csv", **options)
        for wrong in ({"decimal": "!"}, {"encoding": "utf-8"}, {"skip_bad_rows": False}, {"sheet": 1}):
            with pytest.raises(ValueError, match=next(iter(wrong)).replace("_", ".")):
                getattr(model, method)("t.csv", **options | wrong)


@pytest.mark.parametrize(("method", "typed"), [("predict", TableKeywords), ("predict_table", OutputKeywords)])
def test_the_overloads_have_the_keywords_of_the_method(method, typed):
    parameters = inspect.signature(getattr(TableModel, method)).parameters
    assert set(parameters) - {"self", "table"} == typed.__optional_keys__

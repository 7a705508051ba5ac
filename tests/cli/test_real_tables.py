"""Public tables, as their authors saved them."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearline


@pytest.mark.parametrize(
    ("name", "options", "flag", "rows", "least"),
    [
        ("tables/penguins_raw.csv", "--target species", None, 344, 0.97),
        ("tables/winequality-red.csv", "--target quality", None, 1599, 0.55),
        ("tables/Folds5x2_pp.xlsx", "--target PE --model linear", None, 9568, 0.92),
        ("tables/watermelon_3a_gbk.csv", "--target 好瓜", "--encoding gbk", 17, 0.5),
        ("tables/Algerian_forest_fires_dataset_UPDATE.csv", "--target classes", "--skip-bad-rows", 243, 0.92),
        ("sonar.all-data", "--target 61", "--no-header", 208, 0.75),
    ],
)
def test_a_table_is_modelled_or_refused_with_the_flag_that_helps(run, data, name, options, flag, rows, least):
    command = ["fit", data / name, *options.split(), "--json"]
    if flag:
        assert flag.split()[0] in run(*command, status=1)[1]
    summary = json.loads(run(*command, *(flag or "").split())[0])
    assert summary["n_rows"] == rows
    assert summary["score"] > least


def test_a_code_for_missing_is_pointed_out(run, data):
    table = data / "tables/AirQualityUCI_bom_cr.csv"
    command = ["fit", table, "--target", "CO(GT)", "--model", "linear", "--json"]
    assert "--na=-200" in run(*command)[1]
    out, err = run(*command, "--na=-200")
    assert "--na" not in err
    summary = json.loads(out)
    assert summary["n_rows"] == 7674
    assert summary["columns"]["Date"]["kind"] == "date"
    assert summary["columns"]["Time"]["kind"] == "time"
    assert summary["columns"]["Date"]["min"] == 12487  # 10 March 2004


def test_the_interval_of_knn_covers_held_out_houses(run, data):
    frame = pd.read_csv(data / "tables/housing.csv").sample(frac=1, random_state=0)
    frame[:16_000].to_csv("train.csv", index=False)
    frame[16_000:].to_csv("test.csv", index=False)
    out, _ = run("fit", "train.csv", "--target", "median_house_value", "--model", "knn", "-o", "m", "--json")
    assert json.loads(out)["score"] > 0.72
    out, _ = run("predict", "m", "test.csv", "--interval", 0.95, "--keep", "median_house_value")
    found = pd.read_csv(io.StringIO(out))
    assert 0.93 < found["median_house_value"].between(found["lower"], found["upper"]).mean() < 0.97
    assert json.loads(run("evaluate", "m", "test.csv", "--json")[0])["score"] > 0.7


@pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")
def test_every_form_of_one_table_gives_the_same_predictions(data, monkeypatch):
    frame = pd.read_csv(data / "tables/penguins.csv")
    frame["seen"] = pd.Timestamp("2007-11-01") + pd.to_timedelta(np.arange(344) * 37 % 90, "D")
    frame.to_csv("a.csv.gz", index=False, date_format="%m/%d/%Y")
    frame.rename(columns=str.upper).to_csv("b.csv", sep=";", decimal=",", index=False, date_format="%d.%m.%Y")
    frame.to_csv("c.txt", sep=" ", index=False, na_rep="NA", date_format="%d-%b-%Y")
    frame.to_parquet("d.parquet")
    with pd.ExcelWriter("e.xlsx") as book:
        pd.DataFrame({"About": ["penguins"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)

    def predictions(table):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("a.csv.gz").read_bytes())))
        model = nearline.TableModel("body_mass_g", model="knn").fit(table)
        assert len(model.features_) == 8
        return model.predict(frame if isinstance(table, str) and table == "-" else table)

    expected = predictions(frame)
    files = ["a.csv.gz", "b.csv", "c.txt", "d.parquet", "e.xlsx", "-"]
    for table in (*files, pa.table(frame), pl.from_pandas(frame)):
        np.testing.assert_array_equal(predictions(table), expected)


def test_without_a_header_the_target_may_be_absent_from_new_rows(run):
    Path("t.csv").write_text("".join(f"{'ab'[i > 9]},{i * 3},{i % 3}\n" for i in range(20)))
    run("fit", "t.csv", "--no-header", "--target", 1, "--model", "fisher", "-o", "m")
    for content in ("3,1\n50,1\n", "?,3,1\n?,50,1\n"):
        Path("new.csv").write_text(content)
        assert [line[0] for line in run("predict", "m", "new.csv")[0].split()[1:]] == ["a", "b"]
    assert 'score of "b" = ' in run("inspect", "m")[0]


def test_a_skipped_bad_row_keeps_its_place_in_the_predictions(run):
    Path("t.csv").write_text("x,y\n" + "".join(f"{i * 3},{6 * i + 1}\n" for i in range(20)))
    run("fit", "t.csv", "--target", "y", "--model", "linear", "-o", "m")
    Path("new.csv").write_text("name,x\na,1\nb,3.7.5\nc,1,2\n=d,-2\n")
    found = pd.read_csv(io.StringIO(run("predict", "m", "new.csv", "--skip-bad-rows", "--keep", "name,x")[0]))
    np.testing.assert_allclose(found["prediction"], [3, np.nan, np.nan, -3])
    assert found["flags"][1] == "skipped as bad"
    assert found["name"][3] == "'=d"
    assert found["x"][3] == "-2"

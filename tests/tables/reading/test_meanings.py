"""A table is read as its author meant it, or the doubt is named. Each kind has at least two inputs."""

import unicodedata
import zipfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import nearline
from nearline import NearlineError, NearlineWarning
from tests.tables.reading.samples import cells_of, write_workbook

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")
STEPS = np.arange(24)
MIXED = STEPS * 7 % 24 + 3  # neither a row number nor in order


def fitted(table, memory=None, reading=None, **arguments):
    """A linear model of y, by way of a file."""
    model = nearline.TableModel("y", **{"model": "linear", "task": "regression"} | arguments)
    nearline.save(model.fit(table, memory=memory, **reading or {}), "model")
    return nearline.load("model")


def written(name="t.csv", **columns):
    pd.DataFrame(columns).to_csv(name, index=False)
    return name


def kinds(model):
    return {name: column["kind"] for name, column in model.summary()["columns"].items()}


def numbers_of(cells):
    return cells_of("x,kind\n" + "".join(f'"{cell}",a\n' for cell in cells)).numbers("x").tolist()


# Declared types


@pytest.mark.parametrize(
    "later",
    [pa.array([600], pa.duration("s")), pd.to_timedelta([10], "min"), ["0:10:00"], [timedelta(minutes=10)]],
    ids=["seconds", "pandas", "text", "python"],
)
def test_a_duration_has_its_unit(later):
    parquet.write_table(
        pa.table({"d": pa.array(MIXED * 60_000, pa.duration("ms")), "y": 3 * MIXED + 0.5}), "t.pq"
    )
    assert fitted("t.pq").predict({"d": later}) == pytest.approx([30.5])


def test_durations_of_two_units_are_one_column_and_a_target_keeps_its_own():
    for name, unit, factor in (("a.pq", "s", 1), ("b.pq", "ms", 1000)):
        durations = pa.array(MIXED * factor, pa.duration(unit))
        parquet.write_table(pa.table({"d": durations, "y": durations}), name)
    model = fitted(["a.pq", "b.pq"], task=None)
    assert 'column "y": durations are counted in milliseconds' in model.notes_
    assert model.predict("a.pq") == pytest.approx(1000 * MIXED)
    assert model.evaluate("a.pq")["score"] == pytest.approx(1)


CATEGORICALS = {
    "pandas": lambda: pd.DataFrame({"x": pd.Categorical([10, 20, 30] * 4), "y": [5, 90, 8] * 4}),
    "dict": lambda: {"x": pd.Categorical([10.5, 20, 30] * 4), "y": [5, 90, 8] * 4},
    "arrow": lambda: pa.table({"x": pa.array([10, 20, 30] * 4).dictionary_encode(), "y": [5, 90, 8] * 4}),
    "polars": lambda: pl.DataFrame(
        {"x": pl.Series(["10", "20", "30"] * 4, dtype=pl.Categorical), "y": [5, 90, 8] * 4}
    ),
    "parquet": lambda: CATEGORICALS["pandas"]().to_parquet("t.pq") or "t.pq",
    "bins": lambda: pd.DataFrame({"x": pd.cut([1, 15, 25] * 4, [0, 10, 20, 30]), "y": [5, 90, 8] * 4}),
    "intervals": lambda: CATEGORICALS["bins"]().astype({"x": "interval"}).to_parquet("t.pq") or "t.pq",
}


@pytest.mark.parametrize("form", CATEGORICALS)
def test_declared_categories_are_categories(form):
    table = CATEGORICALS[form]()
    assert fitted(table).predict(table)[:3] == pytest.approx([5, 90, 8])


@pytest.mark.parametrize("is_closed_right", [True, False])
def test_bins_are_the_categories_that_pandas_writes(is_closed_right):
    table = pd.DataFrame(
        {"x": pd.cut([1, 15, 25] * 4, [0, 9.5, 20, 30], is_closed_right), "y": [5, 90, 8] * 4}
    )
    assert fitted(table).predict(written(**table))[:3] == pytest.approx([5, 90, 8])


def test_declared_categories_may_be_many():
    assert fitted(pd.DataFrame({"x": pd.Categorical(STEPS % 15), "y": MIXED})).features_ == ["x"]


def test_a_declared_target_has_classes():
    table = pd.DataFrame({"x": MIXED, "y": pd.Categorical(np.where(MIXED > 12, 0.5, 1.5))})
    assert fitted(table, task=None, model="fisher").classes_.tolist() == [0.5, 1.5]


@pytest.mark.parametrize("dtype", [">f8", ">i4", "f2"])
@pytest.mark.parametrize("form", [dict, pd.DataFrame])
def test_numbers_of_any_layout(dtype, form):
    table = form({"x": MIXED.astype(dtype), "y": (2 * MIXED).astype(dtype)})
    assert fitted(table).predict({"x": [100]}) == pytest.approx([200])


def test_half_floats_as_labels():
    parquet.write_table(pa.table({"x": MIXED, "y": np.where(MIXED > 12, 0.1, 2).astype("f2")}), "t.pq")
    assert fitted("t.pq", task="classification", model="fisher").classes_.tolist() == [0.1, 2]


@pytest.mark.parametrize(
    "other", [[["a"]] * 24, [{"k": 1}] * 24, list(range(24))], ids=["lists", "structs", "numbers"]
)
@pytest.mark.parametrize("memory", [None, "1KB"])
def test_a_type_that_cannot_be_used_matters_only_if_it_is(other, memory):
    for name, tags in (("a.pq", [[1]] * 24), ("b.pq", other)):
        parquet.write_table(pa.table({"x": MIXED, "tags": tags, "y": 2.0 * MIXED}), name)
    assert fitted(["a.pq", "b.pq"], memory, drop=["tags"]).n_rows_ == 48
    with pytest.raises(
        NearlineError, match=r'column "tags" holds .*list.* leave it out with drop=\["tags"\]'
    ):
        fitted(["a.pq", "b.pq"], memory)


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata", "America/New_York"])
def test_a_timestamp_is_the_moment_that_it_is_written_as(zone):
    moments = pd.Series(pd.date_range("2021-03-01 22:30", periods=200, freq="5h", tz=zone))
    table = pd.DataFrame({"when": moments, "y": moments.dt.hour + 5.0 * moments.dt.day_of_week})
    model = fitted(table, model="additive")
    assert model.score_ > 0.9
    assert model.predict(written(**table)) == pytest.approx(model.predict(table))


# Missing values


@pytest.mark.parametrize("words", [["+", "-", "--"], ["K", "Na", "None"], ["", "?", "missing"]])
@pytest.mark.parametrize("model", ["linear", "additive"])
def test_a_word_in_a_text_column_is_a_category(words, model):
    table = written(grade=words * 8, y=[10, 20, 90] * 8)
    assert fitted(table, model=model).predict(table)[:3] == pytest.approx([10, 20, 90], abs=0.1)


@pytest.mark.parametrize(("trained", "later"), [("NA", None), ("None", None), ("", "N/A"), ("", "-")])
def test_another_spelling_of_missing_is_not_a_new_category(trained, later):
    model = fitted(written(sex=["f", "m", trained] * 8, y=[10, 20, 90] * 8))
    found = model.predict_table({"sex": [later, "f"]}).to_pydict()
    assert found == {"prediction": pytest.approx([90, 10]), "flags": ["", ""]}


def test_the_word_that_numbers_use_is_missing_in_text_too(data):
    model = nearline.TableModel("species", model="fisher").fit(data / "tables/penguins.csv")
    assert model.summary()["columns"]["sex"]["categories"] == ["", "female", "male"]


@pytest.mark.parametrize("codes", [[-9999, -9999], [999], [999.9], [98, 99, 99], [-100] * 3], ids=str)
def test_a_code_for_missing_is_named(codes):
    t = 10.0 + np.arange(30)
    y = 2 * t
    t[3 : 3 + len(codes)] = codes
    warnings = " ".join(fitted({"t": t, "y": y}).warnings_)
    assert all(f'use na=["{code}"]' in warnings for code in codes)


def test_a_large_value_that_repeats_is_no_code(data):
    model = nearline.TableModel("Survived", model="fisher").fit(data / "tables/titanic.csv")
    assert model.n_rows_ == 891
    assert model.left_out_["Ticket"] == "an ID or free text"
    assert model.warnings_ == []
    assert (
        fitted({"t": [*range(10, 40), 731.5, 731.5, 731.5], "y": np.arange(33.0) * 7 % 33}).warnings_[1:]
        == []
    )


@pytest.mark.parametrize("form", [written, dict])
def test_a_spelling_of_missing_can_be_for_one_column(form):
    table = form(
        a=np.where(STEPS < 3, 999, MIXED), b=990 + MIXED, town=["Ulm", "999"] * 12, y=MIXED + STEPS % 2
    )
    assert any('use na=["a=999"]' in warning for warning in fitted(table).warnings_)
    model = fitted(table, na=["A=999"])
    columns = model.summary()["columns"]
    assert (columns["a"]["max"], columns["b"]["mean"]) == (26, pytest.approx(990 + MIXED.mean()))
    assert columns["town"]["categories"] == ["999", "ulm"]
    assert model.predict_table(table)["flags"][0].as_py() == "filled in: a"
    assert any('no column "c"' in note for note in fitted(table, na=["c=999"]).notes_)


# Formats


@pytest.mark.parametrize(
    "cells",
    [[f"{900 + i}" if i % 3 else f"A/5 {i}" for i in range(24)], ["0", "1", "2", "3+"] * 6],
    ids=["tickets", "counts"],
)
def test_numbers_among_much_text_are_text(cells):
    model = fitted(written(x=MIXED, code=cells, y=MIXED))
    assert kinds(model).get("code", "text") == "text"
    assert any(note.startswith('column "code" is read as text') for note in model.notes_)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["CHF 596.00", "CHF 1'250.50", "CHF 12.–", "-CHF 3.10"], [596, 1250.5, 12, -3.1]),
        (["1,25,000", "12,34,567.50", "900"], [125000, 1234567.5, 900]),
        (["170.50-", "20.25", "1,200.00-"], [-170.5, 20.25, -1200]),
        (["R$ 1.234,50", "R$ -2,00"], [1234.5, -2]),
        (["12,5 kr", "1 200 kr."], [12.5, 1200]),
        (["Rs. 1,25,000", "Rs. 500"], [125000, 500]),
        (["$(12.50)", "($3)", "$4", "0"], [-12.5, -3, 4, 0]),
        (["1.5 kg", "20KG"], [1.5, 20]),
        (["1 year", "2 years"], [1, 2]),
        (["12.3%", "0", "1e1%"], [0.123, 0, 0.1]),
    ],
)
def test_money_and_units(cells, expected):
    assert numbers_of(cells) == expected


@pytest.mark.parametrize("spell", ["CHF {:.2f}".format, "{:.2f}-".format, "{:.1f} km/h".format])
def test_an_amount_is_a_feature_or_a_quantity_to_predict(spell):
    table = written(x=[spell(each * 1.5) for each in MIXED], y=[spell(each * 3) for each in MIXED])
    model = fitted(table, task=None)
    assert kinds(model) == {"x": "number"}
    assert np.abs(model.predict(table)) == pytest.approx(3 * MIXED)


def test_unreadable_amounts_are_not_each_a_class():
    with pytest.raises(NearlineError, match='"~3 net" is not a number'):
        fitted(written(x=MIXED, y=[f"~{each} net" for each in MIXED]), task=None, model="auto")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            ["350 €", "850 €", "1.100 €", "3.100 €"],
            '"1.100 €" could have a decimal mark or a thousands separator',
        ),
        (["350", "12.500", "1.234"], '"12.500" could have a decimal mark'),
        (["1.125 €", "2.999 €"], "could have a decimal mark"),
        (["900", "1k", "1.5k"], '"900" should have the unit "k"'),
        (["5%", "10%", "0.4"], '"0.4" should have the unit "%"'),
        (["5", "10", "40%"], '"40%" should have the unit none'),
        (["$5", "$10", "€7"], '"€7" should have the unit "\\$"'),
        (["5 kg", "10 kg", "700 g"], '"700 g" should have the unit "kg"'),
        (["5 mW", "6 mW", "7 MW"], '"7 MW" should have the unit "mW"'),
    ],
)
def test_two_readings_are_named(cells, message):
    with pytest.raises(NearlineError, match=message):
        numbers_of(cells)


def test_three_decimals_are_decimals():
    assert numbers_of(["1.100", "2.250", "0"]) == [1.1, 2.25, 0]
    assert numbers_of(["1.125", "2", "2.5"]) == [1.125, 2, 2.5]


@pytest.mark.parametrize("memory", [None, "1KB"])
def test_a_column_keeps_its_own_mark_in_later_tables(memory):
    prices = [f"{each * 150:,} €".replace(",", ".") for each in MIXED]
    table = written(price=prices, x=STEPS * 5 % 7 / 4, y=MIXED * 1.5)
    with pytest.raises(NearlineError, match="thousands separator"):
        fitted(table, memory)
    model = fitted(table, memory, reading={"decimal": ","})
    assert model.predict(written("new.csv", price=["2.000 €"], x=[0.5])) == pytest.approx([20])


def test_thousands_are_doubted_beside_points_and_a_stray_point_does_not_overrule_the_user():
    with pytest.raises(NearlineError, match=r'"1.125 €" could have a decimal mark'):
        fitted(written(x=MIXED / 4, y=["350 €", "850 €", "1.125 €", "2.475 €"] * 6))
    with pytest.raises(NearlineError, match=r'"500.0" is not a number with the decimal mark ","'):
        fitted(written(x=["150", "500.0", *["1.200", "1.550"] * 11], y=MIXED), reading={"decimal": ","})


def test_a_few_codes_of_a_digit_and_a_letter_are_categories():
    table = written(x=["3G", "4G", "5G"] * 8, y=[5, 90, 8] * 8)
    assert fitted(table).predict(table)[:3] == pytest.approx([5, 90, 8])


def test_a_later_table_cannot_change_what_a_time_means():
    model = fitted(written(t=[f"{13 + i % 10}:30" for i in range(20)], y=13.5 + np.arange(20) % 10))
    assert model.predict({"t": ["14:30", "1:15:00"]}) == pytest.approx([14.5, 1.25])


def test_a_unit_is_flagged_after_training_on_typed_numbers():
    model = fitted({"x": 5 * STEPS, "y": MIXED})
    assert model.predict_table({"x": ["40%"]})["flags"].to_pylist() == [
        "written otherwise than in training: x"
    ]


@pytest.mark.parametrize("lists", [["1", "2", "1,2", "2,3"], ["10", "10,20", "30", "20,30"]])
def test_commas_beside_points_may_be_lists(lists):
    with pytest.raises(NearlineError, match=r'has a comma, although column "x" has decimal points'):
        fitted(written(x=MIXED / 4, choice=lists * 6, y=MIXED))


@pytest.mark.parametrize(
    ("cells", "minutes"),
    [
        (["55:00", "59:00", "1:01:00"], [55, 59, 61]),
        (["19:30", "21:00", "1:01:00"], [19.5, 21, 61]),
        (["108:30:00", "99:00:00", "0:30:00"], [6510, 5940, 30]),
        (["1:30.6", "2:00.0", "3:00"], [1.51, 2, 3]),
        (["9:30", "10:15:30", "17:00"], [570, 615.5, 1020]),
        (["37:30", "40:00", "8:15"], [2250, 2400, 495]),
    ],
)
def test_times_and_durations(cells, minutes):
    model = fitted(written(t=cells * 4, y=minutes * 4))
    assert model.summary()["equations"][0]["terms"] == {"t": pytest.approx(60)}
    assert model.predict({"t": cells[:1]}) == pytest.approx(minutes[:1])


@pytest.mark.parametrize(
    ("spell", "later"),
    [("{}", "40%"), ("{}", "$40"), ("{}%", "40"), ("{} €", "£40"), ("{}:00", "1:01:00")],
)
def test_a_cell_in_another_format_than_training_is_flagged(spell, later):
    model = fitted(written(x=[spell.format(5 * each) for each in range(12)], y=np.arange(12.0)))
    with pytest.warns(NearlineWarning, match='column "x": written otherwise than in training'):
        flags = model.predict_table(written(x=[later, spell.format(40)]))["flags"].to_pylist()
    assert flags[0].startswith("written otherwise than in training: x")
    assert flags[1] == ""


def test_a_later_table_may_leave_the_unit_out_but_not_change_it():
    model = fitted(written(x=[f"{each} kg" for each in MIXED], y=MIXED * 2.0))
    assert model.predict_table({"x": ["10", "10kg"]}).to_pydict() == {
        "prediction": pytest.approx([20] * 2),
        "flags": [""] * 2,
    }
    with pytest.raises(NearlineError, match='"10 lb" should have the unit "kg", as in the training table'):
        model.predict({"x": ["10 lb"]})


def test_a_stream_names_a_unit_that_its_sample_lacks():
    cells = [str(each % 50) for each in range(20_000)]
    cells[12_345] = "40%"
    with pytest.raises(NearlineError, match=r'row 12346 .*"40%".* discards at least 1 row'):
        fitted(written(x=cells, y=np.arange(20_000) % 7), "1KB")


@pytest.mark.parametrize("memory", [None, "1KB"])
@pytest.mark.parametrize("label", ["é", "한"])
def test_a_label_is_one_class_in_any_unicode_form(label, memory):
    parted = unicodedata.normalize("NFD", label)
    model = fitted(written(x=MIXED, y=[label, parted, "b"] * 8), memory, task=None, model="fisher")
    assert model.classes_.tolist() == ["b", label]
    assert model.evaluate({"x": [1, 2], "y": [parted, "b"]})["classes"] == ["b", label]


@pytest.mark.parametrize("first", [0, 1])
def test_a_row_number_is_left_out_wherever_it_stands(first):
    assert fitted({"x": MIXED, "y": MIXED, "n": first + STEPS}).left_out_ == {"n": "a row number"}
    assert fitted({"x": MIXED, "y": MIXED, "day": first + STEPS}).left_out_ == {}


# Layouts

POINTS = np.column_stack([MIXED / 4, STEPS * 5 % 7, MIXED / 2 + STEPS * 5 % 7])
LAYOUTS = {
    "savetxt": lambda: np.savetxt("t", POINTS, header="t u y"),
    "savetxt with commas": lambda: np.savetxt("t", POINTS, delimiter=",", header="t,u,y"),
    "savetxt with both": lambda: np.savetxt("t", POINTS, delimiter=",", header="run 3\nt u y"),
    "savetxt with tabs": lambda: np.savetxt("t", POINTS, delimiter="\t", header="t\tu\ty"),
    "write.table": lambda: Path("t").write_text(
        '"t" "u" "y"\n' + "".join(f'"{i}" {t} {u} {y}\n' for i, (t, u, y) in enumerate(POINTS, 1))
    ),
    "write.table with names": lambda: Path("t").write_text(
        '"t","u","y"\n' + "".join(f'"car {i}",{t},{u},{y}\n' for i, (t, u, y) in enumerate(POINTS))
    ),
    "write.table without quotes": lambda: Path("t").write_text(
        "t\tu\ty\n" + "".join(f"{2 * i}\t{t}\t{u}\t{y}\n" for i, (t, u, y) in enumerate(POINTS))
    ),
    "write.table with codes": lambda: Path("t").write_text(
        "t u y\n" + "".join(f"gene{i} {t} {u} {y}\n" for i, (t, u, y) in enumerate(POINTS))
    ),
    "a row of units": lambda: Path("t").write_text(
        "t,u,y\ns,m/s2,kg\n" + "".join(f"{t},{u},{y}\n" for t, u, y in POINTS)
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_files_from_other_programs(layout):
    LAYOUTS[layout]()
    model = fitted("t")
    assert (model.n_rows_, len(model.features_)) == (24, 2)
    assert model.predict({"t": [10], "u": [1]}) == pytest.approx([21])
    assert model.predict("t") == pytest.approx(POINTS[:, 2])


def test_an_unquoted_decimal_comma_is_not_taken_for_row_names():
    Path("t.csv").write_text("x,y\n" + "".join(f"{i},{i},5\n" for i in range(12)))
    with pytest.raises(NearlineError, match="3 cells where the header has 2"):
        fitted("t.csv")


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("memory", [None, "1KB"])
def test_further_header_rows_are_passed_over(name, memory):
    rows = [["Q1", "y"], ["Do you agree?", "Would you come again?"], ['{"ImportId":"QID1"}', "QID2"]]
    rows += [["Agree", "Yes"], ["Disagree", "No"], ["Agree", "No"]] * 5
    write_workbook("t.xlsx", Data=rows)
    pd.DataFrame(rows).to_csv("t.csv", header=False, index=False)
    model = fitted(name, memory, task=None, model="fisher")
    assert model.classes_.tolist() == ["No", "Yes"]
    assert "skipped 2 further header rows, first on line 2" in model.notes_


def test_a_rare_first_row_is_no_header():
    table = written(place=["Ross", *["Dream", "Biscoe"] * 8], y=["Emperor", *["Adelie", "Gentoo"] * 8])
    assert fitted(table, task=None, model="knn").n_rows_ == 17


@pytest.mark.parametrize(("rows", "lines"), [((2, 7), 6), ((4, 5), 2)])
def test_rows_between_two_ditto_marks_are_named(rows, lines):
    marks = ['"' if i in rows else "Ulm" for i in range(16)]
    Path("t.csv").write_text("x,town,y\n" + "".join(f"{3 * i},{mark},{i}\n" for i, mark in enumerate(marks)))
    assert (
        f"one cell on line {rows[0] + 2} spans {lines} lines that look like rows" in fitted("t.csv").notes_[0]
    )


@pytest.mark.parametrize(
    ("content", "title"),
    [
        (b"% A comment\n\n@RELATION iris\n@attribute y numeric\n@data\n1,2\n", "ARFF"),
        (b"1 1:10 2:35\n0 1:11 3:2\n", "libsvm"),
        (b"+1 3:0.5\n-1 2:0.25\n", "libsvm"),
        (b'{"x": 1, "y": 2}\n{"x": 2, "y": 3}\n', "JSON"),
        (b'[\n  {"x": 1, "y": 2}\n]', "JSON"),
        (b"\x89HDF\r\n\x1a\n\0\0", "HDF5"),
        (b"ARROW1\0\0\xff\xff", "Feather"),
        (b"SQLite format 3\0\x10\0", "SQLite"),
        (b"<?xml version='1.0'?><rows/>", "XML"),
    ],
)
@pytest.mark.parametrize("header", [None, False])
def test_a_format_that_is_not_read_is_named(content, title, header):
    Path("t.dat").write_bytes(content)
    with pytest.raises(NearlineError, match=f"t.dat is .*{title}.* which nearline does not read"):
        fitted("t.dat", reading={"header": header})


def test_a_zip_archive_is_no_workbook():
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.write(written(x=MIXED, y=MIXED))
    with pytest.raises(NearlineError, match=r'a zip archive of "t.csv"; unpack it'):
        fitted("t.zip")


@pytest.mark.parametrize("pattern", ["hive/*/*/*.parquet", "hive/year=*/kind=a/*"])
def test_folders_give_their_columns_after_a_shell_has_expanded_them(pattern):
    table = pd.DataFrame({"year": 2020 + STEPS % 3, "kind": "a", "x": MIXED, "y": MIXED + 10.0 * (STEPS % 3)})
    table.to_parquet("hive", partition_cols=["year", "kind"])
    files = sorted(map(str, Path().glob(pattern)))
    model = fitted(files)
    assert model.summary()["equations"][0]["terms"] == pytest.approx({"x": 1, "year": 10})
    assert model.evaluate(files[1])["score"] == pytest.approx(1)


# Workbooks


def edited(rows, edit):
    write_workbook("t.xlsx", Data=rows)
    book = openpyxl.load_workbook("t.xlsx")
    edit(book, book["Data"])
    book.save("t.xlsx")
    return "t.xlsx"


def test_a_merged_cell_belongs_to_all_its_rows_and_columns():
    def merge(book, sheet):
        for cells in ("A1:D1", "A3:A6", "A7:A10", "B3:C3"):
            sheet.merge_cells(cells)

    rows = [
        ["Ulm" if i < 4 else "Graz", 3 + i * 5 % 8, 3 + i * i, 100 * (i < 4) + 3 + i * i] for i in range(8)
    ]
    model = fitted(edited([["Survey"], ["town", "a", "b", "y"], *rows], merge))
    found = model.predict_table("t.xlsx").to_pydict()
    assert found == {"prediction": pytest.approx([row[3] for row in rows]), "flags": [""] * 8}
    assert model.summary()["columns"]["town"]["categories"] == ["graz", "ulm"]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_visible_sheet_goes_before_a_hidden_one(state):
    def hide(book, sheet):
        book.create_sheet("Old", 0).sheet_state = state
        for row in [["x", "y"], *([i, -i] for i in range(12))]:
            book["Old"].append(row)
        book.active = 1

    table = edited([["x", "y"], *([i, 2 * i] for i in range(12))], hide)
    assert fitted(table).predict({"x": [5]}) == pytest.approx([10])
    assert fitted(table, reading={"sheet": "Old"}).predict({"x": [5]}) == pytest.approx([-5])


@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!"])
def test_an_error_in_a_cell_is_bad_as_in_a_text_file(error):
    write_workbook(
        "t.xlsx", Data=[["x", "y"], [1, 2], ["#N/A", 3], [error, 4], *([i, 2 * i] for i in range(3, 12))]
    )
    with pytest.raises(NearlineError, match=rf'column "x", row 3 \(line 4\): "{error}" is not a number'):
        fitted("t.xlsx")


@pytest.mark.parametrize("address", ["XFD5000", "C1000000"])
def test_a_far_cell_is_refused_before_room_is_made_for_it(address):
    rows = [["x", "y"], *([i, 2 * i] for i in range(36))]
    with pytest.raises(NearlineError, match=f"the cell {address} lies too far from the others"):
        fitted(edited(rows, lambda book, sheet: sheet.__setitem__(address, "x")))
    assert (
        fitted(
            edited(rows, lambda book, sheet: book.create_sheet("Notes", 0).__setitem__(address, "x"))
        ).n_rows_
        == 36
    )

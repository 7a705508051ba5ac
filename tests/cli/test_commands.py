import csv
import json
from pathlib import Path

import pytest

import nearline


@pytest.mark.parametrize(
    ("name", "task", "rows", "least"),
    [
        ("wine", "classification", 178, 0.93),
        ("digits", "classification", 1797, 0.96),
        ("breast-cancer", "classification", 569, 0.94),
        ("iris", "classification", 150, 0.93),
        ("diabetes", "regression", 442, 0.35),
    ],
)
def test_the_examples_fit_and_predict(run, name, task, rows, least):
    out, _ = run("fit", f"example:{name}", "--target", "target", "--model", "knn", "-o", "m", "--json")
    summary = json.loads(out)
    assert summary["task"] == task
    assert summary["n_rows"] == rows
    assert summary["best"] == "knn"
    assert summary["score"] > least > summary["baseline"]
    assert len(run("predict", "m", f"example:{name}")[0].splitlines()) == rows + 1


def test_penguins(run, data):
    table = data / "tables/penguins.csv"
    assert "0.442" in run("fit", table, "--target", "species", "-o", "m")[0]  # 152 of 344 are Adelie
    assert "body_mass_g" in run("predict", "m", table, "-o", "out.csv")[1]
    predicted = csv.DictReader(Path("out.csv").read_text().splitlines())
    true = csv.DictReader(table.read_text().splitlines())
    assert sum(a["prediction"] == b["species"] for a, b in zip(predicted, true, strict=True)) >= 340


def test_housing(run, data):
    table = data / "tables/housing.csv"
    out, _ = run("fit", table, "--target", "median_house_value", "--model", "knn", "-o", "m", "--json")
    summary = json.loads(out)
    assert summary["task"] == "regression"
    assert len(summary["features"]) == 9
    assert summary["score"] > 0.7
    rows = list(csv.DictReader(run("predict", "m", table)[0].splitlines()))
    assert len(rows) == 20_640
    assert all(14_999 <= float(row["prediction"]) <= 500_001 for row in rows)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit nowhere.csv --target y -o out", 1, "nowhere.csv: No such file"),
        ("fit nowhere/*.csv --target y -o out", 1, "no file matches"),
        ("fit t.csv --target kinds -o out", 1, 'did you mean "kind"'),
        ("fit t.csv --target kind --task regression -o out", 1, 'row 1 (line 2): "a" is not a number'),
        ("fit t.csv --target kind -o t.csv", 1, "also an input"),
        ("fit t.csv --target kind -o no/out", 1, "folder does not exist"),
        ("fit example:beer --target y", 1, '"wine"'),
        ("fit t.csv --target kind --model forest", 2, "forest"),
        ("fit t.csv --target kind --model fisher -k 3", 1, "n_neighbors is not a setting of fisher"),
        ("fit t.csv --target kind --scoring r2", 1, "balanced_accuracy"),
        ("fit t.csv --target kind -o out --report out", 1, "two outputs"),
        ("fit t.csv", 2, "--target"),
        ("predict t.csv t.csv -o out", 1, "not a nearline model"),
        ("predict tree t.csv -o out", 1, "KDTree"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(run, line, status, message):
    Path("t.csv").write_text("x,kind\n1,a\n5,b\n")
    nearline.save(nearline.KDTree([[1.0]]), "tree")
    out, err = run(*line.split(), status=status)
    assert out == ""
    assert err.count("\n") == 1
    assert message in err
    assert sorted(path.name for path in Path().iterdir()) == ["t.csv", "tree"]


def test_text_stays_text_in_the_terminal_and_in_a_spreadsheet(run):
    rows = "".join(
        f"{x + 100 * i},{label}\n" for i, label in enumerate(["=1+1", "-4", "@x"]) for x in range(9)
    )
    Path("t.csv").write_text("\x1b[2J[red]x,kind\n" + rows)
    assert "\\x1b[2J[red]x" in run("fit", "t.csv", "--target", "kind", "-o", "m")[0]
    for flags, expected in (([], {"'=1+1", "-4", "'@x"}), (["--raw"], {"=1+1", "-4", "@x"})):
        out, _ = run("predict", "m", "t.csv", *flags)
        assert {row["prediction"] for row in csv.DictReader(out.splitlines())} == expected


@pytest.mark.parametrize(
    ("model", "least"), [("linear", 0.86), ("polynomial", 0.85), ("gaussian", 0.84), ("descent", 0.86)]
)
def test_each_regression_model_fits_and_predicts(run, data, model, least):
    table = data / "tables/penguins.csv"
    out, err = run("fit", table, "--target", "body_mass_g", "--model", model, "-o", "m", "--json")
    assert json.loads(out)["score"] > least
    assert "rank deficient" not in err
    assert len(run("predict", "m", table)[0].splitlines()) == 345


def test_dependent_columns_are_named_as_in_the_table(run):
    Path("t.csv").write_text(
        "cm,mm,age,y\n" + "".join(f"{i + 5},{10 * i + 50},{i * i % 7},{i}\n" for i in range(30))
    )
    assert 'columns "cm", "mm" are' in run("fit", "t.csv", "--target", "y", "--model", "linear")[1]


@pytest.mark.parametrize("model", ["fisher", "perceptron"])
@pytest.mark.parametrize("basis", ["polynomial", "gaussian"])
def test_a_basis_lets_a_linear_classifier_learn_a_ring(run, model, basis):
    points = [(x, y) for x in range(-10, 11) for y in range(-10, 11)]
    Path("t.csv").write_text(
        "x,y,where\n" + "".join(f"{x},{y},{'in' if x * x + y * y < 60 else 'out'}\n" for x, y in points)
    )
    command = ("fit", "t.csv", "--target", "where", "--model", model, "--json")
    assert json.loads(run(*command)[0])["score"] < 0.7
    assert json.loads(run(*command, "--basis", basis, "-o", "m")[0])["score"] > 0.9
    Path("new.csv").write_text("x,y\n0,1\n9,9\n")
    out, _ = run("predict", "m", "new.csv")
    assert [line.split(",")[0] for line in out.splitlines()] == ["prediction", "in", "out"]


def test_separable_gives_witnesses_in_the_tables_own_terms(run):
    Path("t.csv").write_text("a,b,and,xor\n0,100,no,no\n0,101,no,yes\n1,,no,no\n1,100,no,yes\n1,101,yes,no\n")
    found = json.loads(run("separable", "t.csv", "--target", "and", "--drop", "xor", "--json")[0])
    assert found["separable"] is True
    assert found["features"] == ["a", "b"]
    assert found["positive_class"] == "yes"
    a, b = found["coef"]
    bias = found["intercept"]
    assert a + 101 * b + bias > 0 > max(a + 100 * b, 101 * b, 100 * b) + bias
    command = ("separable", "t.csv", "--target", "xor", "--drop", "and")
    found = json.loads(run(*command, "--json")[0])
    assert found["separable"] is False
    assert found["rows"] == [1, 2, 4, 5]
    assert found["weights"] == [0.5] * 4
    assert "not separable" in run(*command)[0]


def test_only_setosa_is_separable_from_the_other_irises(run):
    found = json.loads(run("separable", "example:iris", "--target", "target", "--json")[0])
    assert [verdict["separable"] for verdict in found["verdicts"]] == [True, False, False]

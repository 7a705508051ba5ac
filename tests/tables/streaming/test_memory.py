"""A budget holds however many classes or categories there are."""

import re
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearline as nl
from nearline.tables.models import footprints

BUDGET = 8_000_000


@pytest.fixture
def _no_allowance(monkeypatch):
    """A model may always take some memory, whatever the budget. Without that, small tables reach the limit."""
    monkeypatch.setattr(footprints, "_ALWAYS_ALLOWED", 0)


def many_classes(rows, classes):
    rng = np.random.default_rng(0)
    y = np.arange(rows) % classes
    X = 3 * rng.normal(size=(classes, 3))[y] + rng.normal(size=(rows, 3))
    return pd.DataFrame(X.round(3)).add_prefix("x").assign(y=[f"c{label}" for label in y])


def many_categories(rows, columns, classes=0):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 100, (rows, columns))).map("v{}".format).add_prefix("t")
    return table.assign(y=[f"c{i % classes}" for i in range(rows)] if classes else rng.normal(size=rows))


def fitted(table, model, memory=None, **arguments):
    settings = {"fisher": {"shrinkage": 0}, "knn": {"n_neighbors": 3}}.get(model)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return nl.TableModel("y", model=model, settings=settings, **arguments).fit(table, memory=memory)


def peak_of(work, *arguments):
    """The most bytes that Python and NumPy held during a call."""
    tracemalloc.start()
    try:
        work(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("model", "command", "rows"),
    [
        ("fisher", "predict -o out.csv --explain", 1000),
        ("knn", "predict -o out.csv --explain", 1000),
        ("fisher", "evaluate", 10_000),
    ],
)
def test_answers_for_many_classes_keep_to_the_budget(run, model, command, rows):
    nl.save(fitted(many_classes(1200, 300), model), "model")
    many_classes(rows, 300).to_csv("large.csv", index=False)
    many_classes(9, 300).to_csv("small.csv", index=False)
    run(*command.split(), "model", "small.csv")  # loads the kernels
    assert peak_of(run, *command.split(), "model", "large.csv", "--memory", BUDGET) < BUDGET


def test_answers_for_many_classes_do_not_depend_on_the_budget(run):
    nl.save(fitted(many_classes(1200, 300), "fisher"), "model")
    table = many_classes(400, 300).astype({"x1": object})
    table.loc[[3, 250], "x0"] = np.nan
    table.loc[[120, 399], "x1"] = "1.2.3"
    table.to_csv("new.csv", index=False)
    command = [
        "predict",
        "model",
        "new.csv",
        "--explain",
        "--keep",
        "y",
        "--reject",
        "0.2",
        "--skip-bad-rows",
    ]
    out, err = run(*command, "--memory", BUDGET)
    expected_out, expected_err = run(*command)
    assert out == expected_out
    assert sorted(err.splitlines()) == sorted(expected_err.splitlines())


def test_a_fit_never_holds_a_score_for_every_row_and_class():
    fitted(many_classes(3000, 3), "fisher")  # loads the kernels
    rows = 40_000
    classes = 300
    scores_of_a_fold = 8 * rows // 5 * classes
    assert peak_of(fitted, many_classes(rows, classes), "fisher") < scores_of_a_fold


@pytest.mark.parametrize(
    ("model", "rows", "columns", "classes"),
    [("linear", 500, 18, 0), ("linear", 4000, 6, 0), ("fisher", 1500, 6, 700), ("perceptron", 5000, 3, 500)],
)
def test_a_model_beyond_the_budget_is_refused(model, rows, columns, classes):
    advice = r'terms.* do not fit in 45MB; they take about memory="[\d.]+MB", or fewer columns with drop='
    with pytest.raises(ValueError, match=advice):
        fitted(many_categories(rows, columns, classes), model, "45MB")


@pytest.mark.usefixtures("_no_allowance")
@pytest.mark.parametrize(("rows", "columns"), [(300, 4), (5000, 3)], ids=["in memory", "streamed"])
def test_the_budget_that_a_refusal_advises_is_enough_and_is_kept(rows, columns):
    table = many_categories(rows, columns)
    with pytest.raises(ValueError, match="do not fit") as refusal:
        fitted(table, "linear", "10MB")
    megabytes = float(re.search(r'memory="([\d.]+)MB"', str(refusal.value))[1])
    fitted(table, "linear", f"{megabytes}MB")  # loads the kernels
    assert peak_of(fitted, table, "linear", f"{megabytes}MB") < megabytes * 1e6


@pytest.mark.usefixtures("_no_allowance")
def test_a_comparison_goes_on_without_the_model_that_is_too_large(run):
    many_categories(300, 4, 2).to_csv("t.csv", index=False)
    out, _ = run("fit", "t.csv", "--target", "y", "--memory", "10MB", "-k", 3, "-o", "model")
    assert "fisher was left out" in out
    assert re.search(r"they take about --memory [\d.]+MB, or fewer columns with --drop", out)
    compared = {each["name"] for each in nl.load(Path("model")).models_}
    assert compared >= {"knn", "perceptron"}
    assert "fisher" not in compared

"""A table that is read a block at a time gives what it gives in memory."""

import gzip
import tracemalloc
import warnings
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearline as nl
from nearline.estimators.measures import ScoreSums
from nearline.runtime.errors import spelling_flags
from nearline.tables.columns.tallies import Numbers
from nearline.tables.reading.budget import Budget
from nearline.tables.reading.options import Reading
from nearline.tables.reading.sources import opened, read_table
from nearline.tables.scoring.scores import SCORINGS, score

SMALL = "200KB"  # blocks of 4 KB, and a sample of 1,000 rows


def sales(count=4000, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"size": rng.normal(50, 9, count).round(3), "age": rng.random(count).round(4)})
    table["town"] = rng.choice(["Ulm", "Graz", "Bern"], count, p=[0.6, 0.3, 0.1])
    table["price"] = (
        2 * table["size"] - 30 * table.age**2 + 9 * (table.town == "Bern") + rng.normal(0, 2, count)
    )
    table["band"] = np.where(table.price + rng.normal(0, 4, count) > 90, "dear", "cheap")
    table.loc[::37, "age"] = np.nan
    return table


def fitted(source, target="price", memory=SMALL, **arguments):
    other = "band" if target == "price" else "price"
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return nl.TableModel(target, drop=[other], **arguments).fit(source, memory=memory)


def terms(model):
    return [(e["intercept"], *e["terms"].values()) for e in model.summary()["equations"]]


@pytest.mark.parametrize(
    ("target", "name", "settings"),
    [
        ("price", "linear", {}),
        ("price", "linear", {"alpha": 50}),
        ("price", "polynomial", {"degree": 2, "alpha": 0.01}),
        ("price", "descent", {}),
        ("price", "descent", {"learning_rate": 1e-4, "max_iter": 7}),
        ("band", "fisher", {"shrinkage": 0.1}),
    ],
)
def test_a_streamed_model_is_the_one_fitted_in_memory(target, name, settings):
    sales().to_csv("sales.csv", index=False)
    streamed, whole = (fitted("sales.csv", target, m, model=name, settings=settings) for m in (SMALL, None))
    assert "sample of 1,00" in streamed.notes_[-1]
    assert whole.notes_ == ['missing numbers were filled in with the mean: "age" (109 rows)']
    assert streamed.notes_[:1] == whole.notes_
    assert streamed.n_rows_ == 4000
    assert_allclose(terms(streamed), terms(whole), rtol=1e-9, atol=1e-9)
    assert streamed.score_ == pytest.approx(whole.score_, abs=whole.stderr_)
    assert streamed.stderr_ == pytest.approx(whole.stderr_, rel=0.4)


def test_the_streamed_score_is_that_of_refitting_without_each_fold():
    table = sales()[["size", "price", "band"]].assign(site=np.arange(4000) // 800)
    table["price"] += 5 * table.site
    errors = []
    for site in range(5):
        others = table[table.site != site]
        own = table[table.site == site]
        errors += list(own.price - np.polyval(np.polyfit(others["size"], others.price, 1), own["size"]))
    model = fitted(table, model="linear", group="site")
    assert model.score_ == pytest.approx(1 - np.mean(np.square(errors)) / table.price.var(ddof=0), rel=1e-10)


def test_copies_of_a_row_do_not_flatter_a_streamed_score():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 61))).add_prefix("x")
    table = pd.concat([noise.rename(columns={"x0": "price"}).assign(band="")] * 3)
    model = fitted(table, memory="4MB", model="linear")
    assert "streamed" in model.notes_[-1]
    assert model.score_ < -0.02


def test_what_is_left_out_or_sampled_is_said():
    model = fitted(sales(), "band")
    assert {each["name"] for each in model.models_} == {"fisher", "perceptron", "logistic", "additive"}
    assert min(each["score"] for each in model.models_) > 0.9
    assert 'which takes about memory="' in model.skipped_["knn"]
    nl.write_report(model, "report.html")
    assert "of a sample of 1,00" in Path("report.html").read_text()
    with pytest.raises(ValueError, match="needs all rows in the memory"):
        fitted(sales(), model="knn")
    assert "sorted by class" in fitted(sales().sort_values("band"), "band", model="perceptron").warnings_[-1]


def test_a_sample_hides_neither_a_rare_class_nor_a_rare_value():
    table = sales(30_000).assign(band="usual", once=0, never=1)
    table.loc[[7, 29_000], "band"] = "rare"
    table.loc[12_345, "once"] = 5
    model = fitted(table, "band", "2MB", model="fisher")
    assert model.classes_.tolist() == ["rare", "usual"]
    assert model.summary()["columns"]["once"]["max"] == 5
    assert model.left_out_["never"] == "constant"


@pytest.mark.parametrize("memory", [SMALL, None])
def test_files_folders_and_globs_are_one_table(memory):
    table = sales()
    Path("parts/_log").mkdir(parents=True)
    Path("parts/README.md").touch()
    Path("parts/_SUCCESS").touch()
    table[:1500].to_csv("parts/part2.csv.gz", index=False, sep=";")
    table[:0].to_parquet("parts/part3")
    table[1500:].iloc[:, ::-1].rename(columns=str.upper).to_parquet(
        "parts/part10.parquet", row_group_size=700
    )
    expected = fitted(table, memory=None, model="linear")
    for source in ("parts", "parts/part*", ["parts/part2.csv.gz", "parts/part10.parquet"]):
        model = fitted(source, memory=memory, model="linear")
        assert_allclose(terms(model), terms(expected), rtol=1e-10)
        with warnings.catch_warnings(action="ignore"):
            found = model.predict_table(source, keep=["size"], memory=memory)
            assert_allclose(found["prediction"], expected.predict(table))
            assert_allclose(np.array(found["size"], float), table["size"])
    table.drop(columns="age").to_csv("parts/part11.csv", index=False)
    with pytest.raises(ValueError, match=r'(?i)part11.csv has no column "age"'):
        fitted("parts", memory=memory)


def test_the_columns_in_the_names_of_folders_are_read():
    sales().to_parquet("set", partition_cols=["town"])
    assert_allclose(
        *(terms(fitted(source, model="linear")) for source in ("set", sales().iloc[:, [0, 1, 3, 4, 2]]))
    )


@pytest.mark.parametrize("memory", [SMALL, None])
def test_a_late_bad_cell_is_named_or_skipped(memory):
    table = sales().astype({"size": object})
    table.loc[3900, "size"] = "3.7.5"
    table.loc[[5, 3000], "price"] = np.nan
    table[:3000].to_csv("a.csv", index=False)
    table[3000:].to_csv("b.csv", index=False)
    model = nl.TableModel("price", model="linear", drop=["band"])
    with pytest.raises(ValueError, match=r'b.csv, column "size", row 901 \(line 902\): "3.7.5"'):
        model.fit("*.csv", memory=memory)
    model.fit("*.csv", memory=memory, skip_bad_rows=True)
    assert model.n_rows_ == 3997
    assert model.notes_[:2] == [
        "skipped 2 rows without a target",
        "skipped 1 bad row, first on line 902 of b.csv",
    ]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_where_blocks_end_changes_nothing(ending):
    rows = ["A title", "", "a,b,c,", *(f'{i},"two\nlines, ""{i}""",5" pipe,' for i in range(9)), "", ",,,"]
    rows += [
        "Page 2",
        "\ufeffa,b,c,",
        *(f"{i},x,y" for i in range(9)),
        "short",
        "9,x,y,",
        "Total,1,2,",
        "",
        "",
    ]
    Path("t.csv.gz").write_bytes(gzip.compress(ending.join(rows).encode()))
    reading = Reading(skip_bad_rows=True)
    whole = read_table("t.csv.gz", ["a"], reading)
    assert len(whole) == 20
    assert len(whole.notes) == 4
    assert list(whole.columns) == ["a", "b", "c"]
    cells = whole.columns["b"].to_pylist()
    with opened("t.csv.gz", ["a"], reading) as source:
        for size in range(1, 120):
            blocks = list(source.pieces[0].blocks(size))
            assert [c for block in blocks for c in block.columns["b"].to_pylist()] == cells
            assert_array_equal(np.concatenate([block.lines for block in blocks]), whole.lines)
            assert blocks[-1].notes == whole.notes


@pytest.mark.parametrize(
    ("early", "late", "flag"), [("1.250", '"1,5"', "--decimal"), ("13/01/2020", "01/13/2020", "--dates")]
)
def test_two_blocks_never_read_a_column_differently(early, late, flag):
    values = [1.5, 2.5, 3.5, 7.5] if flag == "--decimal" else [f"2020-01-0{day}" for day in (1, 2, 3, 7)]
    model = nl.TableModel("y", model="linear").fit(
        {"x": values * 3, "y": np.tile([1, 2, 3, 7], 3) + np.arange(12) / 99}
    )
    Path("new.csv").write_text("x,z\n" + f"{early},1\n" * 2000 + f"{late},1\n" * 2000)
    with spelling_flags(), pytest.raises(ValueError, match=rf"row 2001.*{flag}"):
        model.predict("new.csv", memory=SMALL)


@pytest.mark.parametrize("target", ["price", "band"])
def test_predictions_scores_and_warnings_do_not_depend_on_the_blocks(target):
    model = fitted(sales(300), target, memory=None)
    table = sales(seed=1)
    table.loc[3500, ["town", "band"]] = "Rome", "new"
    table.to_csv("new.csv", index=False)
    results = []
    for memory in (SMALL, None):
        with warnings.catch_warnings(record=True, action="always") as caught:
            predicted = model.predict_table("new.csv", keep=["town"], reject=0.1, memory=memory).to_pandas()
            results.append(
                (predicted, model.evaluate("new.csv", memory=memory), sorted(str(w.message) for w in caught))
            )
    (ours, our_scores, our_warnings), (theirs, their_scores, their_warnings) = results
    pd.testing.assert_frame_equal(ours, theirs)
    assert our_warnings == their_warnings
    assert our_scores.pop("scores") == pytest.approx(their_scores.pop("scores"))
    for name in ("classes", "confusion", "decision", "warnings"):
        assert our_scores.pop(name, None) == their_scores.pop(name, None)
    assert our_scores == pytest.approx(their_scores)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_merged_statistics_are_those_of_the_whole(unit):
    rng = np.random.default_rng(0)
    y = np.sort(1e6 + rng.normal(size=500)) * unit
    guesses = y + rng.normal(size=500) * unit
    parts = np.split(np.arange(500), [1, 3, 200])
    merged = reduce(Numbers.merge, [Numbers.of(y[:0]), *(Numbers.of(np.append(y[p], np.nan)) for p in parts)])
    assert_allclose(merged, [500, (y / unit).mean() * unit, (y / unit).std() * unit, y[0], y[-1]], rtol=1e-9)
    for name in SCORINGS["regression"]:
        sums = reduce(ScoreSums.merge, (ScoreSums.of(name, y[p], guesses[p], p) for p in parts))
        assert_allclose(sums.score(name), score(name, y, guesses), rtol=1e-7)


def test_memory_does_not_grow_with_the_rows():
    peaks = []
    for count in (10_000, 10_000, 200_000):  # the first warms up
        sales(count).to_parquet("sales.parquet")
        tracemalloc.start()
        model = fitted("sales.parquet", memory="3MB", model="linear")
        with warnings.catch_warnings(action="ignore"):
            model.evaluate("sales.parquet", memory="3MB")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 200_000 * 4


def test_blocks_whose_targets_are_all_zero_are_scored():
    table = sales().assign(price=lambda t: (t.price - 100).clip(0)).sort_values("price")
    model, whole = (fitted(table, memory=memory, model="linear") for memory in (SMALL, None))
    assert model.score_ == pytest.approx(whole.score_, abs=0.01)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        assert model.evaluate(table, memory=SMALL)["scores"] == pytest.approx(model.evaluate(table)["scores"])


def test_files_that_would_be_read_differently_are_refused():
    days = [f"01/{day:02}/2020" for day in range(1, 29)]
    model = nl.TableModel("y", model="linear").fit({"day": days, "y": np.arange(28) + np.arange(28) % 2 / 3})
    Path("1.csv").write_text("day,z\n02/01/2020,1\n")
    Path("2.csv").write_text("day,z\n13/01/2020,1\n")
    conflict = '"mdy" in 1.csv, but "dmy" in 2.csv; choose with'
    with pytest.raises(ValueError, match=f"{conflict} dates="):
        model.predict("*.csv")
    with spelling_flags(), pytest.raises(ValueError, match=f"{conflict} --dates"):
        model.predict("*.csv")


def test_a_few_rows_with_a_target_are_all_sampled():
    table = sales(8000)
    table.loc[table.index % 400 > 0, "price"] = np.nan
    assert_allclose(*(terms(fitted(table, memory=memory, model="linear")) for memory in (SMALL, None)))


def test_a_column_that_the_sample_does_not_show_is_not_guessed():
    table = sales(30_000).assign(rare="")
    table.loc[77, "rare"] = "1.5"
    with pytest.raises(ValueError, match='"rare" is empty in the sample'):
        fitted(table, memory="2MB", features=["size", "rare"])
    assert fitted(table, memory="2MB", model="linear").left_out_["rare"] == "empty in the sample"


@pytest.mark.parametrize("memory", [SMALL, None])
def test_labels_written_as_floats_in_one_file_are_the_same_classes(memory):
    table = sales().assign(band=lambda t: (t.band == "dear").astype(int))
    table[:2000].to_csv("1.csv", index=False)
    table[2000:].astype({"band": float}).to_csv("2.csv", index=False)
    model = fitted("*.csv", "band", memory, model="fisher")
    assert model.classes_.tolist() == [0, 1]
    assert model.n_rows_ == 4000


def test_the_step_that_streamed_descent_advises_is_stable():
    with pytest.raises(ValueError, match="is stable") as error:
        fitted(sales(), model="descent", settings={"learning_rate": 5})
    step = float(str(error.value).split("learning_rate=")[2].split()[0])
    assert fitted(sales(), model="descent", settings={"learning_rate": step}).score_ > 0.9


def test_copies_are_not_said_to_be_together_where_groups_part_them():
    table = pd.concat([sales(700).assign(site=site) for site in range(6)])
    assert any("may flatter" in warning for warning in fitted(table, model="linear", group="site").warnings_)


def test_sizes():
    assert [Budget.of(size).size for size in ("2GB", "1.5 MiB", "64k", 5000)] == [
        2e9,
        1.5 * 2**20,
        64e3,
        5000,
    ]
    for size in ("lots", "-1GB", "500", "1e9"):
        with pytest.raises(ValueError, match="such as 500MB"):
            Budget.of(size)

"""A table's model on a cluster."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearline as nl
from tests.cli.test_manual import command_lines
from tests.processes import python
from tests.tables.streaming.test_streaming import SMALL, fitted, sales, terms


@pytest.fixture
def parts(tmp_path):
    (tmp_path / "parts").mkdir()
    for number, start in enumerate(range(0, 4000, 1000)):
        sales()[start : start + 1000].to_csv(f"parts/{number}.csv", index=False)
    return "parts"


def test_the_commands_give_on_a_cluster_what_they_give_here(run, cluster, parts):
    np.save("points.npy", np.random.default_rng(0).integers(0, 5, (500, 3)))
    for command in (
        ["fit", parts, "--target", "band", "--drop", "price", "-o", "model"],
        ["predict", "model", parts, "--explain"],
        ["evaluate", "model", parts, "--json"],
        ["neighbors", "points.npy", "--scale"],
    ):
        results = []
        for where in ([], ["--cluster", cluster.scheduler_address]):
            memory = (
                "1MB" if "--explain" in command else SMALL
            )  # a file's reasons must fit, or the cluster is idle
            out, err = run(*command, "--memory", memory, *where)
            saved = nl.load("model")
            results.append(
                (terms(saved), [m["score"] for m in saved.models_]) if command[0] == "fit" else (out, err)
            )
        assert results[0] == results[1]
    assert "streamed on the cluster" in saved.notes_[-1]


def test_the_manuals_command_for_a_cluster_runs(run, cluster, parts):
    (line,) = (line for line in command_lines("docs/scaling.md") if "--cluster" in line)
    line = line.replace("/data/sales", parts).replace("tcp://127.0.0.1:8786", cluster.scheduler_address)
    assert "streamed on the cluster" in run(*line.split())[0]


def test_a_changed_file_is_read_again(client):
    for sign in (1, -1):
        sales().assign(price=lambda table, sign=sign: sign * table.price).to_parquet("sales.parquet")
        model = nl.TableModel("price", model="linear", drop=["band"]).fit("sales.parquet", cluster=client)
        assert model.summary()["equations"][0]["terms"]["size"] == pytest.approx(2 * sign, rel=0.01)


@pytest.mark.usefixtures("client")
def test_a_dask_frame_is_a_table():
    table = sales().dropna()
    lazy = dd.from_pandas(table, npartitions=4)
    lazy = lazy[lazy.index.to_series() > 1200]  # leaves a partition without rows
    table = table[table.index > 1200]
    model = fitted(lazy, "band", memory=None, model="fisher", settings={"shrinkage": 0})
    here = fitted(table, "band", memory=None, model="fisher", settings={"shrinkage": 0})
    assert_allclose(terms(model), terms(here), rtol=1e-10)
    with warnings.catch_warnings(action="ignore"):
        assert_array_equal(model.predict(lazy).compute(), here.predict(table))
        found = model.predict_table(lazy, keep=["town"]).compute()
    assert found.index.equals(table.index)
    assert_allclose(found["probability_dear"].to_numpy(float), model.predict_table(table)["probability_dear"])
    # Each was calibrated on folds of its own.
    assert_allclose(model.predict_proba(lazy).compute(), here.predict_proba(table), atol=0.005)
    with pytest.warns(nl.NearlineWarning, match="2,723 of the 2,723 rows were in the training set"):
        assert model.evaluate(lazy)["confusion"] == here.evaluate(table)["confusion"]


def test_a_model_that_needs_all_rows_refuses_a_dask_frame():
    with pytest.raises(ValueError, match=r"k-NN model holds all its rows; .* or fit KNeighborsClassifier"):
        fitted(dd.from_pandas(sales(100), npartitions=2), model="knn")


def test_a_table_that_fits_stays_here_for_the_model_that_needs_all_rows(client):
    with warnings.catch_warnings(action="ignore"):
        model = nl.TableModel("band", drop=["price"]).fit(sales(200), cluster=client)
    note = "the cluster was not used: the table fits in memory, where k-NN and blend can be fitted"
    assert note in model.notes_


def test_a_local_cluster_listens_on_loopback_only(run, parts, monkeypatch):
    import psutil

    from nearline.tables.selection import fitting

    addresses = set()
    streamed_dataset = fitting.streamed_dataset

    def looking(*arguments):
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            addresses.update(c.laddr.ip for c in process.net_connections() if c.status == "LISTEN")
        return streamed_dataset(*arguments)

    monkeypatch.setattr(fitting, "streamed_dataset", looking)
    out, _ = run("fit", parts, "--target", "price", "--model", "linear", "--cluster", "local")
    assert "streamed on the cluster" in out
    assert addresses == {"127.0.0.1"}


def test_without_dask_one_machine_works_and_a_cluster_says_what_to_install():
    pd.DataFrame({"x": np.arange(3000.0) % 7, "y": np.sin(np.arange(3000))}).to_csv("t.csv", index=False)
    printed = python("""
        import contextlib, sys
        sys.modules["dask"] = sys.modules["distributed"] = None
        sys.stderr = sys.stdout
        from nearline.cli import main
        for more in (["--memory", "100KB"], ["--cluster", "local"]):
            with contextlib.suppress(SystemExit):
                main(["fit", "t.csv", "--target", "y", "--model", "linear", *more])
    """)
    assert "Best: linear" in printed
    assert printed.endswith("pip install 'nearline[dask]'")


def test_answers_for_a_large_text_file_are_not_held_in_one_task(run, cluster, parts):
    nl.save(fitted(parts, model="linear"), "model")
    _, err = run("evaluate", "model", parts, "--memory", "20KB", "--cluster", cluster.scheduler_address)
    assert "the cluster was not used" in err


def test_wide_answers_are_not_held_in_one_task(run, cluster):
    x = np.arange(2000) % 50 + np.arange(2000) % 7 / 9
    pd.DataFrame({"x": x, "y": [f"class {int(each)}" for each in x]}).to_parquet("t.parquet")
    run("fit", "t.parquet", "--target", "y", "--model", "fisher", "--shrinkage", 0, "-o", "model")
    _, err = run("predict", "model", "t.parquet", "--memory", SMALL, "--cluster", cluster.scheduler_address)
    assert "the output for one file is larger than --memory" in err


def test_a_local_cluster_leaves_the_process_as_it_is(parts):
    printed = python("""
        import copy, logging, os, psutil
        import nearline

        loggers = [logging.getLogger(name) for name in ("", "tornado", "bokeh", "distributed")]
        loggers[1].setLevel(logging.DEBUG)

        def state():
            logs = [(each.level, each.propagate, [(h, h.level) for h in each.handlers]) for each in loggers]
            return logs, dict(os.environ)

        model = nearline.TableModel("price", model="linear", drop=["band"])
        before = state()
        import nearline.cluster, dask
        settings = copy.deepcopy(dask.config.config)

        def check(step):
            assert state() == before, step
            assert dask.config.config == settings, step

        model.fit("parts", cluster="local", progress=check)
        check("afterwards")
        assert not psutil.Process().children()
        print(model.notes_[-1])
    """)
    assert "streamed on the cluster" in printed

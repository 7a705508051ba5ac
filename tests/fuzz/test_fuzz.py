"""A short run of each fuzzer, and what longer ones have found."""

import gzip
import json
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

import nearline as nl
from nearline.runtime.errors import ModelFileError, NearlineError
from tests.fuzz import model_files, tables
from tests.store.altering import rewrite
from tests.store.specimens import RELEASED


def test_altered_model_files():
    for seed in range(200):
        model_files.check(seed)


def test_damaged_tables():
    for seed in (*range(200), 1313, 2088, 10756):
        tables.check(seed)


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(("module", "step"), [(nl, "load"), (model_files, "answers")])
def test_the_fuzzer_of_models_takes_no_foreign_error_for_a_refusal(module, step, monkeypatch):
    monkeypatch.setattr(module, step, raising(ValueError("operands could not be broadcast")))
    with pytest.raises(ValueError, match="broadcast"):
        model_files.load_and_use(model_files.FILES[0])


@pytest.mark.parametrize("error", [ValueError("odd-table is odd"), NearlineError("some table is odd")])
def test_the_fuzzer_of_tables_takes_only_our_errors_that_name_the_file(error, monkeypatch):
    monkeypatch.setattr(tables, "read_table", raising(error))
    with pytest.raises(ValueError, match="is odd"):
        tables.check(0)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (
            "radius-classifier",
            '"outlier_label": "low"',
            {"outlier_label": {"range": [0, 10**9, 1]}},
            "'range' is not",
        ),
        ("radius-classifier", '"outlier_label": "low"', {"outlier_label": 0.5}, "outlier_label must be"),
        (
            "ridge-cv",
            '"intercept": -3.6104019231744253',
            {"intercept": {"dict": []}},
            "intercept does not fit",
        ),
        ("table-fisher", '["reference", "ulm"]', [["reference", 7]], "not named by text"),
        (
            "table-fisher",
            '"objects": ["high", "low", "middle"]',
            {"objects": ["high", [], "middle"]},
            "not all text",
        ),
    ],
)
def test_what_the_fuzzer_found_is_refused_on_loading(name, old, new, message):
    with (
        zipfile.ZipFile(RELEASED / "1" / f"{name}.nearline") as original,
        zipfile.ZipFile("altered", "w") as copy,
    ):
        for member in original.namelist():
            copy.writestr(member, original.read(member).replace(old.encode(), json.dumps(new)[1:-1].encode()))
    with pytest.raises(ModelFileError, match=message):
        nl.load(Path("altered"))


@pytest.mark.parametrize(
    ("name", "member", "change", "message"),
    [
        ("table-knn", "3.npy", np.float16, "classes do not fit"),
        ("table-perceptron", "7.npy", np.atleast_2d, "intercept does not fit"),
    ],
)
def test_an_array_that_the_fuzzer_altered_is_refused_on_loading(name, member, change, message):
    shutil.copyfile(RELEASED / "1" / f"{name}.nearline", "model")
    rewrite(lambda _, arrays: arrays.update({member: change(arrays[member])}))
    with pytest.raises(ModelFileError, match=message):
        nl.load("model")


@pytest.mark.parametrize("radius", [{}, "far", 1j])
def test_a_radius_that_is_no_number_is_refused(radius):
    model = nl.NearestNeighbors().fit([[0], [1]]).set_params(radius=radius)
    with pytest.raises(NearlineError, match=r"radius must .* real numbers"):
        model.radius_neighbors([[0]])


def test_parquet_text_that_is_not_utf8_is_refused():
    tables.TABLE.to_parquet("t.parquet", compression=None, write_statistics=False)
    Path("t.parquet").write_bytes(Path("t.parquet").read_bytes().replace(b"words", b"w\xe9rds"))
    with pytest.raises(NearlineError, match=r"t.parquet cannot be read.*UTF8"):
        nl.TableModel("y").fit("t.parquet")


def test_a_damaged_archive_leaves_no_memory_behind():
    Path("t.csv.gz").write_bytes(gzip.compress(b"x,y\n" + b"1,2\n" * 50)[:-12])
    model = nl.TableModel("y")
    tracemalloc.start()
    try:
        for _ in range(10):
            with pytest.raises(NearlineError, match=r"t.csv.gz cannot be read"):
                model.fit("t.csv.gz")
        held, _ = tracemalloc.get_traced_memory()
        assert held < 10e6
    finally:
        tracemalloc.stop()

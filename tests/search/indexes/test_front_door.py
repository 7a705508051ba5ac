"""Other packages use only the front door of `search`, where every input is validated, once."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import nearline
from nearline.runtime.errors import ArgumentError, DataError, NearlineError
from nearline.search import Index, make_metric
from nearline.search.indexes import validation
from tests import reference
from tests.search.datasets import draw

DATA, QUERIES = draw(np.random.default_rng(0), "grid", np.float64, 1300, 9, 3)
FORMS = [np.array, sparse.csr_array]


def test_no_other_package_imports_a_module_of_search():
    package = Path(nearline.__file__).parent
    outsiders = [path for path in package.rglob("*.py") if package / "search" not in path.parents]
    assert outsiders
    inner_import = re.compile(r"^ *(from|import) nearline\.search\.", re.MULTILINE)
    assert [path.name for path in outsiders if inner_import.search(path.read_text("utf-8"))] == []


def grown_index(name, form):
    index = Index(form(DATA[:1200]), make_metric(name, 3), queries_name="points").extended(DATA[1200:])
    assert len(index._searcher.parts) == 2
    return index


@pytest.mark.parametrize("query_form", FORMS)
@pytest.mark.parametrize("row_form", FORMS)
def test_rows_and_queries_may_each_have_either_form(row_form, query_form):
    index = grown_index("euclidean", row_form)
    queries = query_form(QUERIES)
    reference.assert_same(index.nearest(queries, 120), reference.nearest(DATA, QUERIES, 120))
    owners, rows = np.nonzero(reference.distances(DATA, QUERIES, 2) <= 1)
    np.testing.assert_array_equal(index.within(queries, 1, by_row=True).rows, rows)
    np.testing.assert_array_equal(index.count_within(queries, 1), np.bincount(owners))


@pytest.mark.parametrize("form", FORMS)
def test_queries_are_checked_once_however_deep_the_search_goes(form, monkeypatch):
    index = grown_index("sqeuclidean", np.array)
    checked = []
    monkeypatch.setattr(validation, "_FEW_VALUES", 0)  # so few would be checked without a call
    monkeypatch.setattr(validation, "check_finite", lambda values, name: checked.append(name))
    index.nearest(form(QUERIES), 5)
    index.within(form(QUERIES), 1)
    assert checked == ["points", "points"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean", "hamming"])
def test_every_search_names_a_bad_query_alike(name, form):
    index = grown_index(name, form)
    bad = QUERIES.copy()
    bad[7, 2] = np.nan
    for search in (index.nearest, index.within, index.within_parts, index.count_within):
        with pytest.raises(NearlineError, match="points contains NaN at row 7, column 2"):
            search(form(bad), 1)
        with pytest.raises(DataError, match="points must have 3 columns"):
            search(form(bad[:, :2]), 1)
        with pytest.raises(ArgumentError, match=r"k must be|radius must be"):
            search(form(QUERIES), -1)


def test_extending_an_index_leaves_it_as_it_was():
    index = Index(DATA[:100], make_metric("euclidean", 3))
    assert index.extended(DATA[100:]).shape == DATA.shape
    with pytest.raises(DataError, match="X must have 3 columns"):
        index.extended(DATA[:, :2])
    np.testing.assert_array_equal(index.rows(), DATA[:100])

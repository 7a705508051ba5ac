"""What a `VectorIndex` takes, what it refuses, and the shapes that it gives."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nearline
from nearline import NearlineError, NearlineWarning, VectorIndex
from tests.processes import python

VECTORS = np.array([[0.0, 0], [3, 4], [6, 8]])


@pytest.fixture
def index():
    index = VectorIndex()
    index.add(VECTORS, [10, 20, 30], ["x", "y", "x"])
    return index


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.add([[1, 2, 3]]), "vectors must have 2 columns"),
        (lambda index: index.add(np.zeros((2, 2, 2))), r"its shape is \(2, 2, 2\)"),
        (lambda index: index.add([[1, 2], [3]]), "rows of one length"),
        (lambda index: index.add([[1, 2], [3, math.nan]], [10, 11]), "NaN at row 1, column 1"),
        (lambda index: index.add([[1, 2], [math.inf, 0]], [12, 11], "new"), "infinity at row 1, column 0"),
        (lambda index: index.add(np.ma.masked_equal([[1, 2]], 2)), "masked"),
        (lambda index: index.add(sparse.csr_array(VECTORS)), "must be dense"),
        (lambda index: index.add(VECTORS, [1, 2]), "3 vectors and 2 ids"),
        (lambda index: index.add(VECTORS, [10, 2, 10]), "id 10 is given to more than one"),
        (lambda index: index.add(VECTORS, [1, 2, -1]), "-1 cannot be an id"),
        (lambda index: index.add(VECTORS, [1.0, 2.0, 3.0]), "all integers or all strings; got 1.0"),
        (lambda index: index.add(VECTORS, [1, 2, "c"]), "some of each"),
        (lambda index: index.add(VECTORS, ["a", "b", "c"]), "must be integers, like those in the index"),
        (lambda index: index.add(VECTORS, {1, 2, 3}), "in the order of the vectors"),
        (lambda index: index.add(VECTORS, [1, 2, 2**63]), "give larger ones as strings"),
        (lambda index: index.add(VECTORS, groups=["x", "y"]), "one for each of the 3 vectors"),
        (lambda index: index.add(VECTORS, groups=7), "groups must be strings"),
        (lambda index: index.remove([10, 11, 12]), "11 and 1 more that the index does not have"),
        (lambda index: index.remove("10"), "must be integers"),
        (lambda index: index[11], "no vector with the id 11"),
        (lambda index: index.search([1, 2, 3], 1), "queries must have 2 columns"),
        (lambda index: index.search([1, math.nan], 1), "NaN at row 0, column 1"),
        (lambda index: index.search([1, 2], 0), "k must be"),
        (lambda index: index.search([1, 2], 1.5), "k must be"),
        (lambda index: index.search([1, 2], 2**40), "ask for fewer"),
        (lambda index: index.search([1, 2], 1, max_distance=math.nan), "max_distance must be"),
        (lambda index: index.search([1, 2], 1, among=[10, 11]), "among holds 11"),
        (lambda index: index.search([1, 2], 1, among=np.array([True, False, True])), "For a mask"),
        (lambda index: index.search(VECTORS, 1, group=["x", "y"]), "one for each of the 3 queries"),
        (lambda index: index.search(VECTORS, 1, not_group=1), "not_group must be strings"),
        (lambda index: index.within([1, 2], -1), "at least 0"),
        (lambda index: index.within(VECTORS, [1, 2]), "one for each of the 3 queries"),
    ],
)
def test_bad_input_is_named_and_leaves_the_index_as_it_was(index, call, message):
    before = pickle.dumps(index)
    with pytest.raises(NearlineError, match=message):
        call(index)
    assert pickle.dumps(index) == before
    assert index.add([9, 12]).tolist() == [31]
    assert index.search([0, 0], 5, not_group="y")[1].tolist() == [10, 30, 31, -1, -1]


def test_a_first_add_that_fails_fixes_neither_the_columns_nor_the_kind_of_id():
    index = VectorIndex()
    with pytest.raises(NearlineError, match="NaN"):
        index.add([[math.nan, 0]], ["a"])
    assert index.add([[1, 2, 3]]).tolist() == [0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "precomputed"}, "metric must be"),
        ({"metric": "cosine", "metric_params": {"p": 3}}, "takes no 'p'"),
        ({"algorithm": "kd_tree"}, "algorithm must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_settings_are_refused_at_once(arguments, message):
    with pytest.raises(NearlineError, match=message):
        VectorIndex(**arguments)


def test_an_unknown_id_is_a_key_error_unless_it_is_to_be_skipped(index):
    with pytest.raises(KeyError):
        index.remove(11)
    assert index.search([0, 0], 2, among={20, 11}, skip_unknown=True)[1].tolist() == [20, -1]
    index.remove([11, 20], skip_unknown=True)
    assert list(index) == [10, 30]
    assert [key in index for key in (10, np.int8(30), 20, "10", 10.5, None, [10])] == [True] * 2 + [False] * 5


def test_an_empty_index_answers_with_padding_and_can_be_saved():
    nearline.save(VectorIndex("cosine"), "empty")
    index = nearline.load("empty")
    distances, ids = index.search(VECTORS, 2)
    assert distances.tolist() == [[math.inf] * 2] * 3
    assert ids.tolist() == [[-1] * 2] * 3
    assert [len(own) for own in index.within(VECTORS, 1)[1]] == [0, 0, 0]
    index.add(VECTORS, list("abc"))
    index.remove(list("abc"))
    nearline.save(index, "emptied")
    assert nearline.load("emptied").search([1, 1], 1)[1].tolist() == [None]


def test_no_queries_give_no_answers(index):
    for filters in ({}, {"group": []}, {"not_group": []}, {"among": []}):
        assert index.search(np.empty((0, 2)), 2, **filters)[1].shape == (0, 2)
        assert index.within(np.empty((0, 2)), 2, **filters)[1].shape == (0,)


def test_new_ids_are_never_those_of_removed_vectors(index):
    index.remove(30)
    nearline.save(index, "index")
    assert nearline.load("index").add(VECTORS).tolist() == [31, 32, 33]


def test_the_columns_of_a_data_frame_serve_as_ids_and_groups():
    table = pd.DataFrame({"id": ["b", "10", "9"], "shop": pd.Categorical([2, 1, 2])}, index=[7, 8, 9])
    index = VectorIndex()
    index.add(pd.DataFrame(np.zeros((3, 2))), table["id"], table["shop"])
    assert index.search([0, 0], 3)[1].tolist() == ["10", "9", "b"]
    assert index.search([0, 0], 3, among=table["id"][:2], group=2)[1].tolist() == ["b", None, None]


def test_the_index_keeps_its_own_copy_and_rounds_nothing():
    index = VectorIndex()
    for count in (1, 5000):
        vectors = np.ones((count, 2), np.float32)
        ids = index.add(vectors)
        vectors[:] = 7
        index[ids[0]][:] = 7
        ids[:] = 0
    index.add([0.1, 1])
    assert index.search([1, 1], 5002)[0][-2:].tolist() == [0, 0.9]


def test_an_inner_product_takes_negative_limits():
    index = VectorIndex("inner_product")
    index.add(VECTORS)
    assert index.search([1, 0], 3, max_distance=-3)[0].tolist() == [-6, -3, math.inf]
    assert index.within([1, 0], -4)[1].tolist() == [2]


def test_bits_must_be_bits():
    with pytest.raises(NearlineError, match="unpackbits"):
        VectorIndex("hamming").add(np.array([[17, 200]], np.uint8))


def test_a_constant_vector_has_no_correlation_and_comes_before_the_padding():
    index = VectorIndex("correlation")
    index.add([[1, 1], [1, 2]])
    with pytest.warns(NearlineWarning, match="undefined"):
        assert index.search([0, 5], 3)[1].tolist() == [1, 0, -1]


def test_neither_scikit_learn_nor_scipys_searches_are_loaded():
    program = """
        import sys, nearline
        index = nearline.VectorIndex()
        index.add([[1.0, 2.0]], ["a"])
        nearline.save(index, "index")
        nearline.load("index", mmap=True).search([0, 0], 1, among=["a"])
        print([name for name in ("sklearn", "scipy.spatial", "scipy.sparse", "pyarrow") if name in sys.modules])
    """
    assert python(program) == "[]"

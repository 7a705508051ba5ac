"""`LearnedMetric` finds the columns that matter, whatever their units."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearline as nl
from nearline.runtime.errors import ArgumentError, DataError, ModelFileError

X = np.random.default_rng(0).normal(size=(900, 12))
Y = X[:, 2] * X[:, 7] + 0.1 * np.random.default_rng(1).normal(size=len(X))


@pytest.mark.parametrize(
    "y",
    [Y, Y > 0, np.where(Y > 0, "up", "down"), np.digitize(Y, [-0.5, 0.5]), np.rint(100 * Y).astype(int)],
    ids=["floats", "booleans", "text", "few integers", "many integers"],
)
def test_columns_that_matter_only_together_get_nearly_all_the_weight(y):
    weights = nl.LearnedMetric().fit(X, y).weights_
    assert weights.mean() == pytest.approx(1)
    assert weights[[2, 7]].min() > 10 * np.delete(weights, [2, 7]).sum()


def test_it_helps_knn_on_new_rows():
    def score(scaler):
        return make_pipeline(scaler, nl.KNeighborsRegressor()).fit(X[:600], Y[:600]).score(X[600:], Y[600:])

    assert score(StandardScaler()) < 0.5
    assert score(nl.LearnedMetric()) > 0.85


def test_a_few_columns_are_found_among_many():
    rows = np.random.default_rng(0).normal(size=(1000, 400))
    weights = nl.LearnedMetric().fit(rows, np.sin(2 * rows[:, 5]) + np.abs(rows[:, 399])).weights_
    assert weights[[5, 399]].sum() > 0.9 * weights.sum()


def test_the_units_of_columns_and_target_do_not_matter():
    moved = (X + 5) * np.logspace(-300, 300, X.shape[1])
    plain = nl.LearnedMetric().fit_transform(X, Y)
    assert_allclose(
        nl.LearnedMetric().fit_transform(moved, Y * 1e200), plain, atol=1e-4
    )  # it learns in float32


def test_the_output_is_that_of_the_formula_and_a_constant_column_is_zero():
    rows = np.column_stack([X, np.full(len(X), 0.1)])
    metric = nl.LearnedMetric().fit(rows, Y)
    found = metric.transform(rows + 1)
    assert_allclose(found[:, :-1], (X + 1 - X.mean(axis=0)) / X.std(axis=0) * np.sqrt(metric.weights_[:-1]))
    assert metric.weights_[-1] == 0
    assert not found[:, -1].any()


def test_a_column_that_only_finds_a_rows_own_group_gets_little_weight_with_groups():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(300), 8)
    rows = np.column_stack([random.normal(size=300)[groups], random.normal(size=len(groups))])
    y = random.normal(size=300)[groups] + 0.5 * rows[:, 1]
    assert nl.LearnedMetric().fit(rows, y).weights_[0] > 1.9
    assert nl.LearnedMetric().fit(rows, y, groups=groups).weights_[0] < 1


def test_the_task_says_what_integers_are():
    y = np.digitize(Y, [-0.5, 0.5])
    as_numbers = nl.LearnedMetric(task="regression").fit(X, y).weights_
    assert_array_equal(as_numbers, nl.LearnedMetric().fit(X, y.astype(float)).weights_)
    assert not np.array_equal(as_numbers, nl.LearnedMetric().fit(X, y).weights_)


def test_threads_change_nothing():
    assert_array_equal(nl.LearnedMetric(n_jobs=1).fit(X, Y).weights_, nl.LearnedMetric().fit(X, Y).weights_)


def test_columns_count_alike_if_nothing_can_be_learnt():
    assert_array_equal(nl.LearnedMetric().fit(X, np.ones(len(X))).weights_, 1)
    with pytest.warns(nl.NearlineWarning, match="one group"):
        assert_array_equal(nl.LearnedMetric().fit(X, Y, groups=np.ones(len(X))).weights_, 1)


def test_the_columns_keep_their_names():
    frame = pd.DataFrame(X[:60, :2], columns=["a", "b"])
    metric = nl.LearnedMetric().set_output(transform="pandas")
    assert list(metric.fit_transform(frame, Y[:60]).columns) == ["a", "b"]


def test_dask_rows_are_transformed_but_not_learnt_from():
    parts = da.from_array(X, (300, -1))
    with pytest.raises(ArgumentError, match=r"pass X\.compute"):
        nl.LearnedMetric().fit(parts, Y)
    metric = nl.LearnedMetric().fit(X, Y)
    assert_array_equal(metric.transform(parts).compute(), metric.transform(X))


def test_bad_input_is_refused():
    with pytest.raises(DataError, match="groups must have the shape"):
        nl.LearnedMetric().fit(X, Y, groups=[1, 2])
    with pytest.raises(ArgumentError, match="task must be one of"):
        nl.LearnedMetric(task="ranking").fit(X, Y)
    with pytest.raises(DataError, match="row 0, column 0 is too far"):
        nl.LearnedMetric().fit(X * 1e-200, Y).transform(X * 1e200)


@pytest.mark.parametrize(
    "damage", [{"weights": -np.ones(12)}, {"scale": np.full(12, np.nan)}, {"mean": np.zeros(11)}]
)
def test_a_damaged_file_is_refused(damage):
    settings, state = nl.LearnedMetric().fit(X[:60], Y[:60]).__nearline_save__()
    with pytest.raises(ModelFileError):
        nl.LearnedMetric.__nearline_restore__(settings, state | damage)

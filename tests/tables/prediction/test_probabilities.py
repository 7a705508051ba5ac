"""Every classifier's probabilities come true, and agree with all else that it says."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import nearline
from nearline import TableModel
from nearline.runtime.errors import ArgumentError, ModelFileError
from nearline.tables.access import evidence_of
from nearline.tables.models.catalogue import models_for
from tests.store.specimens import RELEASED, TABLE

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")


def patients(rows, seed, n_classes=2, strength=1.0):
    """A table with ever rarer classes, and the true probabilities of its rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    levels = np.arange(n_classes)
    truth = softmax(strength * X[:, :1] * levels - 1.8 * levels, axis=1)
    y = (truth.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y}), truth


def assert_calibrated(model):
    """In each fifth of new rows, from the least to the most likely, the mean probability is the true one.

    The tolerance is three standard errors of a class's share among as many training rows.
    """
    new, truth = patients(2000, 1)
    found = model.predict_proba(new)[:, 1]
    for rows in np.array_split(np.argsort(found), 5):
        share = truth[rows, 1].mean()
        assert found[rows].mean() == pytest.approx(share, abs=3 * np.sqrt(share * (1 - share) / len(rows)))


@pytest.mark.parametrize("scoring", [None, "balanced_accuracy"])
@pytest.mark.parametrize("name", models_for("classification"))
def test_probabilities_are_those_of_the_real_classes_whatever_the_scoring(name, scoring):
    assert_calibrated(TableModel("y", model=name, scoring=scoring).fit(patients(2000, 0)[0]))


@pytest.mark.parametrize("scoring", [None, "balanced_accuracy"])
@pytest.mark.parametrize("name", ["fisher", "perceptron"])
def test_a_stream_is_calibrated_too(name, scoring):
    model = TableModel("y", model=name, scoring=scoring).fit(patients(3000, 0)[0], memory="100KB")
    assert "streamed" in model.notes_[-1]
    assert_calibrated(model)


def test_a_single_neighbour_is_not_believed_against_the_odds():
    model = TableModel("y", model="knn", settings={"n_neighbors": 1}).fit(patients(2000, 0)[0])
    assert_calibrated(model)
    new, _ = patients(2000, 1)
    assert not model.predict(new).any()  # even beside a rare row, the common class is the likelier
    assert model.score_ == model.baseline_
    assert model.predict_table(new, reject=0.5)["prediction"].null_count / 2000 == pytest.approx(
        0.5, abs=0.07
    )


@cache
def shifted_model(n_classes):
    """Fisher's discriminant, so shrunk that its calibration has to move its boundaries."""
    table, _ = patients(4000, 0, n_classes, strength=2.5)
    table["b"] = table["a"] + 0.1 * table["b"]
    return TableModel("y", model="fisher", settings={"shrinkage": 1}).fit(table)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_where_calibration_changes_predictions_the_reasons_and_equations_follow(n_classes):
    model = shifted_model(n_classes)
    new, _ = patients(1500, 1, n_classes)
    found = model.predict_table(new, explain=True).to_pandas()
    probabilities = model.predict_proba(new)
    second, first = np.argsort(probabilities)[:, -2:].T
    encoding = evidence_of(model).comparison.best.encoding
    assert (model.estimator_.predict(encoding.matrix(dict(new))) != first).any()
    assert_array_equal(found["prediction"], first)
    assert_array_equal(found.get("runner_up", second), second)
    odds = np.diff(np.log(np.sort(probabilities)))[:, -1]
    assert_allclose(found[["base", "contribution_a", "contribution_b"]].sum(axis=1), odds, atol=1e-9)
    scores = [e["intercept"] + new[["a", "b"]] @ pd.Series(e["terms"]) for e in model.summary()["equations"]]
    assert_array_equal(scores[0] >= 0 if n_classes == 2 else np.argmax(scores, axis=0), first)
    is_rejected = model.predict_table(new, reject=0.2)["prediction"].is_null().to_numpy()
    assert odds[is_rejected].max() <= odds[~is_rejected].min() + 1e-4


def test_a_bad_row_is_masked_and_a_dask_frame_is_lazy():
    dd = pytest.importorskip("dask.dataframe")
    model = shifted_model(3)
    new, _ = patients(30, 1)
    expected = model.predict_proba(new)
    assert_array_equal(model.predict_proba(dd.from_pandas(new, npartitions=2)).compute(), expected)
    spoilt = new.astype({"a": object})
    spoilt.loc[4, "a"] = "1.2.3"
    spoilt.to_csv("new.csv", index=False)
    found = model.predict_proba("new.csv", skip_bad_rows=True)
    assert_array_equal(np.argwhere(found.mask), [[4, 0], [4, 1], [4, 2]])
    assert_allclose(found[5:], expected[5:])


def test_a_regression_has_no_probabilities():
    with pytest.raises(ArgumentError, match="a regression has no probabilities"):
        TableModel("a", model="linear").fit(patients(30, 0)[0]).predict_proba(patients(3, 0)[0])


def test_a_file_of_version_1_gives_the_probabilities_that_it_had():
    fisher = nearline.load(RELEASED / "1" / "table-fisher.nearline")
    assert_array_equal(
        fisher.predict_proba(TABLE), fisher.predict_table(TABLE).to_pandas().filter(like="prob")
    )
    with pytest.raises(ArgumentError, match="saved before the perceptron had probabilities"):
        nearline.load(RELEASED / "1" / "table-perceptron.nearline").predict_proba(TABLE)


@pytest.mark.parametrize(
    "change",
    [{"slope": 0.0}, {"slope": np.nan}, {"offsets": np.zeros(3)}, {"offsets": np.array([0, np.nan])}],
)
def test_a_damaged_map_is_refused(change):
    settings, state = shifted_model(2).__nearline_save__()
    with pytest.raises((ModelFileError, ArgumentError), match=next(iter(change))):
        TableModel.__nearline_restore__(
            settings, state | {"probability_map": state["probability_map"] | change}
        )

"""No value is read from behind a mask, and no label is rounded to another."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearline as nl

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X = np.array([[0.0, 1], [1, 0], [2, 2], [8, 9], [9, 7], [7, 8]])
Y = np.array([0, 0, 0, 1, 1, 1])
CLASSIFIERS = [nl.KNeighborsClassifier, nl.LinearDiscriminantAnalysis, nl.Perceptron]
FORMS = {
    "array": lambda masked: masked,
    "list": list,
    "nested": lambda masked: tuple(list(row) if np.ndim(row) else row for row in masked),
    "objects": lambda masked: np.fromiter(masked, object),
}


def masked(values):
    return np.ma.MaskedArray(values, np.arange(values.size).reshape(values.shape) == 3)


USES = {
    "KDTree": lambda hide: nl.KDTree(hide(X)),
    "query": lambda hide: nl.KDTree(X).query(hide(X)),
    "radii": lambda hide: nl.KDTree(X).query_ball_point(X, hide(X[:, 0])),
    "fit X": lambda hide: nl.LinearRegression().fit(hide(X), Y),
    "fit y": lambda hide: nl.LinearRegression().fit(X, hide(Y)),
    "fit labels": lambda hide: nl.KNeighborsClassifier().fit(X, hide(Y)),
    "fit weights": lambda hide: nl.Ridge().fit(X, Y, hide(Y + 1)),
    "groups": lambda hide: nl.KNeighborsClassifierCV([1]).fit(X, Y, groups=hide(np.arange(6))),
    "classes": lambda hide: nl.Perceptron().partial_fit(X, Y, classes=hide(np.arange(6))),
    "predict": lambda hide: nl.KNeighborsRegressor().fit(X, Y).predict(hide(X)),
    "R²": lambda hide: nl.LinearRegression().fit(X, Y).score(X, hide(Y)),
    "accuracy": lambda hide: nl.Perceptron().fit(X, Y).score(X, hide(Y)),
    "score weights": lambda hide: nl.Perceptron().fit(X, Y).score(X, Y, hide(Y + 1)),
    "y beside Dask": lambda hide: nl.LinearRegression().fit(da.from_array(X, (2, 2)), hide(Y)),
    "separability": lambda hide: nl.check_separability(hide(X), Y),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("use", USES)
def test_a_masked_cell_is_refused(use, form):
    with pytest.raises(ValueError, match="has masked cells"):
        USES[use](lambda values: FORMS[form](masked(values)))


def test_a_masked_cell_in_a_dask_array_is_refused():
    with pytest.raises(ValueError, match="y has masked cells"):
        nl.LinearRegression().fit(da.from_array(X, (2, 2)), da.from_array(masked(Y), 3))


@pytest.mark.parametrize("use", USES)
def test_a_mask_that_hides_nothing_is_accepted(use):
    assert USES[use](lambda values: list(np.ma.MaskedArray(values))) is not None


HOLDERS = {
    "Int64": lambda labels: pd.Series(labels, dtype="Int64"),
    "UInt64": lambda labels: pd.array(labels, dtype="UInt64"),
    "Arrow": lambda labels: pd.Series(labels, dtype="int64[pyarrow]"),
    "category": lambda labels: pd.Series(labels, dtype="Int64").astype("category"),
    "frame": lambda labels: pd.DataFrame({"y": labels}, dtype="Int64"),
    "Polars": pl.Series,
    "with a float": lambda labels: [float(labels[0]), *labels[1:]],
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_labels_beyond_the_integers_of_float64_stay_apart(kind, holder):
    labels = [2**53 + int(label) for label in Y]
    model = kind().fit(X, HOLDERS[holder](labels))
    assert model.classes_.tolist() == [2**53, 2**53 + 1]
    assert model.predict(X).tolist() == labels
    assert model.score(X, HOLDERS[holder]([2**53] * 6)) == 0.5


def test_labels_that_no_integer_type_holds_are_refused():
    with pytest.raises(ValueError, match="give them as text"):
        nl.KNeighborsClassifier(1).fit(X[:3], [-1, 2**63, 2**63 + 1])


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_large_labels_of_two_types_are_refused(kind):
    labels = 2**60 + Y
    model = kind().partial_fit(X, labels, classes=np.unique(labels))
    with pytest.raises(ValueError, match="too large to be compared exactly"):
        model.partial_fit(X, labels.astype(np.uint64))


def test_a_table_keeps_large_labels_apart():
    labels = pd.array(2**53 + np.tile(Y, 5), "Int64")
    table = pd.DataFrame({"x": np.tile(X[:, 0], 5) + np.arange(30) / 100, "y": labels})
    model = nl.TableModel("y", model="fisher").fit(table)
    assert model.predict(table).tolist() == labels.tolist()

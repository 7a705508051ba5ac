"""Every estimator gives a clear error, or the right answer."""

import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags

from tests.estimators.test_conformance import ESTIMATORS

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.parametrize("model", ESTIMATORS, ids=repr),
]
X = np.random.default_rng(0).normal(size=(40, 3))
Y = (X[:, 0] > 0).astype(int)


def use(model, rows):
    return next(
        getattr(model, name) for name in ("predict", "transform", "kneighbors") if hasattr(model, name)
    )(rows)


def spoilt(value):
    rows = X.copy()
    rows[3, 1] = value
    return rows


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X[:0], "0 sample"),
        (X[:, :0], "0 feature"),
        (spoilt(np.nan), "NaN at row 3, column 1"),
        (spoilt(-np.inf), "infinity at row 3, column 1"),
    ],
    ids=["no rows", "no columns", "NaN", "infinity"],
)
def test_bad_rows_are_named_and_leave_no_half_fitted_model(model, rows, message):
    model = clone(model).fit(X, Y)
    if "NaN" in message and get_tags(model).input_tags.allow_nan:
        assert use(model, rows).shape == Y.shape
        assert model.fit(rows, Y).score(rows, Y) > 0.8
        return
    with pytest.raises(ValueError, match=message):
        use(model, rows)
    with pytest.raises(ValueError, match=message):
        model.fit(rows, Y[: len(rows)])
    with pytest.raises(ValueError, match="not fitted"):
        use(model, X)


def test_other_columns_are_refused(model):
    frame = pd.DataFrame(X, columns=list("abc"))
    with pytest.raises(ValueError, match="has 2 features"):
        use(clone(model).fit(X, Y), X[:, :2])
    with pytest.raises(ValueError, match="feature names should match"):
        use(clone(model).fit(frame, Y), frame[list("cba")])


def test_bad_targets_and_weights_are_named(model):
    if is_classifier(model) or is_regressor(model):
        with pytest.raises(ValueError, match="y contains NaN at row 0"):
            clone(model).fit(X, np.append(np.nan, Y[1:]))
    if "sample_weight" in inspect.signature(model.fit).parameters:
        with pytest.raises(ValueError, match="sample_weight is negative at row 39"):
            clone(model).fit(X, Y, sample_weight=np.append(np.ones(39), -1))
    if "n_neighbors" in model.get_params():
        with pytest.raises(ValueError, match="n_neighbors"):
            use(clone(model).set_params(n_neighbors=41).fit(X, Y), X)


@pytest.mark.parametrize("count", [1, 40], ids=["one row", "one class"])
def test_one_target_is_predicted_or_refused(model, count):
    try:
        found = use(clone(model).fit(X[:count], np.full(count, 7)), X[:1])
    except ValueError as error:
        assert any(words in str(error) for words in ("one class", "n_neighbors", "got 1 sample"))
    else:
        assert not hasattr(model, "predict") or found == pytest.approx([7])

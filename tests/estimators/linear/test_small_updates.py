"""`partial_fit` of the linear models, two rows at a time."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

from nearline import GradientDescentRegressor, LinearDiscriminantAnalysis, LinearRegression, Ridge

rng = np.random.default_rng(0)
Y = np.arange(60) % 3
X = (rng.normal(size=(60, 8)) + Y[:, None] + 100) * 10.0 ** np.arange(-4, 4)
DIRECT = [
    LinearRegression(),
    LinearRegression(fit_intercept=False, positive=True),
    Ridge(),
    LinearDiscriminantAnalysis(),
    LinearDiscriminantAnalysis(shrinkage=0.1, store_covariance=True),
]


def started(model):
    return clone(model).partial_fit(
        X[:40], Y[:40], **({"classes": [0, 1, 2]} if is_classifier(model) else {})
    )


@pytest.mark.parametrize("model", DIRECT, ids=repr)
def test_each_call_gives_the_fit_to_all_rows_so_far(model):
    growing = started(model)
    for end in range(42, 61, 2):
        growing.partial_fit(X[end - 2 : end], Y[end - 2 : end])
        whole = clone(model).fit(X[:end], Y[:end])
        assert_allclose(growing.coef_, whole.coef_, rtol=1e-8)
        assert_allclose(growing.intercept_, whole.intercept_, rtol=1e-8)


@pytest.mark.parametrize("model", [*DIRECT, GradientDescentRegressor()], ids=repr)
def test_an_update_changes_nothing_that_the_model_held(model):
    model = started(model)
    before = pickle.dumps(model)
    copy.copy(model).partial_fit(X[40:42], Y[40:42])
    assert pickle.dumps(model) == before

"""Linear classifiers work through the rows in batches, whatever the number of classes."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nearline import KernelPerceptron, Perceptron
from nearline import LinearDiscriminantAnalysis as Fisher
from nearline.linear.design import design

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MODELS = {
    "Fisher": (Fisher, 5),
    "Fisher, far apart": (Fisher, 1e5),
    "perceptron": (lambda: Perceptron(max_iter=2), 5),
    "kernel perceptron": (lambda: KernelPerceptron("linear", max_iter=2), 5),
}


def clusters(classes, each, apart):
    rng = np.random.default_rng(0)
    y = np.arange(classes * each) % classes
    return rng.normal(0, apart, (classes, 3))[y] + rng.normal(size=(len(y), 3)), y


@pytest.mark.parametrize("name", MODELS)
def test_the_scores_of_all_rows_are_never_held(name, monkeypatch):
    make, apart = MODELS[name]
    X, y = clusters(200, 2, apart)
    model = make().fit(X, y)
    model.predict_or_reject(X)  # kernels are loaded before memory is measured
    queries = np.tile(X, (10, 1))
    monkeypatch.setattr(design, "_BATCH_VALUES", 10_000)
    tracemalloc.start()
    try:
        model.score(queries, np.tile(y, 10))
        model.predict_or_reject(queries)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(queries) * 200 * 8 / 3


@pytest.mark.parametrize("name", MODELS)
def test_batches_give_the_decisions_of_the_definition(name, monkeypatch):
    make, apart = MODELS[name]
    X, y = clusters(12, 9, apart)
    model = make().fit(X, y)
    scores = model.decision_function(X)
    winners = scores.argmax(axis=1)
    lengths = np.linalg.norm(model.coef_[winners, None] - model.coef_, axis=2)
    gaps = scores.max(axis=1, keepdims=True) - scores
    room = np.divide(gaps, lengths, out=np.full(gaps.shape, np.inf), where=lengths > 0).min(axis=1)
    monkeypatch.setattr(design, "_BATCH_VALUES", 100)
    assert_array_equal(model.predict(X), winners)
    for threshold in (0, np.quantile(room, 0.1), np.quantile(room, 0.7), np.inf):
        assert_array_equal(model.predict_or_reject(X, threshold).mask, room <= threshold)


@pytest.mark.parametrize("name", MODELS)
def test_a_bad_cell_is_named_by_its_row_in_all_of_x(name, monkeypatch):
    make, apart = MODELS[name]
    X, y = clusters(12, 9, apart)
    model = make().fit(X, y)
    monkeypatch.setattr(design, "_BATCH_VALUES", 100)
    X[77, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 77, column 2"):
        model.predict(X)


@pytest.mark.parametrize(
    ("name", "form"),
    [("Fisher", np.asarray), ("Fisher, far apart", np.asarray), ("perceptron", sparse.csr_array)],
)
def test_an_overflow_is_named_by_its_row_in_all_of_x(name, form, monkeypatch):
    make, apart = MODELS[name]
    X, y = clusters(12, 9, apart)
    model = make().fit(X, y)
    monkeypatch.setattr(design, "_BATCH_VALUES", 100)
    X[77] = [1e308, 0, 0]
    with pytest.raises(ValueError, match="row 77 of X is so far"):
        model.predict_or_reject(form(X))


@pytest.mark.parametrize("each", [3, 150])
def test_a_fit_to_many_classes_has_the_means_and_scatter_of_the_definition(each, monkeypatch):
    monkeypatch.setattr(design, "_CHUNK_VALUES", 60)
    X, y = clusters(50, each, 5)
    model = Fisher().fit(X, y)
    means = X.reshape(each, 50, 3).mean(axis=0)
    assert_allclose(model.means_, means, rtol=1e-11)
    assert_allclose(model.within_scatter_, (X - means[y]).T @ (X - means[y]), rtol=1e-10)

"""A perceptron does the same with a sparse `coef_` as with a dense one."""

import copy
import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import NotFittedError

import nearline as nl

X = np.random.default_rng(0).normal(size=(60, 5)) * [1, 1, 0, 1, 0]
LABELS = np.digitize(X[:, 0] + X[:, 1] ** 2, [0.3, 1.5])

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(
    params=[
        (2, {}),
        (3, {}),
        (3, {"average": True}),
        (2, {"pocket": True}),
        (3, {"basis": nl.PolynomialBasis()}),
    ],
    ids=str,
)
def case(request):
    """A dense model, its sparse twin, and their labels."""
    classes, settings = request.param
    y = LABELS % classes
    dense = nl.Perceptron(max_iter=5, warm_start=True, **settings).fit(X, y)
    return dense, copy.deepcopy(dense).sparsify(), y


def test_the_coefficients_take_the_form_that_they_do_in_scikit_learn(case):
    dense, model, y = case
    assert type(model.coef_) is type(linear_model.Perceptron().fit(X, y).sparsify().coef_)
    assert model.coef_.nnz == np.count_nonzero(dense.coef_)
    assert model.sparsify() is model
    assert model.densify().densify() is model
    np.testing.assert_array_equal(model.coef_, dense.coef_, strict=True)


def test_no_answer_changes(case):
    dense, model, _ = case
    for method in ("predict", "decision_function", "signed_distance"):
        np.testing.assert_array_equal(getattr(model, method)(X), getattr(dense, method)(X))
    assert model.predict_or_reject(X, 0.3).tolist() == dense.predict_or_reject(X, 0.3).tolist()
    assert sparse.issparse(model.coef_)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_training_goes_on_and_changes_no_earlier_array(case, method):
    dense, model, y = case
    earlier = copy.copy(model)
    before = pickle.dumps(earlier)
    for each in (dense, model):
        getattr(each, method)(X[:40], y[:40])
    np.testing.assert_array_equal(model.coef_, dense.coef_, strict=True)
    assert pickle.dumps(earlier) == before


def test_the_file_is_that_of_the_dense_model(case, tmp_path):
    dense, model, _ = case
    nl.save(dense, tmp_path / "dense")
    nl.save(model, tmp_path / "sparse")
    assert (tmp_path / "sparse").read_bytes() == (tmp_path / "dense").read_bytes()
    np.testing.assert_array_equal(nl.load(tmp_path / "sparse").predict(X), model.predict(X))


def test_sparse_coefficients_set_by_hand_are_used():
    model = nl.Perceptron(max_iter=5).fit(X, LABELS > 0)
    model.coef_ = sparse.csr_array([[0, 3, 0, 4.0, 0]])
    expected = (3 * X[:, 1] + 4 * X[:, 3] + model.intercept_) / 5
    np.testing.assert_allclose(model.signed_distance(sparse.csr_array(X)), expected)


@pytest.mark.parametrize("method", ["sparsify", "densify"])
def test_an_unfitted_model_is_refused(method):
    with pytest.raises(NotFittedError):
        getattr(nl.Perceptron(), method)()

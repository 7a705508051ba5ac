import os
import warnings

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, r2_score

import nearline as nl
from nearline.cluster.collections import map_frames, map_rows, side_by_side
from nearline.runtime.errors import DataError, NearlineError, option, spelling_flags
from nearline.runtime.parallel.threads import thread_count
from tests.cluster.rows import cut, frame, problem, unknown

pytestmark = pytest.mark.usefixtures("client")
X, Y, LABELS, WEIGHTS = problem()

DIRECT = [
    nl.LinearRegression(),
    nl.LinearRegression(fit_intercept=False, positive=True),
    nl.Ridge(3),
    nl.RidgeCV([0.1, 30, 1e4]),
    nl.BasisRegression(nl.PolynomialBasis(3)),
    nl.BasisRegression(nl.GaussianBasis(6), 0.01),
    nl.BasisRegressionCV(degrees=[1, 2, 3], alphas=[0]),
    nl.LinearDiscriminantAnalysis(),
    nl.LinearDiscriminantAnalysis(shrinkage="auto"),
    nl.LinearDiscriminantAnalysis(basis=nl.PolynomialBasis(2)),
    nl.GradientDescentRegressor(),
    nl.GradientDescentRegressor(learning_rate=1e-5, batch_size=7, shuffle=False, max_iter=3, tol=None),
    nl.GradientDescentRegressor(batch_size=50, shuffle=False, max_iter=2, tol=None),
]


@pytest.mark.parametrize("model", DIRECT, ids=lambda model: " ".join(repr(model).split()))
def test_a_fit_on_partitions_is_the_fit_in_memory(model):
    y = LABELS if is_classifier(model) else Y
    here = clone(model).fit(X, y, sample_weight=WEIGHTS)
    there = clone(model).fit(unknown(X), unknown(y), sample_weight=unknown(WEIGHTS))
    assert_allclose(there.coef_, here.coef_, rtol=1e-10, atol=1e-11)
    assert_allclose(there.intercept_, here.intercept_, rtol=1e-10)
    if hasattr(here, "coef_stderr_"):
        assert_allclose(there.coef_stderr_, here.coef_stderr_, rtol=1e-10)
    assert getattr(there, "best_score_", 0) == pytest.approx(getattr(here, "best_score_", 0), rel=1e-10)


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: frame(X, Y),
        lambda: (unknown(X), Y),
        lambda: (cut(X), da.from_array(Y, 77)),
        lambda: (frame(X, Y)[0], da.from_array(Y, 400)),
    ],
    ids=["frame", "y in memory", "y cut otherwise", "frame and array"],
)
def test_rows_and_targets_are_paired_however_they_are_cut(arguments):
    rows, y = arguments()
    model = nl.LinearRegression().fit(rows, y)
    here = nl.LinearRegression().fit(X, Y)
    assert_allclose(model.coef_, here.coef_, rtol=1e-10)
    assert model.score(rows, y) == pytest.approx(here.score(X, Y), rel=1e-12)


def test_an_ill_conditioned_fit_is_refined_on_the_workers():
    years = np.arange(2000.0, 2600)[:, None]
    powers = np.hstack([years, years**2, years**3])
    model = nl.LinearRegression().fit(cut(powers), cut((years[:, 0] - 2010) ** 3))
    assert model.coef_.tolist() == [12120300, -6030, 1]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"average": True, "class_weight": "balanced"},
        {"penalty": "elasticnet", "alpha": 0.01},
        {"basis": nl.PolynomialBasis(2)},
    ],
    ids=str,
)
def test_the_perceptron_gives_the_sequential_answer(options):
    model = nl.Perceptron(shuffle=False, max_iter=8, n_iter_no_change=2, **options)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        here = clone(model).fit(X, LABELS)
        there = clone(model).fit(unknown(X), unknown(LABELS))
    for name in ("coef_", "intercept_", "mistakes_", "n_updates_", "converged_", "classes_"):
        assert_array_equal(getattr(there, name), getattr(here, name))


@pytest.mark.parametrize("shuffle", [True, "mistakes"])
def test_a_shuffled_perceptron_separates_what_is_separable(shuffle):
    signs = X[:, 0] > 0
    rows = X + np.outer(signs, [4, 0, 0, 0])
    model = nl.Perceptron(shuffle=shuffle).fit(cut(rows), cut(signs))
    assert model.converged_
    assert model.score(cut(rows), cut(signs)) == 1


def test_results_are_lazy_and_outlive_a_new_fit():
    def never(block):
        raise AssertionError("it was computed")

    fisher = nl.LinearDiscriminantAnalysis().fit(X, LABELS)
    line = nl.LinearRegression().fit(X, Y)
    methods = [fisher.predict, fisher.predict_proba, fisher.transform, line.predict, line.predict_interval]
    methods += [nl.PolynomialBasis().fit(cut(X)).transform, lambda rows: fisher.predict_or_reject(rows, 0.5)]
    for method in methods:
        assert method(cut(X).map_blocks(never, meta=X[:0])).shape == method(X).shape
    expected = [method(X) for method in methods]
    results = [method(unknown(X)) for method in methods]
    line.fit(X, -Y)
    for ours, theirs in zip(dask.compute(*results), expected, strict=True):
        assert type(ours) is type(theirs)
        assert_array_equal(np.ma.getmask(ours), np.ma.getmask(theirs))
        (assert_allclose if ours.dtype == float else assert_array_equal)(ours, theirs)


def test_no_partition_is_read_here():
    client_id = os.getpid()

    def elsewhere(block):
        assert os.getpid() != client_id
        return block

    assert nl.Ridge().fit(cut(X).map_blocks(elsewhere, meta=X[:0]), Y).coef_.shape == (4,)


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
def test_each_task_has_one_thread(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = map_rows(lambda rows: np.full(len(rows), thread_count(None)), cut(X), np.ones(1, int))
    assert set(counts.compute(scheduler="threads")) == {1}


def test_bad_input_names_its_partition():
    bad = X.copy()
    bad[140, 2] = np.nan
    for model, y in (
        (nl.Ridge(), Y),
        (nl.Perceptron(), LABELS),
        (nl.GradientDescentRegressor(), Y),
        (nl.NearestNeighbors(), Y),
    ):
        with pytest.raises(ValueError, match="partition 4: Input X contains NaN at row 9, column 2"):
            model.fit(cut(bad), cut(y))
        assert not model.__sklearn_is_fitted__()
        with pytest.raises(ValueError, match="no rows"):
            model.fit(cut(X[:0], (0, 0)), cut(y[:0], (0, 0)))
    with pytest.raises(ValueError, match="all zero"):
        nl.Ridge().fit(cut(X), Y, sample_weight=0 * WEIGHTS)
    with pytest.raises(ValueError, match="inconsistent numbers of samples: 600 and 599"):
        nl.Ridge().fit(unknown(X), Y[1:])
    with pytest.raises(ValueError, match=r"partition \d: X has \d+ rows and y has"):
        nl.Ridge().fit(unknown(X), cut(Y, (100,) * 6))
    with pytest.raises(ValueError, match="feature names"):
        nl.Ridge().fit(*frame(X, Y)).predict(frame(X, Y)[0][list("dcba")])


@pytest.mark.parametrize(
    "model",
    [
        nl.KernelPerceptron(),
        nl.KNeighborsClassifierCV(),
        nl.Perceptron(pocket=True),
        nl.RidgeCV(cv=3),
        nl.LinearDiscriminantAnalysis(threshold="least_error"),
    ],
    ids=repr,
)
def test_what_needs_all_rows_refuses_and_does_not_gather(model):
    with pytest.raises(ValueError, match="needs all the rows in memory"):
        model.fit(cut(X), cut((Y > 0).astype(int)))


@pytest.mark.parametrize(("is_command_line", "expected"), [(True, "--memory"), (False, "memory=…")])
def test_a_task_spells_options_as_its_caller_does(is_command_line, expected):
    with spelling_flags(is_command_line):
        passed = side_by_side(cut(X)).each(lambda part: option("memory"))
        array = map_rows(lambda rows: np.full(len(rows), option("memory")), cut(X), np.array([expected]))
        table = map_frames(lambda rows: rows.assign(spelling=option("memory")), frame(X, Y)[0])
    assert set(passed) == {expected, None}
    assert set(array.compute()) == {expected}
    assert set(table.compute()["spelling"]) == {expected}


@pytest.mark.parametrize("kind", [DataError, NearlineError, ValueError])
def test_an_error_keeps_its_class_when_its_partition_is_named(kind):
    def refuse(part):
        raise kind("no")

    with pytest.raises(ValueError, match=r"in partition \d: no") as caught:
        side_by_side(cut(X)).each(refuse)
    assert caught.type is kind


@pytest.mark.parametrize("offset", [0, 1e9])
def test_scores_of_partitions_are_those_in_memory(offset):
    targets = np.column_stack([Y, X[:, 0] ** 2]) + offset
    line = nl.LinearRegression().fit(X, targets)
    expected = r2_score(targets, line.predict(X), sample_weight=WEIGHTS)
    assert line.score(cut(X), cut(targets), cut(WEIGHTS)) == pytest.approx(expected, rel=1e-7)
    fisher = nl.LinearDiscriminantAnalysis().fit(X, LABELS)
    expected = accuracy_score(LABELS, fisher.predict(X), sample_weight=WEIGHTS)
    assert fisher.score(cut(X), cut(LABELS), cut(WEIGHTS)) == expected


def test_a_constant_target_in_partitions_scores_one_or_zero():
    model = nl.KNeighborsRegressor(1).fit(X, np.full(600, 0.1))
    assert model.score(cut(X), np.full(600, 0.1)) == 1
    assert model.score(cut(X), np.full(600, 0.7)) == 0

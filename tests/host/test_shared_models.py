"""Updates to one model take turns, and a query sees the model before or after an update, never between."""

import inspect
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import nearline as nl
from nearline.runtime.parallel import sharing
from tests.processes import python
from tests.test_public import members

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X = np.random.default_rng(0).normal(size=(200, 3))
Y = (X[:, 0] + X[:, 1] > 0).astype(int)
FIRST = 20
# Each with the number of rows that it has learnt from.
GROWING = [
    (nl.NearestNeighbors(), lambda model: model.n_samples_fit_),
    (nl.KNeighborsClassifier(), lambda model: model.n_samples_fit_),
    (nl.RadiusNeighborsRegressor(), lambda model: model.n_samples_fit_),
    (nl.LinearRegression(), lambda model: model.summary().n_samples),
    (nl.LinearDiscriminantAnalysis(), lambda model: model._summary.rows),
    (nl.Perceptron(), lambda model: model.t_ - 1),
    (nl.GradientDescentRegressor(), lambda model: model.n_iter_ + FIRST - 1),
]


@pytest.fixture(autouse=True)
def _switching_often():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def started(model):
    classes = {"classes": [0, 1]} if is_classifier(model) else {}
    return clone(model).partial_fit(X[:FIRST], Y[:FIRST], **classes)


@pytest.mark.parametrize(("model", "rows_seen"), GROWING, ids=[repr(model) for model, _ in GROWING])
def test_no_update_from_any_thread_is_lost(model, rows_seen):
    model = started(model)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda row: model.partial_fit(X[[row]], Y[[row]]), range(FIRST, len(X))))
    assert rows_seen(model) == len(X)


def test_rows_added_from_threads_keep_their_own_targets():
    model = nl.KNeighborsRegressor(1).fit(X[:1], [0])
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda row: model.partial_fit(X[[row]], [row]), range(1, len(X))))
    np.testing.assert_array_equal(model.predict(X), np.arange(len(X)))


@pytest.mark.parametrize("model", [model for model, _ in GROWING], ids=repr)
def test_an_update_changes_nothing_that_an_earlier_query_could_read(model):
    model = started(model).partial_fit(X[[FIRST]], Y[[FIRST]])
    earlier = sharing.snapshot(model)
    nl.save(earlier, "before")
    model.partial_fit(X[[FIRST + 1]], Y[[FIRST + 1]]).partial_fit(X, 1 - Y).fit(X[::-1], Y)
    nl.save(earlier, "after")
    assert Path("before").read_bytes() == Path("after").read_bytes()


def test_a_query_that_is_under_way_keeps_its_classes_when_one_is_added():
    def weights(distances):
        """This is called in the middle of a prediction, after the search."""
        if "a" not in model.classes_:
            adding = threading.Thread(target=model.partial_fit, args=([[50.0]], ["a"]))
            adding.start()
            adding.join()
        return np.ones_like(distances)

    model = nl.KNeighborsClassifier(1, weights=weights).fit([[0.0], [9.0]], ["b", "c"])
    assert model.predict_proba([[0.0], [9.0]]).tolist() == [[1, 0], [0, 1]]
    assert model.predict([[0.0], [9.0], [49.0]]).tolist() == ["b", "c", "a"]


@pytest.mark.parametrize(
    "model",
    [
        nl.KNeighborsClassifier(1),
        nl.LinearDiscriminantAnalysis(),
        nl.BasisRegression(),
        nl.KernelPerceptron(),
    ],
    ids=repr,
)
def test_queries_during_fits_get_the_answer_of_one_fit_or_the_other(model):
    targets = [Y, 3 - Y]
    expected = [clone(model).fit(X, y).predict(X).tolist() for y in targets]
    model = clone(model).fit(X, Y)
    with ThreadPoolExecutor(1) as thread:
        fitting = thread.submit(lambda: [model.fit(X, y) for y in targets * 10])
        while not fitting.done():
            assert model.predict(X).tolist() in expected
        fitting.result()


def test_a_failed_update_leaves_the_model_as_it_was():
    model = started(nl.KNeighborsClassifier())
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="too large"):
        model.partial_fit(X[:1], [-1], sample_weight=[1e300])
    assert pickle.dumps(model) == before


def test_every_method_and_property_of_a_model_is_a_query_or_an_update():
    marks = {mark(len).__code__ for mark in (sharing.query, sharing.update)}
    unmarked = []
    for name in nl.__all__:
        for member, value in members(getattr(nl, name)) if hasattr(getattr(nl, name), "fit") else ():
            function = value.fget if isinstance(value, property) else value
            if inspect.isfunction(function):
                innermost = inspect.unwrap(function, stop=lambda each: each.__code__ in marks)
                unmarked += [] if innermost.__code__ in marks else [f"{name}.{member}"]
    assert unmarked == []


def test_a_child_forked_during_an_update_can_update_the_model():
    program = """
        import os, threading
        from nearline.runtime import alerts
        from nearline.runtime.parallel import sharing

        class Model:
            @sharing.update
            def change(self, step):
                with alerts.sparing_filters():
                    step()

        model, inside = Model(), threading.Barrier(2, timeout=60)
        threading.Thread(target=model.change, args=[lambda: (inside.wait(), inside.wait())]).start()
        inside.wait()
        if os.fork() == 0:
            model.change(lambda: os._exit(7))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        inside.wait()
    """
    assert python(program) == "7"

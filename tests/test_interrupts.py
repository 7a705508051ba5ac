"""Ctrl-C ends a call, and leaves the model usable or plainly unfitted."""

import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import nearline as nl
from tests.processes import python

X = np.random.default_rng(0).normal(size=(3000, 40))
LABELS = np.arange(len(X)) % 2
FOR_EVER = {"max_iter": 10**9, "tol": None}


@contextmanager
def interrupted():
    """Send Ctrl-C to the block once it is well under way, and expect it to end by that."""
    timer = threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    # A background job starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    "model",
    [
        nl.Perceptron(**FOR_EVER),
        nl.KernelPerceptron("linear", **FOR_EVER),
        nl.GradientDescentRegressor(learning_rate=1e-12, max_iter=10**9, tol=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_an_interrupted_fit_leaves_the_model_unfitted(model):
    with interrupted():
        model.fit(X, LABELS)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_an_interrupted_query_leaves_the_model_usable():
    model = nl.NearestNeighbors(n_neighbors=1).fit(X)
    with interrupted():
        while True:
            model.kneighbors(X)
    assert model.kneighbors(X, return_distance=False).ravel().tolist() == list(range(len(X)))


def test_an_interrupt_is_not_lost_while_a_kernel_is_compiled(tmp_path):
    program = """
        import os, signal, time, numpy as np
        from numba.core.codegen import CPUCodeLibrary
        keep = CPUCodeLibrary._object_compiled_hook
        def interrupt_once(*arguments, signals=[signal.SIGINT]):  # LLVM calls this
            if signals:
                os.kill(os.getpid(), signals.pop())
                time.sleep(0.1)
            keep(*arguments)
        CPUCodeLibrary._object_compiled_hook = staticmethod(interrupt_once)
        from nearline.search.results.nearest import empty_lists, write_lists
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for attempt in range(2):
            try:
                distances = np.zeros((1, 1))
                write_lists(empty_lists(1, 1, 5.0), distances, np.zeros((1, 1), int))
                print(distances.item())
            except KeyboardInterrupt:
                print("interrupted")
    """
    assert python(program, NEARLINE_CACHE_DIR=tmp_path / "cache").split() == ["interrupted", "inf"]

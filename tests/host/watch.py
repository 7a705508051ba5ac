"""Take the steps of `walk`, alone and then on several threads, and write what they did to the process to a file."""

import gc
import json
import logging
import os
import random
import signal
import sys
import tempfile
import threading
import time
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from importlib import import_module
from pathlib import Path

import dask
import matplotlib
import numpy as np
import pyarrow
import sklearn
import threadpoolctl

THREADS = 4
# Libraries add filters and thread pools of their own when they are first imported, by us or by anyone.
LIBRARIES = [
    "dask.array",
    "distributed",
    "matplotlib.figure",
    "numba",
    "pandas",
    "scipy.optimize",
    "scipy.stats",
    "sklearn.cluster",
    "sklearn.model_selection",
]


def state():
    """All that a good guest leaves as it was."""
    return {
        "thread limits": {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
        "Arrow's threads": (pyarrow.cpu_count(), pyarrow.io_thread_count()),
        "warning filters": list(warnings.filters),
        "where warnings go": (warnings.showwarning, warnings._showwarnmsg_impl),
        "NumPy's random state": repr(np.random.get_state()),  # noqa: NPY002
        "Python's random state": random.getstate(),
        "NumPy's error state": np.geterr(),
        "matplotlib's settings": dict(dict.items(matplotlib.rcParams)),
        "scikit-learn's settings": sklearn.get_config(),
        "Dask's settings": deepcopy(dask.config.config),
        "environment": dict(os.environ),
        "working folder": Path.cwd(),
        "garbage collector": (gc.isenabled(), gc.get_threshold()),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "uncaught errors": sys.excepthook,
        "Ctrl-C": signal.getsignal(signal.SIGINT),
        "standard output": (sys.stdout, sys.stdout.encoding),
    }


def changes(before):
    return [name for name, value in state().items() if value != before[name]]


def watch_switches(faults):
    """Note each change of a setting of the whole process, even one that is soon put back."""

    def note(owner, name):
        switch = getattr(owner, name)

        def noted(*arguments, **keywords):
            faults.add(f"{name} is called from {_caller()}")
            return switch(*arguments, **keywords)

        setattr(owner, name, noted)

    note(gc, "disable")
    note(matplotlib, "rc_context")
    for controller in threadpoolctl.LibController.__subclasses__():
        note(controller, "set_num_threads")


def watch_filters(faults):
    """Note when two threads are inside `catch_warnings` at once. A pause inside makes that likely, if it can be."""
    inside = {}
    enter = warnings.catch_warnings.__enter__
    leave = warnings.catch_warnings.__exit__

    def entering(self):
        caller = _caller()
        others = {place for thread, place in list(inside.values()) if thread != threading.get_ident()}
        faults.update(f"catch_warnings from {caller} overlaps that from {place}" for place in others)
        inside[self] = (threading.get_ident(), caller)
        time.sleep(0.001)
        return enter(self)

    def leaving(self, *error):
        leave(self, *error)
        del inside[self]

    warnings.catch_warnings.__enter__ = entering
    warnings.catch_warnings.__exit__ = leaving


def _caller():
    """The last line of nearline on the way here."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__", "").startswith("nearline."):
            return f"{frame.f_globals['__name__']}:{line}"
    return None


def take(step):
    with tempfile.TemporaryDirectory() as folder:
        step(Path(folder))


def main(report):
    for library in LIBRARIES:
        import_module(library)
    warnings.simplefilter("ignore")
    faults = set()
    before = state()
    watch_switches(faults)
    steps = import_module("tests.host.walk").steps()
    faults.update(f"importing changed {name}" for name in changes(before))
    for name, step in steps.items():
        before = state()
        take(step)
        faults.update(f"{name} changed {each}" for each in changes(before))
    before = state()
    watch_filters(faults)
    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(take, [step for step in steps.values() for _ in range(2)]))
    faults.update(f"threads changed {name}" for name in changes(before))
    Path(report).write_text(json.dumps(sorted(faults), indent=1))

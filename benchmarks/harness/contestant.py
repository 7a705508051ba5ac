"""A library's own process, which prepares and times work on request.

Requests and replies are pickled over the process's standard input and output. It is not started by
`multiprocessing`, whose children cannot run joblib's workers and then exit, as `GridSearchCV` needs.
"""

import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness.libraries import check_alone, search_module
from benchmarks.harness.timing import THREADS, check_threads, timed

_ROOT = Path(__file__).parents[2]
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass
class Work:
    """A call to time, and the untimed step that reduces its result to an answer that can be compared.

    The answer goes to another process, so it is made of arrays and plain values, never of a fitted model.
    """

    run: Callable[[], Any]
    reduce: Callable[[Any], Any] = lambda result: result


class ContestantError(RuntimeError):
    """A contestant's process has raised an error, or ended."""


class Contestant:
    """A fresh process for one library, as the harness sees it. Leaving the `with` block ends it."""

    def __init__(self, library):
        self.library = library
        environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(THREADS))
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))
        self._process = subprocess.Popen(
            [sys.executable, "-c", f"from benchmarks.harness.contestant import serve; serve({library!r})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.communicate()  # closes its input, and waits

    def prepare(self, preparations, files):
        """Drop the last row's work, load the arrays in `files`, and give them to each named preparation."""
        self._ask("prepare", preparations, files)

    def time(self, name):
        """The seconds that one run of the named work takes."""
        return self._ask("time", name)

    def time_and_answer(self, name):
        """The seconds that one run of the named work takes, and its answer."""
        return self._ask("time_and_answer", name)

    def _ask(self, *request):
        try:
            _send(request, self._process.stdin)
            reply = pickle.load(self._process.stdout)
        except (BrokenPipeError, EOFError):
            status = self._process.wait()
            raise ContestantError(f"the process of {self.library} ended with status {status}") from None
        if isinstance(reply, ContestantError):
            raise reply
        return reply


class _Runner:
    """The other end of a `Contestant`, inside the library's process."""

    def __init__(self, library):
        self._library = library
        self._work = {}

    def prepare(self, preparations, files):
        self._work.clear()
        search_module(self._library)  # so that no timing includes the import
        arrays = {name: np.load(path) for name, path in files.items()}
        self._work = {name: prepare(**arrays) for name, prepare in preparations.items()}

    def time(self, name):
        seconds, _ = self._checked_run(name)
        return seconds

    def time_and_answer(self, name):
        seconds, result = self._checked_run(name)
        return seconds, self._work[name].reduce(result)

    def _checked_run(self, name):
        check_alone(self._library)
        check_threads()
        return timed(self._work[name].run)


def _send(message, stream):
    stream.write(pickle.dumps(message))
    stream.flush()


def serve(library):
    """Answer requests until the standard input closes."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not mix with the replies
    runner = _Runner(library)
    with replies, suppress(KeyboardInterrupt):
        while sys.stdin.buffer.peek():
            method, *arguments = pickle.load(sys.stdin.buffer)
            try:
                _send(getattr(runner, method)(*arguments), replies)
            except Exception:
                _send(ContestantError(f"in the process of {library}:\n{traceback.format_exc()}"), replies)

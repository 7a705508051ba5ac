"""The command line: arguments in, text out.

`main`, here, runs a command and turns whatever ends it into a line and an exit status. `commands` has one function for
each command, and `options` the options that they share. A command calls the library, and hands the result to
`descriptions` (models and scores), `verdicts` (separability) or `csv_output` (predictions and neighbours). All printing
goes through `output`, which keeps a user's text from acting on the terminal.

`--help` must be quick, so NumPy, Arrow and scikit-learn are imported only inside the commands that need them.
"""

import gc
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from functools import cache
from typing import NoReturn

import typer

from nearline.cli.commands import app
from nearline.cli.output import tell
from nearline.runtime import alerts
from nearline.runtime.errors import NearlineError, spelling_flags

_DEBUG = "--debug"
_FAILED = 1
_BAD_USAGE = 2
# As a shell reports a death by SIGINT and by SIGPIPE.
_INTERRUPTED = 130
_CLOSED_PIPE = 141


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command, and turn any bad input into one line on standard error.

    Without `arguments` the command is the process's own, from `sys.argv`. With them it is a guest in another
    program, whose streams, hooks and warning settings it leaves alone.
    """
    if arguments is None:
        _run_as_process()
    show_once = cache(_show_warning)  # as Python shows a warning
    with alerts.sent_to(lambda message, category: show_once(message)):
        sys.exit(_status_of(arguments))


def _run_as_process() -> NoReturn:
    """Run the command in `sys.argv`, in a process that is ours to set up and to end."""
    # Before NumPy loads: the idle threads of its BLAS then sleep at once, and leave the cores to the next step.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
    warnings.showwarning = _show_warning  # other libraries' warnings too
    status = _status_of(sys.argv[1:])
    if status == _CLOSED_PIPE:  # or Python's last flush would complain
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if status == _INTERRUPTED:
        gc.collect()  # closes whatever a suspended generator has open
        os._exit(status)  # without waiting for work that was left on other threads
    sys.exit(status)


def _status_of(arguments: Sequence[str]) -> int:
    """Run a command, report what ended it if that was not success, and return its exit status."""
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    # The flag may stand anywhere among the options.
    rest = [*(each for each in options if each != _DEBUG), *arguments[len(options) :]]
    try:
        with spelling_flags():
            status = _invoke(rest or ["--help"])
        sys.stdout.flush()
    except BrokenPipeError:
        return _CLOSED_PIPE
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED
    except SystemExit:
        raise
    except BaseException as error:  # a panic in a library of Rust is no `Exception`
        if _DEBUG in options:
            for line in "".join(traceback.format_exception(error)).splitlines():
                tell(line)
        tell(f"error: {_in_words(error)}")
        return _BAD_USAGE if isinstance(error, typer.TyperException) else _FAILED
    return status


def _in_words(error: BaseException) -> str:
    if isinstance(error, typer.TyperException):
        return str(getattr(error, "format_message", error.__str__)())
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return "there is not enough memory for this table"
    # Beside our refusals, these are an extra that is not installed, and other libraries' refusals.
    if isinstance(error, NearlineError | ImportError | ValueError | OSError):
        return str(error)
    return f"nearline itself has failed, with {type(error).__name__}: {error}; {_DEBUG} shows where"


def _invoke(arguments: list[str]) -> int:
    """Parse and run a command. Calling `app` would replace `sys.excepthook`, and on a closed pipe `sys.stdout`."""
    command = typer.main.get_command(app)
    try:
        with command.make_context("nearline", arguments) as context:
            command.invoke(context)
    except typer.Exit as end:  # after --help or --version
        return end.exit_code
    return 0


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Print a warning on one line. It stands in for `warnings.showwarning`."""
    tell(f"warning: {message}")

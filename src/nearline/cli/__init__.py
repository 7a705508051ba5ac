"""The command line: arguments in, text out. Nothing heavy is imported until a command runs."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import typer

from nearline.cli.commands import app
from nearline.cli.output import tell

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command, and turn any bad input into one line on standard error."""
    is_own_process, arguments = arguments is None, sys.argv[1:] if arguments is None else arguments
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = app(list(arguments) or ["--help"], prog_name="nearline", standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(
            os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno()
        )  # or Python's last flush would complain
        status = 141
    except SystemExit as end:  # typer has met the closed pipe first
        status = 141 if isinstance(end.__context__, BrokenPipeError) else end.code
    except (KeyboardInterrupt, typer.Abort):
        status = _INTERRUPTED
    except typer.TyperException as error:
        status = _fail(getattr(error, "format_message", error.__str__)(), 2)
    except OSError as error:
        status = _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        status = _fail("there is not enough memory for this table")
    except (ValueError, ImportError) as error:
        status = _fail(str(error))
    if status == _INTERRUPTED and is_own_process:
        gc.collect()  # closes whatever a suspended generator has open
        os._exit(status)  # without waiting for work that was left on other threads
    sys.exit(status or 0)


def _fail(message: str, status: int = 1) -> int:
    tell(f"error: {message}")
    return status


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    tell(f"warning: {message}")

"""The errors that nearline raises on purpose, and the spelling of the options that their remedies name.

Each is a `ValueError`. Our own code catches only these, so that a fault in NumPy or in nearline is never passed off as
bad input.
"""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_spells_flags = ContextVar("spells_flags", default=False)


class NearlineError(ValueError):
    """A refusal of nearline's, which is a `ValueError`.

    The message says what is wrong, where, and what to do.

    Examples
    --------
    >>> import nearline
    >>> try:
    ...     nearline.KDTree([[0.0, float("nan")]])
    ... except nearline.NearlineError as error:
    ...     print(error)
    Input data contains NaN at row 0, column 1; fill that cell or drop the row
    """


class ArgumentError(NearlineError, TypeError):
    """An argument has a wrong type or value. It is a `TypeError` too, as in scikit-learn."""


class DataError(NearlineError):
    """The rows, targets or weights cannot be read, or a model cannot be fitted to them or answer for them."""


class LimitError(NearlineError):
    """The input is past one of the limits of docs/limits.md, or past the memory that was allowed."""


class ModelFileError(NearlineError):
    """A model cannot be written to a file, or a file does not hold a model that this release can read."""


def option(name: str, value: object = None) -> str:
    """An option as the caller would type it, for the remedy in a message: a keyword, or on the command line a flag.

    >>> option("skip_bad_rows", True), option("na", ["-200"]), option("decimal")
    ('skip_bad_rows=True', 'na=["-200"]', 'decimal=…')
    >>> with spelling_flags():
    ...     option("skip_bad_rows", True), option("na", ["-200"]), option("task", "regression")
    ('--skip-bad-rows', '--na=-200', '--task regression')
    """
    if spells_flags():
        return _flag(name.replace("_", "-"), value)
    if value is None:
        return f"{name}=…"
    return f"{name}={json.dumps(value, ensure_ascii=False) if isinstance(value, str | list) else value}"


def option_name(name: str) -> str:
    """An option as the subject of a sentence: `--memory` on the command line, and `memory` in Python."""
    return option(name) if spells_flags() else name


def _flag(name: str, value: object) -> str:
    if value is None or value is True:
        return f"--{name}"
    if value is False:
        return f"--no-{name}"
    if isinstance(value, list):  # with the sign, a value that begins with a dash is not taken for a flag
        return " ".join(f"--{name}={_for_shell(item)}" for item in value)
    return f"--{name} {_for_shell(value)}"


def _for_shell(value: object) -> str:
    """A value in quotes, if a shell would otherwise split it or act on it."""
    text = str(value)
    return text if re.fullmatch(r"[\w@%+=:,./-][\w@%+=:,./#-]*", text) else shlex.quote(text)


def spells_flags() -> bool:
    """Whether the caller is the command line."""
    return _spells_flags.get()


@contextmanager
def spelling_flags(is_on: bool = True) -> Iterator[None]:
    """Have `option` spell flags, in this thread and its helpers."""
    token = _spells_flags.set(is_on)
    try:
        yield
    finally:
        _spells_flags.reset(token)

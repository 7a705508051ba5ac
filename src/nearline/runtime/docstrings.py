"""Docstring entries that many classes share, written once.

A line of a docstring that holds only `$name` is replaced by the entry of that name, at the same indentation.
"""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")

_PLACEHOLDER = re.compile(r"^( *)\$(\w+)$", re.MULTILINE)


def documented(entries: Mapping[str, str]) -> Callable[[T], T]:
    """A decorator that fills in the docstring of a function, or those of a class and the methods that it defines."""

    def filled(placeholder: re.Match[str]) -> str:
        indentation, name = placeholder.groups()
        entry = textwrap.dedent(entries[name]).strip("\n")
        return textwrap.indent(_PLACEHOLDER.sub(filled, entry), indentation)

    def fill(target: T) -> T:
        members: list[Any] = [target]
        if inspect.isclass(target):
            members += filter(inspect.isfunction, vars(target).values())
        for member in members:
            if member.__doc__:  # there is none under `python -OO`
                member.__doc__ = _PLACEHOLDER.sub(filled, member.__doc__)
        return target

    return fill

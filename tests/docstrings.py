"""Check that `help()` is a manual: `python -m tests.docstrings [WORDS]`, a part of `make lint`.

numpydoc's validator reads each public docstring. Beyond that, a class must describe its attributes, and no public
signature may say only `Any`.
"""

import inspect
import re
import sys
from functools import cached_property

from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

from tests.test_public import members, objects

# Not asked for: the summary on a line of its own, an extended summary, "See Also", and an example for each method.
WAIVED = {"GL01", "ES01", "SA01", "EX01"}
_BARE_ANY = re.compile(r"(^|\| |(Optional|Union)\[)(typing\.)?Any\b")


def faults_of(name, thing):
    """What is wrong with the docstring and the signature of a public class, function or method."""
    for code, message in validate(f"nearline.{name}")["errors"]:
        if code not in WAIVED:
            yield f"{code} {message}"
    if re.search(r"^ *\$\w+$", thing.__doc__ or "", re.MULTILINE):
        yield "a shared entry is not filled in"
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return
    signature = inspect.signature(thing)
    if "numpy._typing" in str(signature):
        yield "help() would spell out the type aliases; add `from __future__ import annotations`"
    for parameter in signature.parameters.values():
        if _BARE_ANY.search(str(parameter.annotation)) and parameter.kind is not parameter.VAR_KEYWORD:
            yield f"the type of {parameter.name} is Any"
    if _BARE_ANY.search(str(signature.return_annotation)):
        yield "the type of the result is Any"


def faults():
    for name, thing in objects():
        yield from ((name, fault) for fault in faults_of(name, thing))
        if not inspect.isclass(thing):
            continue
        attributes = {entry.name for entry in NumpyDocString(inspect.getdoc(thing))["Attributes"]}
        for member, value in members(thing):
            if inspect.isfunction(value):
                yield from ((f"{name}.{member}", fault) for fault in faults_of(f"{name}.{member}", value))
            elif isinstance(value, property | cached_property) and member not in attributes:
                yield name, f"the attribute {member} is not described"


if __name__ == "__main__":
    words = sys.argv[1:] or [""]
    sys.exit(
        "\n".join(f"{name}: {fault}" for name, fault in faults() if any(w in name for w in words)) or None
    )

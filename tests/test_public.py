"""What is public keeps working for good. `python -m tests.test_public` prints what `public.txt` lacks."""

import inspect
import math
from pathlib import Path

import pytest
import typer
from sklearn.base import BaseEstimator

import nearline
from nearline.cli.commands import app

PROMISED = Path(__file__).with_name("public.txt").read_text().splitlines()


def _signature(name, function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return f"{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}"


def objects():
    yield from ((name, getattr(nearline, name)) for name in nearline.__all__)
    for module_name in ("plots", "spatial", "neighbors"):
        module = getattr(nearline, module_name)
        yield from ((f"{module_name}.{name}", getattr(module, name)) for name in module.__all__)


def members(cls):
    """Those that scikit-learn adds are its own affair, and differ between its releases."""
    for name in dir(cls):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        is_added = name.startswith("_") or name.endswith("_request") or hasattr(BaseEstimator, name)
        if (
            owner.__module__.startswith("nearline")
            and not is_added
            and name not in ("fit_transform", "set_output")
        ):
            yield name, getattr(cls, name)


def public():
    for name, thing in objects():
        yield name if thing in (nearline.NearlineError, nearline.NearlineWarning) else _signature(name, thing)
        for member, value in members(thing) if inspect.isclass(thing) else ():
            yield _signature(f"{name}.{member}", value) if callable(value) else f"{name}.{member}"
    for name, command in typer.main.get_command(app).commands.items():
        yield " ".join(["nearline", name, *("/".join(p.opts + p.secondary_opts) for p in command.params)])


def _name(line):
    return " ".join(line.split()[:2]) if line.startswith("nearline ") else line.partition("(")[0]


def _parameters(line):
    """Of a signature as `public` writes it."""
    namespace = {"inf": math.inf}
    exec(f"def function{line[line.index('(') :]}: pass", namespace)
    return inspect.signature(namespace["function"]).parameters


def honours(present, promised):
    """Whether every call that the `promised` line allowed means the same under the `present` one."""
    if promised.startswith("nearline "):
        return set(promised.split()) <= set(present.split())
    if "(" not in promised or "(" not in present:
        return present == promised
    old = _parameters(promised)
    new = _parameters(present)
    positional = [name for name, p in old.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    named = [p for p in old.values() if p.kind is not p.VAR_KEYWORD]
    added = [p for p in new.values() if p.name not in old and p.kind is not p.VAR_KEYWORD]
    return (
        list(new)[: len(positional)] == positional
        and all(new.get(p.name) == p for p in named)
        and all(p.default is not p.empty for p in added)
    )


def test_everything_public_is_listed():
    assert [line for line in public() if line not in PROMISED] == []


def test_everything_that_was_ever_listed_still_works():
    present = {_name(line): line for line in public()}
    assert [line for line in PROMISED if not honours(present.get(_name(line), ""), line)] == []


@pytest.mark.parametrize(
    ("present", "is_honoured"),
    [
        ("f(a, b=1, d=0, *, c=2, **more)", True),
        ("f(a, b=2, *, c=2)", False),
        ("f(a, d=0, b=1, *, c=2)", False),
        ("f(a, *, b=1, c=2)", False),
        ("f(a, b=1)", False),
        ("f(a, b=1, *, c=2, d)", False),
        ("", False),
    ],
)
def test_a_signature_may_only_gain_optional_parameters(present, is_honoured):
    assert honours(present, "f(a, b=1, *, c=2)") is is_honoured


def test_every_public_name_has_a_docstring_with_an_example():
    for name, thing in objects():
        assert ">>>" in thing.__doc__, name
        for member, value in members(thing) if inspect.isclass(thing) else ():
            assert not callable(value) or inspect.getdoc(value), f"{name}.{member}"


if __name__ == "__main__":
    print(*(line for line in public() if line not in PROMISED), sep="\n")

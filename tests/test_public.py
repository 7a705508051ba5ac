"""What is public keeps working for good. `python -m tests.test_public` prints it, to add to `public.txt`."""

import inspect
from pathlib import Path

import typer
from sklearn.base import BaseEstimator

import nearline
from nearline.cli.commands import app


def _signature(name, function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return f"{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}"


def _objects():
    yield from ((name, getattr(nearline, name)) for name in nearline.__all__)
    yield from ((f"plots.{name}", getattr(nearline.plots, name)) for name in nearline.plots.__all__)


def _members(cls):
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
    for name, thing in _objects():
        yield name if thing is nearline.NearlineWarning else _signature(name, thing)
        for member, value in _members(thing) if inspect.isclass(thing) else ():
            yield _signature(f"{name}.{member}", value) if callable(value) else f"{name}.{member}"
    for name, command in typer.main.get_command(app).commands.items():
        yield " ".join(["nearline", name, *("/".join(p.opts + p.secondary_opts) for p in command.params)])


def test_the_public_names_signatures_and_flags_are_those_promised():
    assert list(public()) == Path(__file__).with_name("public.txt").read_text().splitlines()


def test_every_public_name_has_a_docstring_with_an_example():
    for name, thing in _objects():
        assert ">>>" in thing.__doc__, name
        for member, value in _members(thing) if inspect.isclass(thing) else ():
            assert not callable(value) or inspect.getdoc(value), f"{name}.{member}"


if __name__ == "__main__":
    print(*public(), sep="\n")

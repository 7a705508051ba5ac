"""The verdicts of `nearline separable`, in words."""

from typing import Any

from nearline.cli.output import say, say_table
from nearline.runtime.text import counted, quoted


def describe_verdicts(found: dict[str, Any]) -> None:
    """Print the object of `nearline separable --json` for a reader."""
    size = f"{counted(found['n_rows'], 'row')}, {counted(len(found['features']), 'column')}"
    say(f"Classes of {quoted(found['target'])}: {size}")
    for name, reason in found["left_out"].items():
        say(f"  left out: {name} ({reason})")
    for note in found["notes"]:
        say(f"  note:     {note}")
    for verdict in found["verdicts"]:
        say()
        sides = f"{quoted(verdict['positive_class'])} against the rest"
        if verdict["separable"] is None:
            say(f"{sides}: no verdict, because {verdict['reason']}.")
        elif verdict["separable"]:
            say(f"{sides}: separable. This plane is positive on its rows, and negative on all others.")
            _say_plane(verdict, found["features"])
        else:
            say(f"{sides}: not separable. With these weights, both sides have the same mean.")
            _say_weights(verdict)


def _say_plane(verdict: dict[str, Any], features: list[str]) -> None:
    terms = [(name, repr(value)) for name, value in zip(features, verdict["coef"], strict=True)]
    say_table([("column", "coefficient"), *terms, ("(intercept)", repr(verdict["intercept"]))])
    say(f"  Its margin is {verdict['margin']:.4g}.")
    say(f"  A perceptron needs at most {verdict['mistake_bound']:.3g} updates.")


def _say_weights(verdict: dict[str, Any]) -> None:
    witnesses = zip(verdict["labels"], verdict["rows"], verdict["weights"], strict=True)
    lines = [(str(label), str(row), f"{weight:.6g}") for label, row, weight in witnesses]
    say_table([("class", "row", "weight"), *lines])

"""The verdicts of `nearline separable`, in words."""

from typing import Any

from nearline.cli.output import say, say_table
from nearline.runtime.text import counted, quoted


def describe_verdicts(found: dict[str, Any]) -> None:
    size = f"{counted(found['n_rows'], 'row')}, {counted(len(found['features']), 'column')}"
    say(f"Classes of {quoted(found['target'])}: {size}")
    for name, reason in found["left_out"].items():
        say(f"  left out: {name} ({reason})")
    for note in found["notes"]:
        say(f"  note:     {note}")
    for verdict in found["verdicts"]:
        say()
        pair = f"{quoted(verdict['positive_class'])} against the rest"
        if verdict["separable"]:
            say(f"{pair}: separable. This plane is positive on its rows, and negative on all others.")
            terms = zip(
                [*found["features"], "(intercept)"], [*verdict["coef"], verdict["intercept"]], strict=True
            )
            say_table([("column", "coefficient"), *((name, repr(value)) for name, value in terms)])
            say(f"  Its margin is {verdict['margin']:.4g}.")
            say(f"  A perceptron needs at most {verdict['mistake_bound']:.3g} updates.")
        elif verdict["separable"] is None:
            say(f"{pair}: no verdict, because {verdict['reason']}.")
        else:
            say(f"{pair}: not separable. With these weights, both sides have the same mean.")
            rows = zip(verdict["rows"], verdict["labels"], verdict["weights"], strict=True)
            say_table(
                [
                    ("class", "row", "weight"),
                    *((str(label), str(row), f"{weight:.6g}") for row, label, weight in rows),
                ]
            )

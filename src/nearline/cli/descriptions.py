"""Models and their scores, in words."""

from datetime import date
from functools import partial
from typing import Any

from nearline.cli.output import say, say_table
from nearline.runtime import text
from nearline.runtime.text import counted, listed, quoted

_MOST_SHOWN = 30  # names on a line, and classes in a matrix


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_SHOWN]) + (
        f" and {len(names) - _MOST_SHOWN:,} more" if len(names) > _MOST_SHOWN else ""
    )


def _heading(model: dict[str, Any]) -> None:
    classes = f" into {len(model['classes']):,} classes" if model["classes"] else ""
    say(
        f"{model['task'].capitalize()} of {quoted(model['target'])}{classes}, from {counted(model['n_rows'], 'row')}"
    )


def _comparison(model: dict[str, Any]) -> None:
    from nearline.tables.scoring.scores import TITLES, guess_in_words

    figure = partial(text.figure, has_unit=model["scoring"].startswith("neg_"))
    say()
    say(f"{model['n_folds']}-fold cross-validation: {TITLES[model['scoring']]}")
    ranked = [
        (m["name"], figure(m["score"]), figure(m["stderr"]), f"{m['seconds']:.1f}", "")
        for m in model["models"]
    ]
    baseline = ("baseline", figure(model["baseline"]), "", "", f"always {guess_in_words(model['scoring'])}")
    say_table([("model", "score", "± s.e.", "seconds", ""), *ranked, baseline], "<>>><")
    for name, reason in model["skipped"].items():
        say(f"  {name} was left out: {reason}")
    say()
    settings = (
        f"{name} = {value:.4g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in model["settings"].items()
    )
    say(f"Best: {', '.join([model['best'], *settings])}")


def _left_out(model: dict[str, Any]) -> None:
    if model["left_out"]:
        say(f"  left out: {_some([f'{name} ({reason})' for name, reason in model['left_out'].items()])}")
    for note in model["notes"]:
        say(f"  note:     {note}")


def describe_fit(model: dict[str, Any]) -> None:
    _heading(model)
    for kind, title in (("number", "numbers:"), ("date", "dates:"), ("time", "times:"), ("text", "text:")):
        if names := [name for name, column in model["columns"].items() if column["kind"] == kind]:
            say(f"  {title:<10}{_some(names)}")
    _left_out(model)
    _comparison(model)


def _values(column: dict[str, Any]) -> str:
    if column["kind"] == "text":
        return listed(column["categories"])
    if column["kind"] == "date":
        first, last = (date.fromordinal(max(1, int(column[end] // 1) + 719_163)) for end in ("min", "max"))
        return f"{first} to {last}, as days since 1970"
    unit = " hours" * (column["kind"] == "time")
    return f"{column['min']:.6g} to {column['max']:.6g}{unit}, mean {column['mean']:.6g}"


def describe_model(model: dict[str, Any]) -> None:
    _heading(model)
    say_table([(name, column["kind"], _values(column)) for name, column in model["columns"].items()], "<<<")
    _left_out(model)
    for warning in model["warnings"]:
        say(f"  warning:  {warning}")
    _comparison(model)
    if model["equations"] and model["classes"]:
        say(
            f"The class is {quoted(model['classes'][1])} where its score is at least 0."
            if len(model["classes"]) == 2
            else "The class with the highest score wins."
        )
    if "n_centers" in model["settings"]:
        say("A bump is exp(−d² / 2 width²), where d is the distance from its centre in standard deviations.")
    for equation in model["equations"]:
        say()
        subject = f"score of {quoted(equation['of'])}" if model["classes"] else equation["of"]
        say(f"{subject} = {equation['intercept']:.9g}")
        for term, weight in equation["terms"].items():
            say(f"  {'-' if weight < 0 else '+'} {abs(weight):.9g} * {term}")


def describe_evaluation(found: dict[str, Any]) -> None:
    from nearline.tables.scoring.scores import TITLES, guess_in_words

    figure = partial(text.figure, has_unit=found["task"] == "regression")
    say(f"{quoted(found['target'])} in {counted(found['n_rows'], 'row')}")
    lines = []
    for name, value in found["scores"].items():
        sign, remark = (
            -1 if name.startswith("neg_") else 1,
            "",
        )  # nothing is ranked here, so an error is positive
        if name == found["scoring"]:
            baseline = figure(sign * found["baseline"])
            remark = f"± {figure(found['stderr'])}; always {guess_in_words(name)} scores {baseline}"
        lines.append((TITLES[name].removeprefix("minus the "), figure(sign * value), remark))
    say_table(lines, "<><")
    if 0 < len(labels := [str(label) for label in found.get("classes", ())]) <= _MOST_SHOWN:
        say()
        rows = ((label, *map(str, counts)) for label, counts in zip(labels, found["confusion"], strict=True))
        say_table([("true \\ predicted", *labels), *rows])

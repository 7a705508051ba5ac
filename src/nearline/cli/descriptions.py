"""Models and their scores, in words. Each public function prints the object that `--json` would have given."""

import math
from datetime import date
from functools import partial
from typing import Any

from nearline.cli.output import say, say_table
from nearline.runtime import text
from nearline.runtime.text import counted, listed, quoted

_MOST_SHOWN = 30  # names on a line, and classes in a matrix
_MOST_IMPORTANT = 5  # columns that a fit names
_KIND_TITLES = {"number": "numbers:", "date": "dates:", "time": "times:", "text": "text:"}
_EPOCH = date(1970, 1, 1).toordinal()


def describe_fit(summary: dict[str, Any]) -> None:
    """Print what `nearline fit` found: the columns used, and the comparison of the models."""
    _say_heading(summary)
    for kind, title in _KIND_TITLES.items():
        if names := [name for name, column in summary["columns"].items() if column["kind"] == kind]:
            say(f"  {title:<10}{_first_few(names)}")
    _say_notes(summary)
    _say_comparison(summary)
    _say_important_columns(summary["importances"], _MOST_IMPORTANT)
    _say_decision(summary["decision"], summary["scores"])
    _say_inference(summary, _MOST_SHOWN)


def describe_model(summary: dict[str, Any]) -> None:
    """Print a saved model for `nearline inspect`: its columns, its comparison, its terms and its equations."""
    _say_heading(summary)
    columns = [(name, column["kind"], _range_of(column)) for name, column in summary["columns"].items()]
    say_table(columns, align="<<<")
    _say_notes(summary)
    for warning in summary["warnings"]:
        say(f"  warning:  {warning}")
    _say_comparison(summary)
    _say_important_columns(summary["importances"], _MOST_SHOWN)
    _say_decision(summary["decision"], summary["scores"])
    _say_terms(summary)
    _say_equations(summary)
    _say_inference(summary, most=None)


def describe_evaluation(evaluation: dict[str, Any]) -> None:
    """Print the scores of `nearline evaluate`, and for a few classes the confusion matrix."""
    from nearline.tables.scoring.scores import TITLES, guess_in_words

    figure = partial(text.figure, has_unit=evaluation["task"] == "regression")
    say(f"{quoted(evaluation['target'])} in {counted(evaluation['n_rows'], 'row')}")
    lines = []
    for name, value in evaluation["scores"].items():
        sign = -1 if name.startswith("neg_") else 1  # nothing is ranked here, so an error is positive
        remark = ""
        if name == evaluation["scoring"]:
            baseline = figure(sign * evaluation["baseline"])
            by = "" if evaluation["stderr_by"] is None else f" by {quoted(evaluation['stderr_by'])}"
            remark = f"± {figure(evaluation['stderr'])}{by}; always {guess_in_words(name)} scores {baseline}"
        lines.append((TITLES[name].removeprefix("minus the "), figure(sign * value), remark))
    say_table(lines, align="<><")
    _say_decision(evaluation["decision"], evaluation["scores"])

    labels = [str(label) for label in evaluation.get("classes", ())]
    if 0 < len(labels) <= _MOST_SHOWN:
        say()
        confusion = zip(labels, evaluation["confusion"], strict=True)
        rows = [(label, *map(str, counts)) for label, counts in confusion]
        say_table([("true \\ predicted", *labels), *rows])


def _first_few(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_SHOWN:,} more" if len(names) > _MOST_SHOWN else ""
    return ", ".join(names[:_MOST_SHOWN]) + more


def _say_heading(summary: dict[str, Any]) -> None:
    classes = f" into {len(summary['classes']):,} classes" if summary["classes"] else ""
    rows = counted(summary["n_rows"], "row")
    say(f"{summary['task'].capitalize()} of {quoted(summary['target'])}{classes}, from {rows}")


def _say_notes(summary: dict[str, Any]) -> None:
    if left_out := [f"{name} ({reason})" for name, reason in summary["left_out"].items()]:
        say(f"  left out: {_first_few(left_out)}")
    for note in summary["notes"]:
        say(f"  note:     {note}")


def _say_comparison(summary: dict[str, Any]) -> None:
    from nearline.tables.scoring.scores import BRIER, TITLES, guess_in_words

    scoring = summary["scoring"]
    figure = partial(text.figure, has_unit=scoring.startswith("neg_"))
    say()
    ranking = ", ranked by the error of the probabilities (Brier)" if summary["ranked_by"] == BRIER else ""
    design = "" if summary["time"] is None else f" forward in {quoted(summary['time'])}"
    design += "" if summary["group"] is None else f" by {quoted(summary['group'])}"
    design += "" if summary["row_weights"] is None else f", weighted by {quoted(summary['row_weights'])}"
    say(f"{summary['n_folds']}-fold cross-validation{design}: {TITLES[scoring]}{ranking}")
    has_brier = summary["models"][0]["brier"] is not None
    lines = [["model", "score", "± s.e.", "Brier", "seconds", ""]]
    for model in summary["models"]:
        brier = text.figure(model["brier"]) if has_brier else ""
        remark = (
            f"dropped after {counted(model['n_rows'], 'row')}: clearly behind" if model["dropped"] else ""
        )
        scores = [figure(model["score"]), figure(model["stderr"]), brier]
        lines.append([model["name"], *scores, f"{model['seconds']:.1f}", remark])
    lines.append(["baseline", figure(summary["baseline"]), "", "", "", f"always {guess_in_words(scoring)}"])
    if has_brier:
        say_table(lines, align="<>>>><")
    else:
        column = lines[0].index("Brier")
        say_table([line[:column] + line[column + 1 :] for line in lines], align="<>>><")
    for name, reason in summary["skipped"].items():
        say(f"  {name} was left out: {reason}")
    say()
    settings = (
        f"{name} = {value:.4g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in summary["settings"].items()
    )
    say(f"Best: {', '.join([summary['best'], *settings])}")


def _range_of(column: dict[str, Any]) -> str:
    """The values that a column had in training."""
    if column["kind"] == "text":
        return listed(column["categories"])
    if column["kind"] == "date":
        return f"{_as_date(column['min'])} to {_as_date(column['max'])}, as days since 1970"
    unit = " hours" if column["kind"] == "time" else ""
    return f"{column['min']:.6g} to {column['max']:.6g}{unit}, mean {column['mean']:.6g}"


def _as_date(days: float) -> date:
    """The date so many days after 1970. A time zone can put the calendar's first day just before its start."""
    return date.fromordinal(max(1, math.floor(days) + _EPOCH))


def _say_important_columns(importances: dict[str, float], most: int) -> None:
    from nearline.tables.selection.importance import NEGLIGIBLE

    entries = [f"{name} ({value:.3f})" for name, value in importances.items() if value > NEGLIGIBLE]
    if entries:
        say(f"Most important on held-out rows: {', '.join(entries[:most])}")


def _say_decision(decision: dict[str, Any] | None, scores: dict[str, float]) -> None:
    """Print how many rows of the positive class are found, and at what cost in false alarms."""
    if decision is None:
        return
    figure = partial(text.figure, has_unit=False)
    say()
    ranking = f", AUC {figure(scores['roc_auc'])}" if "roc_auc" in scores else ""
    say(f"Finding {quoted(decision['positive'])}: {counted(decision['positives'], 'such row')}{ranking}")
    saved = (
        "as predicted" if decision["threshold"] is None else f"as predicted, from {decision['threshold']:g}"
    )
    costs = {saved: decision} | {
        f"--threshold {each['threshold']:g}": each for each in decision["trade_offs"]
    }
    lines = [
        (
            name,
            f"{cost['found']:,}",
            f"{cost['false_alarms']:,}",
            figure(cost["precision"]),
            figure(cost["recall"]),
        )
        for name, cost in costs.items()
    ]
    say_table([("", "found", "false alarms", "precision", "recall"), *lines])


def _say_terms(summary: dict[str, Any]) -> None:
    terms = [(name, f"{importance:.4g}") for name, importance in summary["term_importances"].items()]
    if terms:
        say()
        say("A term's importance is the root mean square of what it adds to the training rows.")
        say_table([("term", "importance"), *terms[:_MOST_SHOWN]], align="<>")
    if len(terms) > _MOST_SHOWN:
        say(f"  and {len(terms) - _MOST_SHOWN:,} more")


def _say_inference(summary: dict[str, Any], most: int | None) -> None:
    """Print the coefficients with their errors, and the tests of the terms: all, or the first few of each."""
    from nearline.tables.prediction.inference_text import anova_cells, coefficient_cells, fit_in_words

    if summary["inference"] is None:
        return
    for head, *body in (coefficient_cells(summary), anova_cells(summary)):
        say()
        say_table([head, *body[:most]])
        if most and len(body) > most:
            say(f"  and {len(body) - most:,} more, which inspect and --json show")
    say()
    for line in (fit_in_words(summary), *summary["inference"]["notes"]):
        say(line)


def _say_equations(summary: dict[str, Any]) -> None:
    classes = summary["classes"]
    if summary["equations"] and classes:
        if len(classes) == 2:
            say(f"The class is {quoted(classes[1])} where its score is at least 0.")
        else:
            say("The class with the highest score wins.")
    if "n_centers" in summary["settings"]:
        say("A bump is exp(−d² / 2 width²), where d is the distance from its centre in standard deviations.")
    for equation in summary["equations"]:
        say()
        subject = f"score of {quoted(equation['of'])}" if classes else equation["of"]
        say(f"{subject} = {equation['intercept']:.9g}")
        for term, weight in equation["terms"].items():
            say(f"  {'-' if weight < 0 else '+'} {abs(weight):.9g} * {term}")

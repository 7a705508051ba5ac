"""Signs that a score on a table should not be believed, in words for the user."""

import re
from collections.abc import Iterator

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import option, option_name
from nearline.runtime.progress import tick
from nearline.runtime.text import counted, listed, quoted
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.features import Column, Text
from nearline.tables.scoring.copies import count_repeats, sorted_counts
from nearline.tables.scoring.folds import distinct_keys
from nearline.tables.selection.trials import Trials, leak_in_words
from nearline.tables.selection.validation import Comparison, Validator
from nearline.tables.streaming.dataset import Census, Dataset

NO_BETTER = "the model does no better than guessing; these columns may say nothing about the target"
_MOST_NAMED = 5  # columns in a note
_IMBALANCE = 4  # the ratio of the largest class to the smallest that is warned of

# A code for missing is among the lowest or highest few of at least so many values. It lies so many interquartile ranges
# of the other values from the nearest of them.
_FEWEST_VALUES = 6
_MOST_CODES = 3  # at one end, as in 97, 98 and 99
_CODE_GAP = 2.5
# It is a run of nines or the like. Or else it is a round number, which fills so many cells and such a share of them.
_PLAIN_CODE = re.compile(r"-?(9[6-9]|9{2,}\.?9*[0-9]|([1-9])\2{2,})")
_ROUND_CODE = re.compile(r"0|-?[1-9]0*")
_FEWEST_CODED_CELLS = 3
_LEAST_CODED_SHARE = 0.003

# A giveaway is looked for in this many rows. It leaves at most such a share of the target's variation unexplained.
_FEWEST_ROWS = 20
_MOST_ROWS = 20_000
_GIVEAWAY = 0.01
_TIED_SHARE = 0.9  # if more rows equal the one before, a column of numbers is taken for categories


def notes_on_filling(encoding: Encoding, census: Census) -> Iterator[str]:
    """A note that names the columns whose gaps an encoding fills in, the emptiest first, if there are any."""
    gaps = encoding.filled_in(census.tallies)
    names = sorted(gaps, key=lambda name: -gaps[name])
    if not names:
        return
    worst = ", ".join(f"{quoted(name)} ({counted(gaps[name], 'row')})" for name in names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        worst += f" and {counted(len(names) - _MOST_NAMED, 'other column')}"
    yield f"missing numbers were filled in with the mean: {worst}"


def warnings_about(validator: Validator, comparison: Comparison) -> Iterator[str]:
    """All the warnings of a fit: about a flattering score, the rows, the classes, the estimator and a poor score."""
    dataset = validator.dataset
    rows = validator.rows
    where = f"in a sample of {counted(len(rows.y), 'row')}, " if len(rows.y) < dataset.census.n_rows else ""
    trials = Trials(validator, comparison)
    flattering = list(trials.warnings_of_dependence())
    for name in _giveaways(rows.columns, rows.y, dataset.copies, are_classes=rows.are_classes):
        flattering.append(where + leak_in_words([name]))
    if not flattering and (leak := trials.warning_of_leak()):
        flattering.append(leak)
    yield from flattering
    for warning in _about_rows(dataset):
        yield where + warning
    classes = dataset.problem.target.classes
    decision = validator.decision
    if (
        classes is not None
        and rows.scoring == "accuracy"
        and (decision is None or decision.threshold is None)
    ):
        yield from _imbalance(dataset.census.class_counts, classes)
    yield from comparison.warnings
    if not comparison.results[0].sums.beats_guessing(rows.scoring, comparison.baseline, decision):
        yield NO_BETTER


def _about_rows(dataset: Dataset) -> Iterator[str]:
    problem = dataset.problem
    y = problem.target.values
    are_classes = problem.target.classes is not None
    numbers = {
        name: column
        for name, column in problem.columns.items()
        if problem.kinds[name] == "number" and not isinstance(column, Text)
    }
    if not are_classes:
        numbers[problem.name] = y
    yield from _codes_for_missing(numbers)
    bystanders = {name: column.values for name, column in problem.bystanders.items()}
    repeated = count_repeats(dataset.copies, problem.columns | bystanders, y)
    if repeated:
        consequence = "copies in different folds may flatter the score, so remove them if they are one record"
        if dataset.keeps_copies_together:
            consequence = "copies of a row were kept in one fold, so that they do not flatter the score"
        yield f"the table has {counted(repeated, 'repeated row')}; {consequence}"


def _codes_for_missing(columns: dict[str, Array]) -> Iterator[str]:
    """A warning for each value that looks like a code for missing in some column."""
    codes = {code for column in columns.values() for code in _isolated_codes(column)}
    for code in sorted(codes):
        counts = {name: int(np.sum(column == code)) for name, column in columns.items()}
        having = [name for name, count in counts.items() if count]
        names = [name for name in having if _is_at_an_end(columns[name], code, codes)]
        text = _spelt(code)
        spellings = [text] if names == having else [f"{name}={text}" for name in names]
        yield (
            f"{text} fills {counted(sum(counts[name] for name in names), 'cell')} of {listed(names)}, far from the "
            f"other values; if it stands for missing, use {option('na', spellings)}"
        )


def _is_at_an_end(column: Array, code: float, codes: set[float]) -> bool:
    others = column[~np.isnan(column) & ~np.isin(column, list(codes))]
    return not len(others) or not others.min() < code < others.max()


def _spelt(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def _isolated_codes(column: Array) -> Iterator[float]:
    """The lowest or highest values that look typed, and are much further from the others than those are apart."""
    tick()
    for sign in (1, -1):
        extreme = _spelt(np.fmin.reduce(column) if sign == 1 else np.fmax.reduce(column))
        if not (_PLAIN_CODE.fullmatch(extreme) or _ROUND_CODE.fullmatch(extreme)):
            continue
        values, counts = np.unique(sign * column[~np.isnan(column)], return_counts=True)
        halves = values / 2  # so that no difference overflows
        found: list[float] = []
        for end in range(min(_MOST_CODES, len(values) - _FEWEST_VALUES + 1)):
            text = _spelt(sign * values[end])
            is_frequent = counts[end] >= max(_FEWEST_CODED_CELLS, _LEAST_CODED_SHARE * len(column))
            if not (_PLAIN_CODE.fullmatch(text) or (is_frequent and _ROUND_CODE.fullmatch(text))):
                break
            lower, upper = np.quantile(halves[end + 1 :], [0.25, 0.75])
            if halves[end + 1] - halves[end] > _CODE_GAP * (upper - lower):
                found = (sign * values[: end + 1]).tolist()
        yield from found


def _giveaways(columns: dict[str, Column], y: Array, copies: Array, *, are_classes: bool) -> Iterator[str]:
    """Each column by which the rows, once sorted, each have nearly the target of the last."""
    _, distinct, _ = distinct_keys(copies)
    rows = np.random.default_rng(0).choice(distinct, min(len(distinct), _MOST_ROWS), replace=False)
    if len(columns) < 2 or len(rows) < _FEWEST_ROWS:
        return
    y = y[rows]
    if are_classes:  # `by_chance` is what `_unexplained` gives on average for rows in a random order
        by_chance = 1 - np.sum((np.bincount(y) / len(y)) ** 2)
    else:
        y = y / (np.abs(y).max() or 1)
        by_chance = 2 * y.var()
    for name, column in columns.items():
        tick()
        unexplained = _unexplained(column, rows, y, are_classes=are_classes)
        is_most_rows = 2 * len(unexplained) > len(y)
        if is_most_rows and unexplained.mean() < _GIVEAWAY * by_chance:
            yield name


def _unexplained(column: Column, rows: Array, y: Array, *, are_classes: bool) -> Array:
    """For pairs of rows that are neighbours in a column: whether their class differs, or the squared difference."""
    values = np.nan_to_num((column.codes if isinstance(column, Text) else column)[rows], nan=np.inf)
    # Without ties any sort gives one order, and the unstable one is several times as fast.
    has_ties = len(sorted_counts(values)[0]) < len(values)
    order = np.argsort(values, kind="stable" if has_ties else None)
    values = values[order]
    changes = np.diff(y[order])
    ties = values[1:] == values[:-1]
    if isinstance(column, Text) or ties.mean() > _TIED_SHARE:
        changes = changes[ties]
    elif are_classes:  # even a perfect column has to pass from each class to the next
        changes[np.flatnonzero(changes)[: len(np.unique(y)) - 1]] = 0
    return changes != 0 if are_classes else changes**2


def _imbalance(counts: Array, classes: Array) -> Iterator[str]:
    if counts.max() >= _IMBALANCE * counts.min():
        other_way = f", or a lower {option_name('threshold')}" if len(counts) == 2 else ""
        yield (
            f"the classes are imbalanced: {quoted(classes[counts.argmax()])} has {counted(counts.max(), 'row')} and "
            f"{quoted(classes[counts.argmin()])} has {counts.min():,}, so accuracy says little of the rare ones; "
            f"consider {option('scoring', 'balanced_accuracy')}{other_way}"
        )

"""Signs in a table that a score on it should not be believed."""

from collections.abc import Iterator

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.text import counted, listed, quoted
from nearline.tables.columns.features import Column, Text

_FEWEST_ROWS = 20
_GIVEAWAY = 0.01  # of the target's variation is left unexplained
_IMBALANCE = 4


def codes_for_missing(columns: dict[str, Array]) -> Iterator[str]:
    """A frequent lowest or highest value, much further from the others than they are from each other."""
    codes = set()
    for column in columns.values():
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        for end, rest in ((0, values[1:]), (-1, values[:-1])) if len(values) > 5 else ():
            low, high = np.quantile(rest / 2, [0.25, 0.75])
            if counts[end] >= max(3, 0.003 * len(column)) and abs(values[end] / 2 - rest[end] / 2) > 2.5 * (
                high - low
            ):
                codes.add(float(values[end]))
    for code in sorted(codes):
        names = [name for name, column in columns.items() if code in (np.nanmin(column), np.nanmax(column))]
        cells, text = sum(int(np.sum(columns[name] == code)) for name in names), repr(code).removesuffix(".0")
        yield (
            f"{text} fills {counted(cells, 'cell')} of {listed(names)}, far from the other values; "
            f"if it stands for missing, use --na={text}"
        )


def giveaways(columns: dict[str, Column], y: Array, are_classes: bool, groups: Array) -> Iterator[str]:
    """A column by which the rows, once sorted, each have nearly the target of the last."""
    rows = np.random.default_rng(0).permutation(np.unique(groups, return_index=True)[1])[:20_000]
    if len(columns) < 2 or len(rows) < _FEWEST_ROWS:
        return
    y = y[rows] if are_classes else y[rows] / (np.abs(y[rows]).max() or 1)
    chance = 1 - np.sum((np.bincount(y) / len(y)) ** 2) if are_classes else 2 * y.var()
    for name, column in columns.items():
        values = np.nan_to_num((column.codes if isinstance(column, Text) else column)[rows], nan=np.inf)
        order = np.argsort(values, kind="stable")
        changes, ties = np.diff(y[order]), values[order][1:] == values[order][:-1]
        if isinstance(column, Text) or ties.mean() > 0.9:
            changes = changes[ties]
        elif are_classes:  # even a perfect column has to pass from each class to the next
            changes[np.flatnonzero(changes)[: len(np.unique(y)) - 1]] = 0
        unexplained = (changes != 0) if are_classes else changes**2
        if 2 * len(changes) > len(y) and unexplained.mean() < _GIVEAWAY * chance:
            yield (
                f"column {quoted(name)} alone predicts the target almost perfectly, so it may give away the answer; "
                "if it would not be known in time, leave it out with --drop"
            )


def imbalance(counts: Array, classes: Array) -> Iterator[str]:
    if counts.max() >= _IMBALANCE * counts.min():
        yield (
            f"the classes are imbalanced: {quoted(classes[counts.argmax()])} has {counted(counts.max(), 'row')} and "
            f"{quoted(classes[counts.argmin()])} has {counts.min():,}, so accuracy says little of the rare ones; "
            "consider --scoring balanced_accuracy"
        )

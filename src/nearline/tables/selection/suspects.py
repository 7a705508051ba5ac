"""Columns that may be a group or a time, although the user has not said so.

Holding out the values of any column that matters lowers a score, so a fall alone would accuse every useful column. A
suspect must first look like a group or a time, by its name or its values. `trials` then measures it.
"""

import re
from collections.abc import Iterator
from functools import cache, partial
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from nearline.runtime.arrays import Array
from nearline.runtime.progress import tick
from nearline.tables.columns.features import Bystander, Text
from nearline.tables.columns.problem import Problem
from nearline.tables.columns.tallies import has_fractions

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][a-z]*|#")
_CODE = re.compile(r".*\d\w*")  # such as "p017" or "a3f9"

# A name is a group's if it ends in one of the first words, or is just one of the second.
_END_OF_GROUP_NAME = re.compile(
    "id|uid|uuid|no|nr|#|key|subject|subj|patient|person|participant|individual|user|customer|client|account|student|"
    "speaker|player|driver|author|employee|household|animal|machine|device|sensor|engine|vehicle|site|station|store|"
    "shop|hospital|clinic|school|farm|firm|company|batch|session"
)
_GROUP_NAMES = {"group", "cluster", "unit", "lot", "plant", "plot", "family", "entity", "pid"}
_AFTER_GROUP_NAMES = {"name", "code", "number", "num", "label"}
# The parts of a calendar, each with the greatest value that it has if it only comes round.
_CYCLES = {"hour": 24, "hr": 24, "weekday": 7, "day": 31, "week": 53, "month": 12, "mnth": 12, "quarter": 4}
_ENDS_OF_TIME_NAMES = {"date", "datetime", "timestamp", "year", "yr", "period", *_CYCLES}
_TIME_NAMES = {"time", "t", "ts", "step", "epoch", "timestep", "elapsed"}
# "Time" after one of these is a moment. After most other words it is a duration.
_EVENT = re.compile("date|event|order|sale|start|end|test|visit|created|unix|epoch|sample")
_OF_BIRTH = {"birth", "dob", "born", "birthday", "birthdate"}
_OF_RATES = {"per", "of", "since"}  # as in "hours per week" and "day of year"
_UNIT_OF_TIME = re.compile("s|secs?|seconds|ms|min|h|hours|days|utc|local|no|nr|number|index|id")
# Whole numbers in these ranges are dates such as 20240131, or seconds or milliseconds since 1970.
_RANGES_OF_MOMENTS = ((19_000_101, 21_001_231), (6e8, 2.2e9), (6e11, 2.2e12))

_MOST_SUSPECTS = 2  # in each role, since each takes up to five more fits
_FEWEST_VALUES = 5  # one for each fold
_FEWEST_TIMES = 4  # unless the file is sorted by them
_FEWEST_COUNTED = 20  # values of a counter
_LEAST_ROWS_PER_GROUP = 1.3
_TARGET_CHANCE_IF_NAMED = 0.1  # even a column with a group's name must hint at a say in the target

# A column without a group's name has no group of more than this share of the rows, and sets the target apart.
_LARGEST_GROUP = 0.25
_TARGET_CHANCE = 1e-3
_LEAST_TARGET_CORRELATION = 0.03
# It also shows one sign of being no ordinary category. These are the values that each sign needs.
_VALUES_IF_UNUSED_OR_IN_RUNS = 10
_VALUES_IF_CODES = 21
_VALUES_IF_TEXT = 50
# The last sign is that its rows resemble each other so much, in so many of the first few other columns.
_TELLING_CORRELATION = 0.5
_TELLING_COLUMNS = 2
_COMPARED_COLUMNS = 50
_COMPARED_CLASSES = 5
_MOST_EXAMINED = 20  # columns, so that a wide table of codes takes little time


class Suspect(NamedTuple):
    """A column and the role that it may have. Its values are numbers or codes, with NaN for missing."""

    name: str
    role: Literal["group", "time"]
    values: Array


def suspected_groups(problem: Problem) -> list[Suspect]:
    """The columns that most look like a group: those with such a name first, and then by the target's correlation."""
    columns = _all_columns(problem)
    targets = cache(partial(_as_numbers, problem))
    named = []
    unnamed = []
    for name, column in columns.items():
        tick()
        words = _words(name)
        is_named = _has_name_of_group(words)
        is_calendar = column.kind in ("date", "time") or words[-1] in _ENDS_OF_TIME_NAMES | _TIME_NAMES
        if is_calendar or has_fractions(column.values):
            continue
        levels = _Levels(column.values)
        if levels.count < _FEWEST_VALUES or levels.n_rows < _LEAST_ROWS_PER_GROUP * levels.count:
            continue
        spread = max((levels.spread(target) for target in targets()), key=lambda each: each.correlation)
        is_set_apart = spread.is_clear() and (column.kind == "text" or spread.is_rough())
        if is_named and spread.chance() < _TARGET_CHANCE_IF_NAMED:
            named.append((-spread.correlation, name))
        elif levels.sizes.max() <= _LARGEST_GROUP * levels.n_rows and is_set_apart:
            unnamed.append((-spread.correlation, name))
    examined = (
        name for _, name in sorted(unnamed)[:_MOST_EXAMINED] if _is_no_category(name, columns, problem)
    )
    names = [*(name for _, name in sorted(named)), *examined]
    return [Suspect(name, "group", columns[name].values) for name in names[:_MOST_SUSPECTS]]


def suspected_times(problem: Problem) -> list[Suspect]:
    """The columns that most look like a time. Of those by which the file is sorted, one stands for all."""
    in_order: list[tuple[int, int, Suspect]] = []  # the strongest sign first, and then the most values
    others: list[tuple[int, int, Suspect]] = []
    for name, column in _all_columns(problem).items():
        tick()
        is_missing = np.isnan(column.values)
        known = column.values[~is_missing] if is_missing.any() else column.values
        if column.kind not in ("number", "date") or not len(known) or _OF_BIRTH & set(_words(name)):
            continue
        is_sorted = _is_monotonic(known)
        signs = (
            column.kind == "date",
            _has_name_of_time(name, known, is_sorted=is_sorted),
            _are_moments(known),
            is_sorted and _is_counter(known) and not _is_sorted_by_content(problem),
        )
        if any(signs) and (count := len(np.unique(known))) >= (2 if is_sorted else _FEWEST_TIMES):
            suspect = Suspect(name, "time", column.values)
            (in_order if is_sorted else others).append((signs.index(True), -count, suspect))
    ranked = [*sorted(in_order)[:1], *sorted(others)]
    return [suspect for _, _, suspect in sorted(ranked, key=lambda entry: entry[0])[:_MOST_SUSPECTS]]


def _all_columns(problem: Problem) -> dict[str, Bystander]:
    features = {name: Bystander.of(column, problem.kinds[name]) for name, column in problem.columns.items()}
    return features | problem.bystanders


def _words(name: str) -> list[str]:
    """The words of a name, in lower case, however they are joined. There is at least one."""
    return [word.lower() for word in _WORD.findall(name)] or [""]


def _is_monotonic(values: Array) -> bool:
    return bool((values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all())


def _has_name_of_group(words: list[str]) -> bool:
    if len(words) > 1 and words[-1] in _AFTER_GROUP_NAMES:
        return _has_name_of_group(words[:-1])
    stem = words[-1].removesuffix("id")
    return bool(any(map(_END_OF_GROUP_NAME.fullmatch, (words[-1], stem))) or "".join(words) in _GROUP_NAMES)


def _has_name_of_time(name: str, values: Array, *, is_sorted: bool) -> bool:
    words = _words(name)
    while len(words) > 1 and _UNIT_OF_TIME.fullmatch(words[-1]):
        words.pop()
    *first, last = words
    if _OF_RATES & set(first):
        return False
    if last in _CYCLES:
        return is_sorted or values.max() > _CYCLES[last]
    if last in _TIME_NAMES:
        return is_sorted or not first or bool(_EVENT.fullmatch(first[-1]))
    return last in _ENDS_OF_TIME_NAMES


def _are_moments(values: Array) -> bool:
    if has_fractions(values):
        return False
    least = values.min()
    most = values.max()
    return any(start <= least and most <= end for start, end in _RANGES_OF_MOMENTS)


def _is_counter(values: Array) -> bool:
    """Whether sorted numbers are whole, and nearly all differ."""
    steps = int(np.count_nonzero(values[1:] != values[:-1]))
    return steps >= max(_FEWEST_COUNTED, len(values) / 2) and not has_fractions(values)


def _is_sorted_by_content(problem: Problem) -> bool:
    """Whether the file is in order of its target or of some text, so that a counter is no clock."""
    target = problem.target
    if target.classes is None:
        if _is_monotonic(target.values):
            return True
    elif _Levels(target.values.astype(np.float64)).are_in_runs():
        return True
    texts = (column for column in problem.columns.values() if isinstance(column, Text))
    return any(_Levels(column.codes.astype(np.float64)).are_in_runs() for column in texts)


def _as_numbers(problem: Problem) -> list[Array]:
    """The ranks of a numeric target, which no wild value can sway, or an indicator of each common class."""
    y = problem.target.values
    if problem.target.classes is None:
        return [np.searchsorted(np.sort(y), y).astype(np.float64)]
    return [(y == label).astype(np.float64) for label in np.argsort(-np.bincount(y))[:_COMPARED_CLASSES]]


def _is_no_category(name: str, columns: dict[str, Bystander], problem: Problem) -> bool:
    """Whether a column shows a sign that its values name things, of which new rows may bring new ones."""
    levels = _Levels(columns[name].values)
    feature = problem.columns.get(name)
    if levels.count >= _VALUES_IF_UNUSED_OR_IN_RUNS and (feature is None or levels.are_in_runs()):
        return True
    are_codes = not isinstance(feature, Text) or all(
        _CODE.fullmatch(text) for text in feature.categories if text
    )
    if levels.count >= (_VALUES_IF_CODES if are_codes else _VALUES_IF_TEXT):
        return True
    telling = (
        levels.spread(other).correlation >= _TELLING_CORRELATION for other in _others(name, columns, problem)
    )
    return sum(telling) >= _TELLING_COLUMNS


def _others(name: str, columns: dict[str, Bystander], problem: Problem) -> Iterator[Array]:
    """The first few other features, within [−1, 1], and with the median for a missing value."""
    for other in list(problem.columns)[:_COMPARED_COLUMNS]:
        known = columns[other].values[~np.isnan(columns[other].values)]
        if other != name and len(known):
            unit = np.abs(known).max() or 1
            yield np.nan_to_num(columns[other].values / unit, nan=np.median(known / unit))


class _Spread(NamedTuple):
    """A one-way analysis of variance of some numbers, by the levels of a column in their order."""

    means: Array
    sizes: Array
    between: float  # the mean squares
    within: float

    @property
    def correlation(self) -> float:
        """The intraclass correlation: that of two rows of one level."""
        total = self.between + (self.sizes.mean() - 1) * self.within
        return float((self.between - self.within) / total) if total else 0.0

    def chance(self) -> float:
        """How likely levels as unlike as these would be, if they had no say."""
        count = len(self.sizes)
        ratio = self.between / self.within if self.within else np.inf
        return float(special.fdtrc(count - 1, self.sizes.sum() - count, ratio))

    def is_clear(self) -> bool:
        """Whether the levels differ by far more than chance, and by enough to matter."""
        return self.chance() < _TARGET_CHANCE and self.correlation >= _LEAST_TARGET_CORRELATION

    def is_rough(self) -> bool:
        """Whether neighbouring levels differ at least half as much as any two do. Those of a quantity are alike."""
        noise = self.within / self.sizes
        centred = self.means - np.average(self.means, weights=self.sizes)
        of_any = 2 * np.average(centred**2 - noise, weights=self.sizes)
        weights = np.minimum(self.sizes[1:], self.sizes[:-1])
        of_neighbours = np.average(np.diff(self.means) ** 2 - noise[1:] - noise[:-1], weights=weights)
        return bool(of_neighbours > of_any / 2)


class _Levels:
    """The distinct values of a column, in order. Rows without a value take no part."""

    def __init__(self, values: Array) -> None:
        self._is_known = ~np.isnan(values)
        _, self._codes, self.sizes = np.unique(
            values[self._is_known], return_inverse=True, return_counts=True
        )
        self.count = len(self.sizes)
        self.n_rows = len(self._codes)

    def are_in_runs(self) -> bool:
        """Whether there are several, and the rows of nearly each follow one another."""
        runs = 1 + np.count_nonzero(self._codes[1:] != self._codes[:-1])
        return self.count > 1 and bool(runs < 2 * self.count)

    def spread(self, numbers: Array) -> _Spread:
        """How some numbers, one for each row, vary between the levels and within them."""
        numbers = numbers[self._is_known]
        means = np.bincount(self._codes, numbers) / self.sizes
        between = self.sizes @ (means - numbers.mean()) ** 2 / (self.count - 1)
        within = np.sum((numbers - means[self._codes]) ** 2) / (self.n_rows - self.count)
        return _Spread(means, self.sizes, float(between), float(within))

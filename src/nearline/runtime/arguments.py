"""Checks of single arguments, with messages that name them."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from nearline.runtime.errors import ArgumentError


def integer(name: str, value: Any, least: int = 1) -> int:
    """`value` as an int of at least `least`."""
    if not isinstance(value, (int, Integral)) or value < least:
        raise ArgumentError(f"{name} must be an integer of at least {least}; got {value!r}")
    return int(value)


def number(name: str, value: Any, least: float = 0, most: float = math.inf, ends: str = "[)") -> float:
    """`value` as a float in an interval, whose `ends` are square brackets where it is closed."""
    if not (isinstance(value, (float, int, Real)) and _is_within(value, least, most, ends)):
        raise ArgumentError(
            f"{name} must be a number in {ends[0]}{least:g}, {most:g}{ends[1]}; got {value!r}"
        )
    return float(value)


def _is_within(value: Any, least: float, most: float, ends: str) -> bool:
    is_above = value >= least if ends[0] == "[" else value > least
    is_below = value <= most if ends[1] == "]" else value < most
    return bool(is_above and is_below)


def boolean(name: str, value: Any) -> bool:
    """`value` as a bool."""
    if not isinstance(value, (bool, np.bool_)):
        raise ArgumentError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: Collection[str | None]) -> Any:
    """`value`, which must be one of `choices`."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value

"""Numbers as people write them: a sign, digits with a decimal mark and separators of thousands, and a unit.

A cell is first parted from its unit, and its digits are then matched against two patterns, one for each decimal mark. A
cell that fits only one, such as `1,5`, is a *witness* for that mark. One such as `1,234` fits both, and is *unclear*.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.tables.reading.options import DecimalMark

MARKS: tuple[DecimalMark, ...] = (".", ",")
OTHER_MARK: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}
PERCENT = "%"

_THOUSANDS_SEPARATORS = {mark: OTHER_MARK[mark] + " '’\u00a0\u202f" for mark in MARKS}
_BLANKS = r"[\s\x{a0}\x{202f}]*"
_CURRENCY_CODES = (
    "AED|ARS|AUD|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KES|KRW|MXN|MYR|NGN|NOK|NZD|PHP|"
    r"PKR|PLN|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR|Rs\.?|Rp|S?Fr\.|kr\.?"
)
# A sign of currency may stand anywhere, and a code in front. Behind the digits, a code is a unit like any other.
_CURRENCY = rf"^(?P<sign>[-+(]?){_BLANKS}(?P<code>{_CURRENCY_CODES}|[A-Z]{{0,2}}\p{{Sc}}){_BLANKS}"
_LATER_CURRENCY = rf"{_BLANKS}(?P<code>\p{{Sc}}){_BLANKS}"
_SUFFIX = rf"(?P<last>[\d.,)]){_BLANKS}(?P<code>%|[\pL°℃℉/][\pL/²³]{{0,9}}\.?)(?P<close>\)?)$"
_SIGNS = {
    r"^\((.*)\)$": r"-\1",  # an accountant's minus
    r"(\d)[.,][-–]$": r"\1",  # 12.– is a whole amount
    r"^(.*\d[.,]\d+|\d{3,})-$": r"-\1",  # a ledger's minus; 2- is more likely a grade
}
_CODE_AS_UNIT = re.compile(_CURRENCY_CODES, re.IGNORECASE)
_FACTOR = re.compile(
    r"%|\W?(k|m|mm|mn|mio|b|bn|tsd|lakh|cr|crore|thousand|million|billion|万|亿)", re.IGNORECASE
)
_IS_UNADORNED = r"^[-+]?[\d.,]*$"
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_LIKE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_GLANCE = 200  # cells, which show whether a column is worth converting at once


def _pattern(mark: DecimalMark) -> str:
    in_threes = rf"[1-9]\d{{0,2}}([{_THOUSANDS_SEPARATORS[mark]}]\d{{3}})+"
    in_lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if mark == "." else ""
    return rf"^[-+]?((\d+|{in_threes}{in_lakhs})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"


def is_currency(unit: str) -> bool:
    """Whether a unit is a sign or a code of money."""
    return bool(_CODE_AS_UNIT.fullmatch(unit) or matches(pa.array([unit]), r"^[a-zA-Z]{0,2}\p{Sc}$")[0])


def is_factor(unit: str) -> bool:
    """Whether a unit may multiply its number, as % and k do, so that a bare number beside it is in doubt."""
    return bool(_FACTOR.fullmatch(unit))


def is_symbol(unit: str) -> bool:
    """Whether a unit shows by itself that its cell is a number. A word may as well be part of a code, as in 12b."""
    return unit == PERCENT or is_currency(unit)


def matches(cells: pa.Array, pattern: str) -> Array:
    """A mask of the strings in which a pattern of RE2 is found."""
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def plain_numbers(cells: pa.Array, missing: Sequence[str]) -> Array | None:
    """Strings as numbers, if each is missing or is written as a program would. That is far quicker than `Numerals`.

    `missing` has the spellings, in lower case, that become NaN.
    """
    first = cells[:_GLANCE]
    is_missing = pc.is_in(pc.utf8_lower(first), pa.array(missing)).to_numpy(zero_copy_only=False)
    if cells.null_count or not (matches(first, _PLAIN) | is_missing).all():
        return None
    numbers = None if is_missing.any() else _cast(cells)
    if numbers is None:
        numbers = _cast(pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(missing)), None, cells))
    return numbers


def _cast(cells: pa.Array) -> Array | None:
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return (
        numbers.to_numpy(zero_copy_only=False) if pc.all(pc.is_finite(numbers), min_count=0).as_py() else None
    )


def shows_point(plain: pa.Array) -> bool | None:
    """Of plain numbers: True if an early one is a witness for the point, False if none has one, and otherwise None."""
    first = plain[:_GLANCE]
    if (matches(first, r"\.\d") & ~matches(first, _LIKE_THOUSANDS)).any():
        return True
    return None if pc.any(pc.match_substring(plain, ".")).as_py() else False


class Numerals:
    """A column of trimmed strings, as far as they are numbers. Each different text is looked at once.

    Attributes
    ----------
    missing : array of bool
        The rows that have one of the spellings of missing.
    fits : dict
        For each decimal mark, the rows that are numbers with it, whatever their unit.
    """

    def __init__(self, cells: pa.Array, missing: Sequence[str]) -> None:
        encoded = cells.dictionary_encode()
        self._codes = encoded.indices.to_numpy()
        is_missing = pc.is_in(pc.utf8_lower(encoded.dictionary), pa.array(missing)).to_numpy(
            zero_copy_only=False
        )
        self._digits, units = _parted(encoded.dictionary)
        self._fits = {mark: matches(self._digits, _pattern(mark)) & ~is_missing for mark in MARKS}
        self.missing = is_missing[self._codes]
        self.fits = {mark: fits[self._codes] for mark, fits in self._fits.items()}
        units = pc.if_else(self._fits["."] | self._fits[","], units, "").dictionary_encode()
        self._units = [_usual_form(unit) for unit in units.dictionary.to_pylist()]
        self._unit_codes = units.indices.to_numpy()[self._codes]

    @cached_property
    def is_number(self) -> Array:
        """The rows that are numbers with either mark."""
        return self.fits["."] | self.fits[","]

    def share(self) -> float:
        """The share of the filled cells that are numbers."""
        return float(self.is_number.sum() / max(1, (~self.missing).sum()))

    def witnesses(self, mark: DecimalMark) -> Array:
        """The rows that are numbers only with this mark."""
        return self.fits[mark] & ~self.fits[OTHER_MARK[mark]]

    def digits_match(self, pattern: str) -> Array:
        """The rows that are numbers in whose sign and digits a pattern is found."""
        return matches(self._digits, pattern)[self._codes] & self.is_number

    @cached_property
    def unit_counts(self) -> Counter[str]:
        """How many numbers have each unit, or with "" none."""
        counts: Counter[str] = Counter()
        by_code = np.bincount(self._unit_codes[self.is_number], minlength=len(self._units))
        for unit, count in zip(self._units, by_code.tolist(), strict=True):
            counts[unit] += count
        return +counts

    def usual_unit(self) -> str:
        """The commonest unit. Bare numbers give way to a currency, which changes no value."""
        for unit, _ in self.unit_counts.most_common(2):
            if unit and (unit == self.unit_counts.most_common(1)[0][0] or is_currency(unit)):
                return unit
        return ""

    def with_units(self, units: Sequence[str]) -> Array:
        """The rows that are numbers with one of these units."""
        return np.array([unit in units for unit in self._units], bool)[self._unit_codes] & self.is_number

    def sizes(self, rows: Array) -> Array:
        """For each different text among some rows, how many of them have it."""
        return np.unique(self._codes[rows], return_counts=True)[1]

    def values(self, mark: DecimalMark) -> Array:
        """The numbers as they read with this mark, and NaN for the other rows. A percentage is in hundredths."""
        digits = pc.if_else(self._fits[mark], self._digits, None)
        digits = _rewritten(digits, {f"[{_THOUSANDS_SEPARATORS[mark]}+]": "", ",": "."})
        values = digits.cast(pa.float64()).to_numpy(zero_copy_only=False)[self._codes]
        if PERCENT in self.unit_counts:  # moving the exponent rounds only once
            moved = pc.replace_substring_regex(digits, "^([^eE]*)$", r"\1e-2").cast(pa.float64())
            hundredths = moved.to_numpy(zero_copy_only=False)[self._codes]
            hundredths = np.where(self.digits_match("[eE]"), values / 100, hundredths)
            values = np.where(self.with_units([PERCENT]), hundredths, values)
        return values


def _parted(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The sign and digits of each text, if it is a number, and its unit."""
    units = pa.repeat("", len(texts))
    if matches(texts, _IS_UNADORNED).all():
        return texts, units
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.if_else(matches(texts, "[０-９]"), pc.utf8_normalize(texts, "NFKC"), texts)
        texts = pc.replace_substring(texts, "−", "-")
    for pattern, rest in ((_CURRENCY, r"\1"), (_LATER_CURRENCY, ""), (_SUFFIX, r"\1\3")):
        found = pc.struct_field(pc.extract_regex(texts, pattern), "code")
        if found.null_count < len(found):
            units = pc.binary_join_element_wise(units, found.fill_null(""), "")
            texts = pc.replace_substring_regex(texts, pattern, rest, max_replacements=1)
    return _rewritten(texts, _SIGNS), units


def _usual_form(unit: str) -> str:
    """One spelling for a unit in any case or number. Case still parts milli from mega."""
    unit = unit.removesuffix(".")
    if re.fullmatch("[mM][A-Za-z]?", unit) and unit.lower() not in ("mm", "ml", "mg"):
        return unit
    if is_currency(unit):
        return unit.upper()
    return unit.lower().removesuffix("s") if len(unit) > 2 and "/" not in unit else unit.lower()


def _rewritten(cells: pa.Array, replacements: dict[str, str]) -> pa.Array:
    for pattern, replacement in replacements.items():
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells

"""Settling a column's decimal mark and unit from all its cells. `numerals` explains witnesses and unclear cells.

The mark is the one with the most witnesses. If a column has only unclear cells, the mark comes from its earlier blocks,
the other columns or the training table. Failing these, or where they are in doubt, the user is asked.

The unit is the one that the cells share. A cell with another is bad in training. Later it is flagged if it can be read
at all, which it can if its unit is a symbol.
"""

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import option
from nearline.runtime.text import counted, quoted
from nearline.tables.columns.spellings.numerals import (
    MARKS,
    OTHER_MARK,
    PERCENT,
    Numerals,
    is_currency,
    is_factor,
    is_symbol,
)
from nearline.tables.columns.spellings.reader import CellReader
from nearline.tables.reading.options import DecimalMark


def decimal_mark(cells: CellReader, name: str, numerals: Numerals, remedy: str) -> DecimalMark:
    """The mark with which to read a column, found as the module's docstring says."""
    mark = max(MARKS, key=lambda mark: np.count_nonzero(numerals.witnesses(mark)))
    witnesses = numerals.witnesses(mark)
    if given := cells.reading.decimal:
        # A column that mostly shows points has them, whatever the other columns have.
        has_points = (
            2 * witnesses.sum() > numerals.digits_match("[.,]").sum() and not numerals.witnesses(",").any()
        )
        return "." if has_points else given
    if witnesses.any():
        if mark == "," and cells.trained is None:
            _refuse_possible_lists(cells, name, witnesses, remedy)
        return _as_mark(cells.fix_format(name, mark, witnesses, matter="decimal mark", keyword="decimal"))
    is_unclear = numerals.digits_match("[.,]")
    if not is_unclear.any():
        return "."
    assumed = cells.column_formats.get(name) or _mark_from_elsewhere(cells, name, numerals)
    if assumed is None:
        ways = f"{option('decimal', '.')} or {option('decimal', ',')}"
        cells.refuse(
            name, is_unclear, f"could have a decimal mark or a thousands separator; say which with {ways}"
        )
    return _as_mark(cells.column_formats.setdefault(name, str(assumed)))


def _refuse_possible_lists(cells: CellReader, name: str, witnesses: Array, remedy: str) -> None:
    if pointed := [other for other in cells.others.columns_showing(".") if other != name]:
        complaint = (
            f"has a comma, although column {quoted(pointed[0])} has decimal points; "
            f"if it is a number, use {option('decimal', ',')}{remedy}"
        )
        cells.refuse(name, witnesses, complaint)


def _mark_from_elsewhere(cells: CellReader, name: str, numerals: Numerals) -> DecimalMark | None:
    """The mark of a column that has only unclear cells, or None if it is in doubt."""
    shown = cells.others.decimal
    if own := cells.trained_format(name).mark:
        # The other mark proves a change of custom only in a column that had this one.
        others = cells.others.columns_showing(OTHER_MARK[own])
        marks = {cells.trained_format(other).mark for other in others}
        if shown == OTHER_MARK[own] and own in marks:
            return shown
        return None if shown == OTHER_MARK[own] and marks == {None} else own
    has_whole_numbers = numerals.digits_match("^[^.,]*[1-9][^.,]*$").any()
    is_money = is_currency(numerals.usual_unit())
    # Whoever writes 350 and not 350.000 would write 1.1, and not 1.100. Nor has money three decimals beside none.
    is_doubtful = has_whole_numbers and (is_money or numerals.digits_match(r"\.\d\d0$").any())
    if cells.trained is None and shown == "." and is_doubtful:
        return None
    if assumed := shown or (cells.trained and cells.trained.decimal):
        return assumed
    # A point is taken for the mark, but not among semicolons, which are the sign of a country with decimal commas.
    is_likely_thousands = cells.trained is None and (has_whole_numbers or is_money)
    return (
        None
        if cells.table.separator == ";" or is_likely_thousands or numerals.digits_match(",").any()
        else "."
    )


def refused_units(cells: CellReader, name: str, numerals: Numerals, values: Array, remedy: str) -> Array:
    """Settle the column's unit, and deal with the cells that have another. Return those that are bad."""
    trained = cells.trained_format(name).unit
    unit = numerals.usual_unit() if trained is None else trained
    if cells.trained is not None and trained is None and not is_symbol(unit):
        unit = ""  # an older model was trained on no such word
    cells.settle(name, unit=unit)
    is_bare = numerals.with_units([""]) & (values != 0)  # nothing is nothing in any unit
    differs = numerals.is_number & ~numerals.with_units(["", unit])
    if is_factor(unit) and not (unit == PERCENT and cells.table.is_sheet):  # whose numbers are shares already
        differs |= is_bare
    elif unit and cells.trained is None:
        count = int(is_bare.sum())
        others = f", although {counted(count, 'cell')} do not say so" if count > 1 else ""
        others = ", although one cell does not say so" if count == 1 else others
        if others or not is_symbol(unit):
            cells.notes.append(f"column {quoted(name)}: the numbers are read as being in {unit}{others}")
    is_refused = differs
    if cells.trained is not None:
        is_refused = differs & ~numerals.with_units(["", *filter(is_symbol, numerals.unit_counts)])
        cells.disagreeing[name] = differs & ~is_refused
    others = "the other cells" if cells.trained is None else "the training table"
    usual = f"{quoted(unit)}, as in {others}" if unit else f"none, as in {others}"
    cells.reject(name, is_refused, f"should have the unit {usual}; fix it{remedy}")
    return is_refused


def _as_mark(column_format: str) -> DecimalMark:
    return "," if column_format == "," else "."

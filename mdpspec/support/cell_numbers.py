"""Numbers as people write them in a table: with a decimal point or comma, thousands, a currency, or as a fraction."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

_PLAIN = re.compile(r"[-+0-9.eE\n]*")
# A point that cannot be a thousands separator.
_SURE_POINT = re.compile(r"\.(?![0-9]{3}$)|^[-+]?(?:0?|[0-9]{4,})\.", re.MULTILINE)
_CURRENCY = re.compile("[$€£¥₹₩]")
_DRESSED = re.compile(
    rf"(?P<sign>[-+]?){_CURRENCY.pattern}?\s*(?P<late>-?)(?P<digits>[0-9.,' ]*[0-9][.]?)"
    rf"(?P<power>[eE][-+]?[0-9]{{1,3}})?\s*(?:(?P<percent>%)|{_CURRENCY.pattern})?"
)
_DIGITS = {
    mark: re.compile(rf"(?:[0-9]*|[1-9][0-9]{{0,2}}([{group}' ])[0-9]{{3}}(?:\1[0-9]{{3}})*)(?:[{mark}][0-9]*)?")
    for mark, group in (".,", ",.")
}
_FRACTION = re.compile(r"([-+]?(?:0|[1-9][0-9]{0,17})) ?/ ?([1-9][0-9]{0,17})")  # `01/10` is a date
_ACCOUNTING = re.compile(rf"^({_CURRENCY.pattern}?)\s*\((.+)\)$")  # a negative amount
_LOOKALIKES = str.maketrans({"−": "-", "–": "-", "’": "'"})
_LONGEST = 400


@dataclass(frozen=True)
class Unreadable:
    """A cell that gives no number. `ambiguous` marks a cell such as 1,234, which could be either of two numbers."""

    ambiguous: bool = False


Cell = int | float | Unreadable
Readings = dict[str, int | float]  # a cell's number under each decimal mark


def numbers_of(cells: Sequence[str], usual_mark: str | None) -> list[Cell]:
    """Read one column as numbers.

    The column's own cells decide which mark is the decimal one. If none of them does, the file's `usual_mark` may
    decide.
    """
    if (plain := _plain_numbers(cells)) is not None:
        return plain
    readings = {cell: readings_of(cell) for cell in set(cells)}
    shown_marks = {mark for each in readings.values() if len(each) == 1 for mark in each}
    numbers = {cell: _choose(cell, each, shown_marks, usual_mark) for cell, each in readings.items()}
    return [numbers[cell] for cell in cells]


def readings_of(cell: str) -> Readings:
    """Return the number that a cell stands for under each decimal mark with which it makes sense."""
    if len(cell) > _LONGEST:
        return {}
    text = unicodedata.normalize("NFKC", cell).translate(_LOOKALIKES)
    if fraction := _FRACTION.fullmatch(text):
        return dict.fromkeys(_DIGITS, int(fraction[1]) / int(fraction[2]))
    found = _DRESSED.fullmatch(_ACCOUNTING.sub(r"-\1\2", text))
    if not found or (found["sign"] and found["late"]):
        return {}
    readings = {mark: _reading(found, mark) for mark in _DIGITS}
    return {mark: number for mark, number in readings.items() if number is not None}


def _reading(found: re.Match[str], mark: str) -> int | float | None:
    grouped = _DIGITS[mark].fullmatch(found["digits"])
    if not grouped or (grouped[1] and found["power"]):
        return None
    digits = re.sub(rf"[^0-9{mark}]", "", found["digits"]).replace(",", ".")
    written = found["sign"] + found["late"] + digits + (found["power"] or "")
    if not found["percent"] and not found["power"] and "." not in digits:
        return int(written)
    number = float(Decimal(written).scaleb(-2) if found["percent"] else written)
    return number if math.isfinite(number) else None


def _choose(cell: str, readings: Readings, shown_marks: set[str], usual_mark: str | None) -> Cell:
    if len(set(readings.values())) < 2:
        return next(iter(readings.values()), Unreadable())
    if len(shown_marks) == 1:
        return readings[next(iter(shown_marks))]
    # Money seldom has three decimals, so the usual mark does not settle a cell with a currency sign.
    if not shown_marks and usual_mark and usual_mark in cell and not _CURRENCY.search(cell):
        return readings[usual_mark]
    return Unreadable(ambiguous=True)


def _plain_numbers(cells: Sequence[str]) -> list[Cell] | None:
    """Read a column quickly with `int` or `float`, or return None if its cells need more care."""
    joined = "\n".join(cells)
    if not _PLAIN.fullmatch(joined) or ("." in joined and not _SURE_POINT.search(joined)):
        return None
    try:
        if not any(sign in joined for sign in ".eE"):
            return list(map(int, cells))
        numbers = list(map(float, cells))
    except ValueError:
        return None
    return [*numbers] if math.isfinite(sum(numbers)) else None

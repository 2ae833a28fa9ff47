"""Keeps a spreadsheet from taking text for a formula, a number, a date or a Boolean."""

import re
from collections.abc import Iterable

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_MISREAD = re.compile(rf"\s|[\d=+\-@'#$€£¥%(.,＝＋－＠]|(true|false)$|{_MONTH}[ ./-]*\d[\d ,./-]*$", re.IGNORECASE)


def as_text(text: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would misread. No two texts give the same cell."""
    return f"'{text}" if _MISREAD.match(text) else text


def unused(heading: str, taken: Iterable[str]) -> str:
    """Append `_` to a heading until it differs from all those `taken` by more than its letter case."""
    folded = {name.casefold() for name in taken}
    while heading.casefold() in folded:
        heading += "_"
    return heading

"""Reads labels such as `<1`, `60-64` and `85+` as the stretches of numbers that they stand for."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import NamedTuple


class Cut(NamedTuple):
    """A place just below a number, or just above it. Cuts sort from left to right."""

    number: float
    is_above: bool


class Band(NamedTuple):
    low: Cut
    high: Cut


# A comma or a space between groups of three digits parts thousands. Any other comma is a decimal mark.
_GROUPED = r"-?[1-9]\d{0,2}(?:[, ]\d{3})+(?:\.\d+)?"
_NUMBER = rf"{_GROUPED}|-?\d+(?:[.,]\d+)?|-?inf"
# `L` is the lower end and `H` the upper one. The flags say whether each end belongs to the band.
_FORMS = [
    (r"(?:<|under|below|less than) ?H", True, False),
    (r"(?:<=|up to) ?H", True, True),
    (r"H (?:and|or) (?:under|below|less|fewer|younger)", True, True),
    (r"(?:>|over|above|more than) ?L", False, True),
    (r">= ?L", True, True),
    (r"L ?(?:\+|plus|(?:and|or) (?:over|above|more|older|up))", True, True),
    (r"L ?(?:-|\.\.|to) ?H", True, True),
    (r"L ?(?:-|to) ?(?:<|under) ?H", True, False),
    (r"\[L, ?H\]", True, True),
    (r"\[L, ?H\)", True, False),
    (r"\(L, ?H\]", False, True),
    (r"\(L, ?H\)", False, False),
]
_WORD = r"[^\W\d_]+"
_KEYWORDS = {"inf", *(word for form, *_ in _FORMS for word in re.findall("[a-z]+", form))}
_FILLERS = {"age", "aged", "ages", "of", "old", "year", "years", "yr", "yrs", "y"}
_MULTIPLIERS = {"k", "m", "mn", "bn", "thousand", "million", "billion"}
_SIGNS = str.maketrans({"–": "-", "—": "-", "−": "-", "≤": "<=", "≥": ">=", "&": " and ", **dict.fromkeys("$€£¥", "")})


def bands_among(labels: Iterable[str]) -> dict[str, Band]:
    """The band of each label that has one. A plain number is a band of its own, and a label such as `Total` has none.

    The result is empty unless some band is wider than one number, and all are in one unit that does not scale them.
    """
    bands, units = {}, set()
    for label in labels:
        text = label.casefold().translate(_SIGNS)
        if band := _band(" ".join(re.sub(_WORD, _keyword_or_space, text).split())):
            bands[label] = band
            units.add(frozenset(word.removesuffix("s") for word in {*re.findall(_WORD, text)} - _KEYWORDS - _FILLERS))
    is_wide = any(band.low.number < band.high.number for band in bands.values())
    return bands if is_wide and len(units) == 1 and _MULTIPLIERS.isdisjoint(*units) else {}


def _keyword_or_space(word: re.Match[str]) -> str:
    return word[0] if word[0] in _KEYWORDS else " "


def _band(text: str) -> Band | None:
    if re.fullmatch(_NUMBER, text):
        return Band(Cut(_number(text), False), Cut(_number(text), True))
    for form, has_low, has_high in _FORMS:
        if found := re.fullmatch(re.sub("[LH]", lambda end: f"(?P<{end[0]}>{_NUMBER})", form), text):
            ends = {end: _number(written) for end, written in found.groupdict().items()}
            band = Band(Cut(ends.get("L", -math.inf), not has_low), Cut(ends.get("H", math.inf), has_high))
            return band if band.low < band.high else None  # `2023-24` is a season
    return None


def _number(text: str) -> float:
    return float(re.sub("[, ]", "", text) if re.fullmatch(_GROUPED, text) else text.replace(",", "."))

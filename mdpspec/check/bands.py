"""Parses labels such as `<1`, `60-64` and `85+` as bands, the intervals of numbers that they stand for."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from mdpspec.support.cell_numbers import readings_of


class Cut(NamedTuple):
    """A position just below a number, or just above it. Cuts sort from left to right."""

    number: float
    is_above: bool


class Band(NamedTuple):
    low: Cut
    high: Cut


class _Label(NamedTuple):
    low: str  # the numbers at its ends, as they are written
    high: str
    has_low: bool
    has_high: bool


_NUMBER = r"-?[1-9]\d{0,2}(?:[., ]\d{3})+(?:[.,]\d+)?|-?\d+(?:[.,]\d+)?|-?inf"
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
_CURRENCIES = "$€£¥"
_SIGNS = str.maketrans({"–": "-", "—": "-", "−": "-", "≤": "<=", "≥": ">=", "&": " and ", **dict.fromkeys(_CURRENCIES)})


def bands_among(labels: Iterable[str], usual_mark: str | None) -> dict[str, Band]:
    """Find the band of each label. A plain number is a band of its own, and a label such as `Total` has none.

    The result is empty unless three things hold: some band is wider than one number, all bands have the same unit with
    no multiplier such as `k`, and the decimal mark is unambiguous. `usual_mark` is the decimal mark that the kind of
    file suggests.
    """
    parsed, units = {}, set()
    for label in labels:
        text = label.casefold().translate(_SIGNS)
        if found := _parse(" ".join(re.sub(_WORD, _keyword_or_space, text).split())):
            parsed[label] = found
            units.add(frozenset(word.removesuffix("s") for word in {*re.findall(_WORD, text)} - _KEYWORDS - _FILLERS))
    if len(units) != 1 or not _MULTIPLIERS.isdisjoint(*units):
        return {}
    is_money = any(sign in label for label in parsed for sign in _CURRENCIES)
    numbers = _numbers({end for found in parsed.values() for end in (found.low, found.high)}, usual_mark, is_money)
    if numbers is None:
        return {}
    bands = {}
    for label, (low, high, has_low, has_high) in parsed.items():
        band = Band(Cut(numbers[low], not has_low), Cut(numbers[high], has_high))
        if band.low < band.high:  # A label such as `2023-24` is a season, and not a band.
            bands[label] = band
    return _without_shared_ends(bands) if any(band.low.number < band.high.number for band in bands.values()) else {}


def resembles_a_band(label: str) -> bool:
    return bool(re.search(r"\d[\w%]* ?(?:\+|(?:-|to) ?<?\d)|[<>]=? ?\d", label.translate(_SIGNS)))


def _without_shared_ends(bands: dict[str, Band]) -> dict[str, Band]:
    """Give each shared endpoint to the later band, as in a life table's `0-1`, `1-2`, ..., `100+`.

    This is done only if every range ends where another starts, and the last band explicitly includes its lower end.
    """
    starts = {band.low.number for band in bands.values() if not band.low.is_above}
    ranges = {label: band for label, band in bands.items() if band.high.is_above and band.high.number < math.inf}
    is_chain = all(-math.inf < low.number < high.number and high.number in starts for low, high in ranges.values())
    if not is_chain or not any(band.high.number == math.inf and not band.low.is_above for band in bands.values()):
        return bands
    return bands | {label: Band(low, Cut(high.number, False)) for label, (low, high) in ranges.items()}


def _keyword_or_space(word: re.Match[str]) -> str:
    return word[0] if word[0] in _KEYWORDS else " "


def _parse(text: str) -> _Label | None:
    if re.fullmatch(_NUMBER, text):
        return _Label(text, text, True, True)
    for form, has_low, has_high in _FORMS:
        if found := re.fullmatch(re.sub("[LH]", lambda end: f"(?P<{end[0]}>{_NUMBER})", form), text):
            ends = found.groupdict()
            return _Label(ends.get("L", "-inf"), ends.get("H", "inf"), has_low, has_high)
    return None


def _numbers(texts: Collection[str], usual_mark: str | None, is_money: bool) -> dict[str, float] | None:
    """Read all the numbers with one decimal mark. Return None if no mark fits them all, or if the choice is a guess."""
    readings = {text: readings_of(text) for text in texts if not text.endswith("inf")}
    marks = [mark for mark in ".," if all(mark in each for each in readings.values())]
    doubtful = "".join(text for text, each in readings.items() if len(set(each.values())) > 1)
    if marks[1:] and doubtful:
        if is_money or (usual_mark is None and "." not in doubtful):
            marks = [mark for mark in marks if mark not in doubtful]  # these separators group thousands
        else:
            marks = [usual_mark] if usual_mark else []
    if not marks:
        return None
    return {text: float(readings[text][marks[0]] if text in readings else text) for text in texts}

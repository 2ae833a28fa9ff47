"""Gives each column of a table one type: integers, reals, Booleans or symbols."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from mdpspec.check.diagnose import table_errors
from mdpspec.check.partial_eval.values import Faulting, Pool, Symbol, Symbols, Value
from mdpspec.ir.interval_analysis import LARGEST, SMALLEST
from mdpspec.support.cell_numbers import Unreadable
from mdpspec.support.table_file import TableFile
from mdpspec.support.table_headers import spaced

_TRUTHS = {"true": True, "false": False}
_MISSING = {"", "-", "–", "—", ".", "..", "?", "na", "n/a", "#n/a", "nan", "null"}
_LABEL = re.compile("[/(]")  # In a key column, `2023/24` and `(1)` are labels and not numbers.
_COUNT = re.compile(r"0|-?[1-9][0-9]*")


class Columns:
    """The typed columns of a table.

    A data column gets its type when it is first used, so unused columns may hold anything.
    """

    def __init__(
        self, file: TableFile, key_places: Sequence[int], symbols: Symbols, doubts: list[str], spellings: set[str]
    ) -> None:
        self._file = file
        self._is_log = not key_places
        self._spellings = spellings
        self._symbols = symbols
        self._doubts = doubts
        self._typed = {place: Pool(self._key_cells(place)) for place in key_places}
        self.numeric_keys = {place: cells for place, cells in self._typed.items() if cells.types <= {int, float}}
        self.key_texts: set[str] = {
            text
            for cells in self._typed.values()
            if Symbol in cells.types
            for text in cells.items
            if isinstance(text, str)
        }
        self._keep_keys_apart()
        self._spread_symbols()

    def __getitem__(self, place: int) -> Pool:
        if place not in self._typed:
            self._typed[place] = Pool(self._data_cells(place))
        return self._typed[place]

    def as_symbols(self, place: int) -> list[Value]:
        texts = self._file.columns[place]
        return self._with_faults(place, [self._symbols[text] if text else Unreadable() for text in texts])

    def _key_cells(self, place: int) -> list[Value]:
        texts, numbers = self._file.columns[place], self._file.numbers(place)
        words = [row for row in _rows_without_a_number(numbers) if texts[row]]
        if not words and not any(map(_LABEL.search, set(texts))):
            return self._with_faults(place, of_one_type(numbers, is_key=True))
        if all(text.casefold() in _TRUTHS for text in texts):
            return [_TRUTHS[text.casefold()] for text in texts]
        if 0 < len(words) < len(texts):
            self._doubts.append(table_errors.holds_a_word(self._file, place, words[0]))
        return self.as_symbols(place)

    def _keep_keys_apart(self) -> None:
        """Read keys as symbols if two spellings, such as 1.1 and 1.10, would otherwise be the same number.

        The two may be in one column, or in two columns that share values.
        """
        spellings = {
            place: dict(zip(self._file.columns[place], cells.items, strict=True))
            for place, cells in self.numeric_keys.items()
        }
        for place, own in spellings.items():
            related = [other for other in spellings.values() if not own.keys().isdisjoint(other)]
            if twins := _twins({text: number for other in related for text, number in other.items()}):
                self._make_symbols(place, table_errors.holds_twins(self._file, place, *twins))
            if _twins(own):
                del self.numeric_keys[place]

    def _spread_symbols(self) -> None:
        """Read a key column as symbols if it shares a value with another key column that holds symbols."""
        for _ in self.numeric_keys:
            for place in self.numeric_keys:
                if Symbol not in self._typed[place].types and not self.key_texts.isdisjoint(self._file.columns[place]):
                    self._make_symbols(place, table_errors.shares_symbols(self._file, place))

    def _make_symbols(self, place: int, why: str) -> None:
        self._typed[place] = Pool(self.as_symbols(place))
        self.key_texts.update(self._file.columns[place])
        self._doubts.append(why)

    def _data_cells(self, place: int) -> list[Value]:
        texts, numbers = self._file.columns[place], self._file.numbers(place)
        others = _rows_without_a_number(numbers)
        numeric = len(texts) - len(others)
        words = [row for row in others if texts[row].casefold() not in _MISSING or texts[row] in self.key_texts]
        if not numeric and all(texts[row].casefold() in _TRUTHS for row in words):
            return self._with_faults(place, [_TRUTHS.get(text.casefold(), Unreadable()) for text in texts])
        if numeric < len(words) or self._names_keys([texts[row] for row in words] or texts):
            if numeric and words:
                self._doubts.append(table_errors.holds_a_word(self._file, place, words[0]))
            return self._without_near_misses(place) if self._is_log else self.as_symbols(place)
        return self._with_faults(place, of_one_type(numbers, is_key=False))

    def _without_near_misses(self, place: int) -> list[Value]:
        """Read a column as symbols, turning each near miss of a known spelling into a fault.

        For example, `Mild` faults if the spec has `mild`, since a count of `mild` would silently leave that row out.
        """
        texts, cells = self._file.columns[place], self.as_symbols(place)
        known = {_folded(text): text for text in sorted(self._spellings)}
        meant = {text: known.get(_folded(text)) for text in set(texts) - self._spellings if text}
        for row, text in enumerate(texts):
            if spelling := meant.get(text):
                cells[row] = Faulting(table_errors.spelt_otherwise(self._file, row, place, spelling))
        return cells

    def _names_keys(self, texts: Sequence[str]) -> bool:
        """Tell whether the cells all name keys that are symbols.

        If they are all plain integers such as 1 and 2, the match may be a coincidence, and does not count.
        """
        return all(text in self.key_texts for text in texts if text) and not all(
            _COUNT.fullmatch(text) for text in texts if text
        )

    def _with_faults(self, place: int, cells: list[Any]) -> list[Value]:
        if Unreadable not in set(map(type, cells)):
            return cells
        return [
            Faulting(self._file.unreadable(row, place, cell)) if type(cell) is Unreadable else cell
            for row, cell in enumerate(cells)
        ]


def of_one_type(cells: list[Any], is_key: bool) -> list[Any]:
    types = set(map(type, cells))
    numbers = [cell for cell in cells if type(cell) is not Unreadable] if Unreadable in types else cells
    # Spreadsheets often write an integer key as 3.0.
    whole = float not in types or (is_key and all(number == int(number) for number in numbers))
    kind = int if whole and min(numbers, default=0) >= SMALLEST and max(numbers, default=0) <= LARGEST else float
    return cells if types == {kind} else [cell if type(cell) is Unreadable else kind(cell) for cell in cells]


def _folded(text: str) -> str:
    return spaced(text).rstrip(".,;")


def _rows_without_a_number(numbers: Sequence[Any]) -> list[int]:
    if Unreadable not in set(map(type, numbers)):
        return []
    return [row for row, cell in enumerate(numbers) if type(cell) is Unreadable and not cell.ambiguous]


def _twins(numbers: dict[str, Value]) -> tuple[str, str] | None:
    """Find two different texts that give the same number, if there are any."""
    first: dict[Value, str] = {}
    for text, number in numbers.items():
        if first.setdefault(number, text) != text:
            return first[number], text
    return None

"""The header and the columns of a table, whatever kind of file they came from."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

from mdpspec.diagnostics import Diagnostic, Source, SpecError
from mdpspec.support.caching import cached_property
from mdpspec.support.cell_numbers import Cell, Unreadable, readings_of
from mdpspec.support.table_cells import FOOTNOTE, UnsavedFormula, Written, is_filled, text_of
from mdpspec.support.table_headers import Header, repeated_places, spaced, unpunctuated

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale|totaal|合计|合計):?", re.IGNORECASE)

Content = TypeVar("Content", bound=Written, covariant=True)


@dataclass(frozen=True)
class TableFile(ABC, Generic[Content]):
    source: Source
    heading: Header
    written: Sequence[Sequence[Content]]  # the columns exactly as they are written, without the empty rows
    lines: Sequence[int]  # where each row starts
    usual_mark: str | None  # the decimal mark that the kind of file suggests

    @abstractmethod
    def as_numbers(self, cells: Sequence[Written]) -> list[Cell]:
        """Read cells that belong together, such as those of one column, as numbers."""

    @abstractmethod
    def _at(self, code: str, line: int, column: int, message: str, hint: str | None) -> Diagnostic:
        """Build an error that points at one cell of the file."""

    @property
    def header_line(self) -> int:
        return self.heading.line

    @cached_property
    def header(self) -> Sequence[str]:
        """The name of each column. A repeated title is prefixed with the name of its group."""
        names = list(self._titles)
        for place in repeated_places(names) if any(self.heading.groups) else ():
            names[place] = self._qualified[place]
        return names

    @cached_property
    def columns(self) -> Sequence[Sequence[str]]:
        """The text of each cell, without the spaces around it."""
        return [list(map(text_of, column)) for column in self.written]

    def find(self, name: str, as_value: bool = False) -> int | None:
        """Return the index of the column with this name, or None if there is none.

        Failing an exact match, a header may differ in letter case, or have punctuation in place of `_`. With
        `as_value`, a sign at either end of a header counts, so the grade `A` does not match the column `A+`.
        """
        places = self._places(name, as_value)
        if places[1:]:
            raise SpecError(self._called_alike(name, *places[:2]))
        return places[0] if places else None

    def find_key(self, name: str) -> int | None:
        """Find a key column as `find` does, but allow copies of it, since tables side by side may each have one."""
        places = self._places(name)
        return places[0] if places and set(places[1:]) <= set(self.copies_of(places[0])) else self.find(name)

    def copies_of(self, key: int) -> list[int]:
        """Return the other columns that have the same title and cells as the column `key`."""
        alike = (place for place in self._spaced.get(spaced(self._titles[key]), ()) if place != key)
        return [place for place in alike if self.columns[place] == self.columns[key]]

    @property
    def unnamed_first(self) -> int | None:
        """The column just before the first titled one, if it holds anything. pandas writes its index there."""
        place = next(place for place, title in enumerate(self.header) if title) - 1
        return place if place >= 0 and any(map(is_filled, self.written[place])) else None

    def without_footnotes(self) -> Self:
        """Drop the notes under the table.

        They are last rows with one cell each, from the first that starts like `Source:` or `Notes:`.
        """
        end = len(self.lines)
        for row in reversed(range(end)):
            cells = [column[row] for column in self.written if is_filled(column[row])]
            if len(cells) != 1 or len(self.written) == 1:
                break
            if FOOTNOTE.match(text_of(cells[0])):
                end = row
        return self._first_rows(end) if end < len(self.lines) else self

    def without_totals(self, key: int) -> Self:
        """Drop a last row whose key is a word such as `Total`, if it holds the sum of some column."""
        if len(self.lines) < 3 or not _TOTAL.fullmatch(self.columns[key][-1]):
            return self
        columns = range(len(self.header))
        if not any(self.is_unsaved(-1, column) or _ends_in_its_sum(self.numbers(column)) for column in columns):
            return self
        return self._first_rows(len(self.lines) - 1)

    def numbers(self, column: int) -> list[Cell]:
        return self.as_numbers(self.written[column])

    def is_unsaved(self, row: int, column: int) -> bool:
        """Tell whether a cell is a formula with no saved value.

        Its text is empty, but it must not be taken for a blank.
        """
        return isinstance(self.written[column][row], UnsavedFormula)

    def title(self, column: int) -> str:
        """Return the words by which a message refers to a column."""
        return f"column `{self.header[column]}`" if self.header[column] else f"column {self._number(column)}"

    def mistake(self, code: str, row: int, column: int, message: str, hint: str | None = None) -> Diagnostic:
        """Build an error about one cell. `row` counts from 0, starting below the header."""
        line = self.lines[row]
        return self._at(code, line, column, f"row {line}, {self.title(column)}: {message}", hint)

    def header_mistake(self, code: str, column: int, message: str, hint: str | None = None) -> Diagnostic:
        """Build an error about the title of a column."""
        return self._at(code, self.header_line, column, message, hint)

    def unreadable(self, row: int, column: int, cell: Unreadable) -> Diagnostic:
        """Build the error for using a cell that is empty or gives no number."""
        text = self.columns[column][row]
        if cell.ambiguous:
            readings = " or ".join(str(number) for number in sorted(readings_of(text).values()))
            hint = "write it without a thousands separator, or with a fourth decimal"
            return self.mistake("csv-ambiguous-number", row, column, f"`{text}` may mean {readings}", hint)
        if not text:
            return self.mistake("csv-empty-cell", row, column, "the cell is empty", "fill it in, or remove the row")
        return self.mistake("csv-not-a-number", row, column, f"`{text}` is not a number")

    def _first_rows(self, count: int) -> Self:
        return replace(self, written=[column[:count] for column in self.written], lines=self.lines[:count])

    def _number(self, column: int) -> int:
        """Return the column's position in the file, counting from 1."""
        return column + 1

    def _places(self, name: str, as_value: bool = False) -> list[int]:
        places = self._exact.get(name) or self._spaced.get(spaced(name), [])
        if not places and name.isidentifier():
            places = self._unpunctuated.get(unpunctuated(name).rstrip("_"), [])
            places = [place for place in places if not as_value or _has_no_outer_sign(self.header[place])]
        # In `females_Lx` the group may be in any case, but the title's case tells `Lx` from `lx`.
        return [place for place in places if name.endswith(self._titles[place])] or places

    def _called_alike(self, name: str, one: int, other: int) -> Diagnostic:
        message = f"columns {self._number(one)} and {self._number(other)} are both called `{name}`"
        hint = "rename one of them"
        groups = [unpunctuated(self.heading.groups[place]) for place in (one, other)]
        if groups[0] != groups[1]:
            names = (f"{group}_{name}" for group in groups)
            first, second = (each if each.isidentifier() else f'["{each}"]' for each in names)
            hint = f"put the name of its group first, as in `{first}` or `{second}`"
        elif self.header[one] != self.header[other]:
            hint += f', or pick one by its whole header, as in `table[key]["{self.header[one]}"]`'
        return self.header_mistake("csv-header", other, message, hint)

    @cached_property
    def _titles(self) -> list[str]:
        return list(map(text_of, self.heading.titles))

    @cached_property
    def _qualified(self) -> list[str]:
        pairs = zip(self.heading.groups, self._titles, strict=True)
        return [f"{group} {title}" if group and title else title for group, title in pairs]

    @cached_property
    def _exact(self) -> dict[str, list[int]]:
        return self._places_by(str)

    @cached_property
    def _spaced(self) -> dict[str, list[int]]:
        return self._places_by(spaced)

    @cached_property
    def _unpunctuated(self) -> dict[str, list[int]]:
        return self._places_by(unpunctuated)

    def _places_by(self, spelling: Callable[[str], str]) -> dict[str, list[int]]:
        """Index the columns by the `spelling` of their titles, both with and without the name of the group."""
        places = defaultdict(list)
        for place, names in enumerate(zip(self._titles, self._qualified, strict=True)):
            for name in {spelling(name) for name in names if name}:
                places[name].append(place)
        return places


def _ends_in_its_sum(cells: Sequence[Cell]) -> bool:
    numbers = [cell for cell in cells[:-1] if not isinstance(cell, Unreadable) and cell]
    last = cells[-1]
    return len(numbers) > 1 and not isinstance(last, Unreadable) and math.isclose(sum(numbers), last, rel_tol=1e-3)


def _has_no_outer_sign(title: str) -> bool:
    bare = title.strip("()[]")
    return f"_{bare[:1]}{bare[-1:]}".isidentifier()

"""The cells of one sheet of a workbook, and the table in it. A number stays a number, and is never read from text."""

from __future__ import annotations

import csv
import io
import math
import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice
from typing import Any, NamedTuple

from mdpspec.diagnostics import Diagnostic, Source, Span, SpecError
from mdpspec.support.accents import composed
from mdpspec.support.cell_numbers import Cell, Unreadable, numbers_of
from mdpspec.support.table_cells import Row, UnsavedFormula, Written, is_filled, text_of
from mdpspec.support.table_file import TableFile
from mdpspec.support.table_headers import HEADER_WITHIN, best_row, header_at

_WHOLE_BELOW = 1e16  # a larger real is not exact to the unit, so it is not read as an integer
_CALCULATE = "open the workbook in a spreadsheet program, recalculate it and save it, or write the values themselves"

Cells = dict[int, dict[int, Written]]  # by row and then by column, both from 1; blank cells are left out


class Merge(NamedTuple):
    """The first column of a range of merged cells. The file has the value in the top cell alone."""

    column: int
    top: int
    bottom: int


def gathered(values: Iterable[tuple[int, int, Any]]) -> Cells:
    """Collect a library's `(row, column, value)` triples into `Cells`, leaving out the blanks."""
    cells: Cells = {}
    for row, column, value in values:
        if value is not None and is_filled(cell := _written(value)):
            cells.setdefault(row, {})[column] = cell
    return cells


def merged_down(cells: Cells, merges: Iterable[Merge]) -> Cells:
    """Give a merged cell's value to each row that it spans, unless that row holds nothing else.

    It is not spread sideways, since a cell that is merged across columns is a title or a note.
    """
    rows = sorted(cells)
    for column, top, bottom in merges:
        if column in cells.get(top, ()):
            for row in rows[bisect(rows, top) : bisect(rows, bottom)]:
                cells[row][column] = cells[top][column]
    return cells


@dataclass(frozen=True)
class Worksheet:
    name: str  # the name of the file
    title: str
    cells: Cells

    @property
    def used_columns(self) -> list[int]:
        """The columns that hold any cell. Only these take memory, so a cell far from the others costs nothing extra."""
        return sorted(set().union(*self.cells.values()))

    def table(self, expected: Sequence[str], are_keys: bool = True) -> SheetTable:
        """Find the header and the columns below it, as `read_csv` does."""
        source, used = _NoText(self.name, ""), self.used_columns
        first = list(islice(self._rows(used), HEADER_WITHIN))
        if not first:
            message, hint = f"the sheet `{self.title}` is empty", "its first row names the columns"
            raise SpecError(Diagnostic("csv-header", None, message, hint, source=source))
        header = header_at(first, best_row(first, expected)[1], expected if are_keys else ())
        width = len(header.titles)
        repeats = [cells[:width] for _, cells in header.rows]
        below = ((line, cells) for line, cells in self._rows(used[:width]) if line > header.line)
        body = {line: cells for line, cells in below if any(map(is_filled, cells)) and cells not in repeats}
        columns = list(zip(*body.values(), strict=True)) or [()] * width
        table = SheetTable(source, header, columns, list(body), None, self.title, used)
        for mistake in self._header_mistakes(table):
            raise SpecError(mistake)
        return table

    def as_csv(self) -> str | None:
        """Return the sheet as the CSV text by which checkpoints of version 0.2 identify it.

        Return None if that text would be large, or if that version may have read a different table from it.
        """
        height, used = max(self.cells, default=0), self.used_columns
        if not used or height * used[-1] > 100 * len(self.cells) * len(used):
            return None
        rows = [self.cells.get(line, {}) for line in range(1, height + 1)]
        columns = [_column_text([row.get(column, "") for row in rows]) for column in range(1, used[-1] + 1)]
        if None in columns:
            return None
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(zip(*filter(None, columns), strict=True))
        return text.getvalue()

    def _rows(self, columns: Sequence[int]) -> Iterator[Row]:
        for line in sorted(self.cells):
            yield line, [self.cells[line].get(column, "") for column in columns]

    def _header_mistakes(self, table: SheetTable) -> Iterator[Diagnostic]:
        width = len(table.header)
        for line, cells in table.heading.rows:
            for place, cell in enumerate(cells[:width]):
                if isinstance(cell, UnsavedFormula):
                    yield table.unsaved(line, place, f"row {line} is a header", cell)
        # Cells beside the table are not part of it, but a number right next to it has probably lost its header.
        beside = table.used_columns[width - 1] + 1
        for line in table.lines:
            if not isinstance(self.cells[line].get(beside, ""), str):
                message = f"row {line} has a value in column {_letters(beside)}, which has no header"
                hint = "give that column a header, or leave an empty column between it and the table"
                yield table._at("csv-row", line, width, message, hint)


@dataclass(frozen=True)
class SheetTable(TableFile[Written]):
    sheet: str
    used_columns: Sequence[int]  # where each column stands in the sheet

    def as_numbers(self, cells: Sequence[Written]) -> list[Cell]:
        """Read cells as numbers.

        The decimal mark of the text cells is inferred from those cells alone, since a workbook does not say in what
        country it was written.
        """
        read = iter(numbers_of([text_of(cell) for cell in cells if not isinstance(cell, int | float)], None))
        return [cell if isinstance(cell, int | float) else next(read) for cell in cells]

    def unreadable(self, row: int, column: int, cell: Unreadable) -> Diagnostic:
        if isinstance(formula := self.written[column][row], UnsavedFormula):
            return self.unsaved(self.lines[row], column, f"row {self.lines[row]}, {self.title(column)}", formula)
        return super().unreadable(row, column, cell)

    def unsaved(self, line: int, column: int, where: str, formula: UnsavedFormula) -> Diagnostic:
        named = f"the formula `{formula.text}`" if formula.text else "the formula"
        return self._at("unsaved-formula", line, column, f"{where}: {named} has no saved value", _CALCULATE)

    def _number(self, column: int) -> int:
        return self.used_columns[column]

    def _at(self, code: str, line: int, column: int, message: str, hint: str | None) -> Diagnostic:
        number = self._number(column)
        note = f"this is cell {_letters(number)}{line} of the sheet `{self.sheet}`"
        return Diagnostic(code, Span(line, number, line, number + 1), message, hint, (note,), source=self.source)


class _NoText(Source):
    """A source without lines, since a workbook has none for a message to quote."""

    @property
    def lines(self) -> list[str]:
        return []


def _written(value: Any) -> Written:
    """Convert a library's value to a cell.

    Booleans, dates and errors become texts, such as `True`, `2024-01-31` and `#DIV/0!`.
    """
    match value:
        case str():
            return composed(re.sub(r"\r\n?|\n", " ", value))
        case bool():
            return str(value)
        case float() | int() if math.isfinite(value):
            return int(value) if abs(value) < _WHOLE_BELOW and value == int(value) else float(value)
        case UnsavedFormula():
            return value
        case datetime() if value.time() == time():
            return str(value.date())
    return str(getattr(value, "value", value))


def _column_text(cells: Sequence[Written]) -> list[str] | None:
    """Write a column as version 0.2 did.

    Return None if a formula has no value, or if a text cell could have changed how a number such as 1.125 was read.
    """
    texts = [cell for cell in cells if isinstance(cell, str)]
    doubtful = {cell for cell in cells if isinstance(cell, float) and re.search(r"\.\d{3}$", repr(cell))}
    if any(isinstance(cell, UnsavedFormula) for cell in cells):
        return None
    if doubtful and any(re.search(r"\d[.,]\d", text) for text in texts):
        return None
    # A fourth decimal showed that the point is a decimal mark.
    padded = doubtful if any("," in text for text in texts) else set()
    return [str(cell) + "0" * (cell in padded) for cell in cells]


def _letters(column: int) -> str:
    """Return a column's letters. For example, column 28 is `AB`."""
    earlier, last = divmod(column - 1, 26)
    return (_letters(earlier) if earlier else "") + chr(ord("A") + last)

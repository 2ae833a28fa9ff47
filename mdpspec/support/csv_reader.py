"""Reads a table from a text file, which may use any usual separator or be aligned with spaces, and may have a title."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from mdpspec.diagnostics import Diagnostic, Source, Span, SpecError
from mdpspec.support.accents import composed
from mdpspec.support.caching import cached_property
from mdpspec.support.cell_numbers import Cell, numbers_of
from mdpspec.support.table_cells import Written, text_of
from mdpspec.support.table_file import TableFile
from mdpspec.support.table_headers import HEADER_WITHIN, Score, best_row, header_at

# Each separator, and the decimal mark of the countries whose spreadsheets write it.
_USUAL_MARKS = {",": ".", ";": ",", "\t": None, "|": None}
_SEARCHED = 2**20  # the header is sought within this many characters

TextRow = tuple[int, list[str]]
CellSpan = Callable[[int, int], Span]  # finds a cell's span from its line and the index of its column


@dataclass(frozen=True)
class CsvFile(TableFile[str]):
    span: CellSpan

    @cached_property
    def columns(self) -> Sequence[Sequence[str]]:
        trim = text_of if "\xa0" in self.source.text else str.strip  # `str.strip` is much faster
        return [list(map(trim, column)) for column in self.written]

    def numbers(self, column: int) -> list[Cell]:
        return numbers_of(self.columns[column], self.usual_mark)

    def as_numbers(self, cells: Sequence[Written]) -> list[Cell]:
        return numbers_of(list(map(text_of, cells)), self.usual_mark)

    def _at(self, code: str, line: int, column: int, message: str, hint: str | None) -> Diagnostic:
        return Diagnostic(code, self.span(line, column), message, hint, source=self.source)


class _Guess(NamedTuple):
    """The likeliest header, if the file has this separator."""

    score: Score
    separator: str
    place: int  # the header's index among the rows that are not empty
    fits: bool  # Whether the separator also divides the rows below. It does not if this row is a title with a comma.


def read_csv(source: Source, expected: Sequence[str], are_keys: bool = True) -> CsvFile:
    """Read a table, taking the row with the most of the `expected` names as its header.

    The caller reports any names that are missing. If `are_keys` is set, a row that leaves the expected columns blank
    may count as a second line of the header.
    """
    keys = expected if are_keys else ()
    source = Source(source.name, composed(source.text))
    beginning = Source(source.name, source.text[:_SEARCHED])
    guess = max((_guess(beginning, separator, expected) for separator in _USUAL_MARKS), key=lambda each: each.score)
    if not (guess.fits and guess.score.matches):
        from mdpspec.support.aligned_columns import aligned_table

        if aligned := aligned_table(source, expected, guess.score.matches, guess.fits):
            return _table(source, aligned.rows(), aligned.place, keys, None, aligned.span)
    return _table(
        source,
        _rows(source, guess.separator),
        guess.place,
        keys,
        guess.separator,
        partial(_cell_span, source, guess.separator),
    )


def _guess(beginning: Source, separator: str, expected: Sequence[str]) -> _Guess:
    rows = _first_rows(_rows(beginning, separator, strict=False), HEADER_WITHIN)
    score, place = best_row(rows, expected)
    below = [cells for _, cells in rows[place + 1 :]]
    is_divided = score.filled > 1 and 2 * sum(len(cells) > 1 for cells in below) >= len(below)
    is_one_column = score.filled == 1 and score.matches > 0
    return _Guess(score, separator, place, is_divided or is_one_column)


def _first_rows(rows: Iterable[TextRow], count: int) -> list[TextRow]:
    return list(islice((row for row in rows if "".join(row[1]).strip()), count))


def _table(
    source: Source, rows: Iterator[TextRow], place: int, keys: Sequence[str], separator: str | None, span: CellSpan
) -> CsvFile:
    first = _first_rows(rows, place + 2)
    if not first[place:]:
        hint: str | None = "its first row names the columns"
        raise SpecError(Diagnostic("csv-header", None, "the file is empty", hint, source=source))
    header = header_at(first, place, keys)
    repeats = [cells for _, cells in header.rows]
    # One flat list holds a million rows in much less time and memory than a list for each.
    width = len(header.titles)
    lines: list[int] = []
    cells: list[str] = []
    for line, row in chain((row for row in first if row[0] > header.line), rows):
        if row in repeats:
            continue
        if len(row) != width:
            if len(row) == 1 and row[0].startswith("#"):
                continue
            if "".join(row[width:]).strip():
                message = f"row {line} has {len(row)} cells, but the header has {width}"
                hint = None if separator in ("\t", None) else f"put quotes around a cell that holds `{separator}`"
                raise SpecError(Diagnostic("csv-row", span(line, width), message, hint, source=source))
            row = row[:width] + [""] * (width - len(row))
        if "".join(row).strip():
            lines.append(line)
            cells += row
    columns = [cells[place::width] for place in range(width)]
    return CsvFile(source, header, columns, lines, _USUAL_MARKS[separator] if separator else None, span)


def _rows(source: Source, separator: str, strict: bool = True) -> Iterator[TextRow]:
    ran_out = False

    def lines() -> Iterator[str]:
        nonlocal ran_out
        yield from io.StringIO(source.text.removeprefix("\ufeff"), newline="")
        ran_out = True

    # A random policy's cell lists every action, and so may be long. The size of the whole file is limited already.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(source.text), 2**31 - 1)))
    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    line = 1
    for row in reader:
        if strict and ran_out:  # only an open quote makes the reader look past the end
            message = f"row {line} has a quote that is never closed"
            raise SpecError(Diagnostic("csv-row", Span(line, 1, line, 2), message, source=source))
        yield line, row
        line = reader.line_num + 1


def _cell_span(source: Source, separator: str, line: int, column: int) -> Span:
    text = source.lines[line - 1] if line <= len(source.lines) else ""
    cell = re.compile(rf'(?:^|{re.escape(separator)})((?:"[^"]*"|[^{re.escape(separator)}])*)')
    found = next(islice(cell.finditer(text), column, None), None)
    start, end = found.span(1) if found else (len(text), len(text))
    return Span(line, start + 1, line, max(end, start + 1) + 1)

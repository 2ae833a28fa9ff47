"""Loads a `table` declaration as a list of rows, or as a map from keys to rows. A row maps headers to cells."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from mdpspec.check.diagnose import static_errors, table_errors
from mdpspec.check.lower.table_columns import Columns, of_one_type
from mdpspec.check.partial_eval.dynamic_select import pool_of
from mdpspec.check.partial_eval.scalars import bounds_of
from mdpspec.check.partial_eval.values import (
    NUMBERS,
    Entries,
    Faulting,
    Pool,
    Row,
    Symbol,
    Symbols,
    Table,
    Value,
    first_faulting,
    is_constant,
    sort_of,
)
from mdpspec.check.unroll_budget import Budget
from mdpspec.diagnostics import Source, SpecError
from mdpspec.support.caching import cached_property
from mdpspec.support.cell_numbers import Unreadable
from mdpspec.support.csv_reader import read_csv
from mdpspec.support.table_file import TableFile
from mdpspec.syntax.ast import spec as declarations

if TYPE_CHECKING:
    from mdpspec.support.worksheet import Worksheet

ReadTable = Callable[[str, str | None], "Source | Worksheet"]  # takes a path and a sheet name, as the spec writes them

_BLANKS = {"", "-", "–", "—"}


class Tables:
    def __init__(self, read: ReadTable, symbols: Symbols, budget: Budget, texts: Iterable[str]) -> None:
        # Notes on why columns that contain numbers were read as symbols. They may explain a type error.
        self.doubts: list[str] = []
        self._read = read
        self._symbols = symbols
        self._budget = budget
        self._spellings = set(texts)  # the spec's own texts, and the keys of the tables that have been loaded

    def load(self, node: declarations.Table, columns_read: Sequence[str]) -> Table:
        """Load a table from its file.

        The header row is found by the names of the keys or, if there are no keys, by the columns that the spec reads.
        """
        try:
            contents = self._read(node.path, node.sheet)
        except OSError as error:
            raise table_errors.unreadable_table(node.path, error, node.span) from None
        read = partial(read_csv, contents) if isinstance(contents, Source) else contents.table
        file: TableFile = read([word.text for word in node.keys] or columns_read, are_keys=bool(node.keys))
        file = file.without_footnotes()
        self._budget.check_size(len(file.lines), node.span)
        key_places = _key_places(node, file)
        sheet_of = partial(FileSheet, node, key_places, self._symbols, self._budget, self.doubts, self._spellings)
        sheet = sheet_of(body := file.without_totals(key_places[0] if key_places else 0))
        if body is not file and len(key_places) == 1:
            sheet.totals[file.columns[key_places[0]][-1]] = sheet_of(file).table
        return sheet.table


class FileSheet:
    """Implements `values.Sheet`."""

    def __init__(
        self,
        node: declarations.Table,
        key_places: list[int],
        symbols: Symbols,
        budget: Budget,
        doubts: list[str],
        spellings: set[str],
        file: TableFile,
    ) -> None:
        self.name = node.name.text
        self.path = node.path
        self.key_names = tuple(word.text for word in node.keys)
        self.header = file.header
        self.usual_mark = file.usual_mark
        self.totals: dict[str, Table] = {}  # Loops skip a row of totals, but looking up its key still finds it.
        self._span = node.span
        self._file = file
        self._symbols = symbols
        self._budget = budget
        self._key_places = key_places
        self._columns = Columns(file, self._key_places, symbols, doubts, spellings)
        spellings.update(self._columns.key_texts)
        keys_and_copies = {*key_places, *(copy for place in key_places for copy in file.copies_of(place))}
        self._data_places = [at for at, title in enumerate(file.header) if title and at not in keys_and_copies]
        self._picked: dict[object, tuple[Entries, Pool]] = {}
        self._keyed: dict[object, Table] = {}
        rows = Pool([Row(self, place) for place in range(len(file.lines))])
        parts = (self._keys([self._columns[place] for place in key_places]), rows) if key_places else (rows, None)
        self.table = Table(parts[0], parts[1], span=node.span, sheet=self)

    def column(self, name: str) -> Pool | None:
        place = self._key_places[self.key_names.index(name)] if name in self.key_names else self._file.find(name)
        return None if place is None else self._columns[place]

    def keyed_for(self, key: Value) -> Table:
        if isinstance(key, Symbol) and key in self.totals:
            return self.totals[key]
        parts = key if type(key) is tuple else (key,)
        if len(parts) != len(self._key_places):
            return self.table
        forms = tuple(map(self._other_form, self._key_places, parts))
        if not any(forms):
            return self.table
        if forms not in self._keyed:
            columns = [self._key_column(*pair) for pair in zip(self._key_places, forms, strict=True)]
            self._keyed[forms] = replace(self.table, keys=self._keys(columns))
        return self._keyed[forms]

    def picked_by(self, key: Value) -> tuple[Entries, Pool]:
        is_symbol = sort_of(key) == "symbol"
        kind = (is_symbol, key if is_constant(key) else bounds_of(key) if is_symbol else None)
        if kind not in self._picked:
            found = self._named_by(self._candidates(key)) if is_symbol else self._numbered
            if not is_symbol and is_constant(key) and key in found:
                found = {key: found[key]}
            # If no header matches, the lookup fails among all the headings, and its message says why.
            found = found or self._headings
            starts = Pool([at * len(self._file.lines) for at in range(len(found))])
            self._picked[kind] = Entries(Pool(list(found)), starts, span=self._span), self._joined([*found.values()])
        return self._picked[kind]

    @cached_property
    def rows(self) -> Pool:
        headings, places = list(self._headings), list(self._headings.values())
        cells, height = self._joined(places).items, len(self._file.lines)
        texts, is_unsaved = [self._file.columns[place] for place in places], self._file.is_unsaved
        rows = []
        for row in range(height):
            filled = [
                at for at, column in enumerate(texts) if column[row] not in _BLANKS or is_unsaved(row, places[at])
            ]
            keys, values = [headings[at] for at in filled], [cells[at * height + row] for at in filled]
            rows.append(Entries(Pool(keys), Pool(values), span=self._span))
        return Pool(rows)

    def _keys(self, columns: Sequence[Pool]) -> Pool:
        for cells in columns:
            if Faulting in cells.types:
                raise static_errors.faulty(first_faulting(*cells.items))
        keys = Pool(list(zip(*(cells.items for cells in columns), strict=True)) if columns[1:] else columns[0].items)
        if (row := keys.first_repeat) is not None:
            key = keys.items[row]
            raise table_errors.duplicate_key(self._file, key, row, keys.places[key], self._key_places[0])
        return keys

    def _other_form(self, place: int, sought: Value) -> str | None:
        """Return "numbers" or "symbols" if a key column must be converted to match `sought`, and otherwise None.

        A column of numbers may be searched with symbols that spell those numbers. It may also be searched with numbers
        even if it was read as symbols.
        """
        if place not in self._columns.numeric_keys or type(sought) is Faulting:
            return None
        if Symbol in self._columns[place].types:
            return "numbers" if sort_of(sought) in NUMBERS else None
        if sort_of(sought) != "symbol":
            return None
        return "symbols" if any(text in self._symbols for text in self._file.columns[place]) else None

    def _key_column(self, place: int, form: str | None) -> Pool:
        if form == "symbols":
            return Pool(self._columns.as_symbols(place))
        return self._columns.numeric_keys[place] if form else self._columns[place]

    def _candidates(self, symbol: Value) -> Sequence[Symbol]:
        """List every symbol that a value may turn out to be."""
        if isinstance(symbol, Symbol):
            return [symbol]
        low, high = bounds_of(symbol)
        return self._symbols.coded[max(int(low), 0) : int(high) + 1]

    def _named_by(self, symbols: Sequence[Symbol]) -> dict[Value, int]:
        places = {symbol: self._file.find(symbol, as_value=True) for symbol in symbols}
        return {symbol: place for symbol, place in places.items() if place is not None}

    @cached_property
    def _numbered(self) -> dict[Value, int]:
        """A map from each header that is a number to the index of its column."""
        if any(self._file.heading.groups):
            return {}  # A number alone does not say which group of columns it belongs to.
        numbers = self._file.as_numbers([self._file.heading.titles[place] for place in self._data_places])
        pairs = zip(of_one_type(numbers, is_key=True), self._data_places, strict=True)
        numbered: dict[Value, int] = {}
        for number, place in pairs:
            if type(number) is not Unreadable and numbered.setdefault(number, place) != place:
                return {}  # Headers such as 1.1 and 1.10 are the same number, and differ only as text.
        return numbered

    @cached_property
    def _headings(self) -> dict[Value, int]:
        """A map from the header of each column that is not a key to the index of that column.

        The headers are either all numbers or all symbols. A symbol that matches a key takes that key's spelling.
        """
        titles = [self.header[place] for place in self._data_places]
        key_texts = self._columns.key_texts
        if len(self._numbered) == len(titles) and key_texts.isdisjoint(titles):
            return self._numbered
        as_key = {text.casefold(): text for text in sorted(key_texts.difference(titles))}
        headings: dict[Value, int] = {}
        for title, place in zip(titles, self._data_places, strict=True):
            self._file.find(title)  # refuses a header that is repeated
            spelling = title if title in key_texts else as_key.pop(title.casefold(), title)
            headings[self._symbols[spelling]] = place
        return headings

    def _joined(self, places: Sequence[int]) -> Pool:
        """Concatenate columns into a pool with one type.

        If any column holds numbers, the cells of a column of symbols fault when they are used.
        """
        if len(places) == 1:
            return self._columns[places[0]]
        self._budget.check_size(len(places) * len(self._file.lines), self._span)
        has_numbers = any(self._columns[place].sort in NUMBERS for place in places)
        cells: list[Value] = []
        for place in places:
            if has_numbers and self._columns[place].sort == "symbol":
                cells += [
                    Faulting(self._file.unreadable(row, place, Unreadable())) for row in range(len(self._file.lines))
                ]
            else:
                cells += self._columns[place].items
        return pool_of(cells)


def _key_places(node: declarations.Table, file: TableFile) -> list[int]:
    places = [file.find_key(word.text) for word in node.keys]
    if places and places[0] is None:
        places[0] = file.unnamed_first
    if missing := [word for word, place in zip(node.keys, places, strict=True) if place is None]:
        raise SpecError(
            *(static_errors.no_such_column(node.path, each.text, file.header, each.span) for each in missing)
        )
    return [place for place in places if place is not None]

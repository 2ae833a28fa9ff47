"""Columns of a result, and their text as CSV or JSON, made without a Python loop over rows.

Each distinct label is worded once, and pydantic's serializer writes the numbers.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from pydantic_core import to_json

from mdpspec.support.spreadsheet_quoting import as_text

BATCH = 1 << 16  # rows
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]|^\s|\s$')


@dataclass(frozen=True, eq=False)
class Column:
    """A column of numbers, or of indices into `labels`. NaN is an empty cell.

    A label is a text, a Boolean, a list, a map or `None`.
    """

    values: np.ndarray
    labels: Sequence[Any] | None = None
    empty: np.ndarray | None = None  # where the cell is empty, whatever its value
    errors: np.ndarray | float = 0.0  # The error bounds limit the digits that are printed for a person.

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray | slice) -> Column:
        empty = None if self.empty is None else self.empty[rows]
        errors = self.errors[rows] if isinstance(self.errors, np.ndarray) else self.errors
        return Column(self.values[rows], self.labels, empty, errors)

    def array(self) -> np.ndarray:
        return self.values if self.labels is None else _objects(self.labels)[self.values]


Table = Mapping[str, Column]
Cells = Callable[[slice], Any]  # the bytes of some rows


def csv_chunks(tables: Iterable[Table], marked: bool = False) -> Iterator[bytes]:
    """Yield the CSV of tables that have the same columns.

    `marked` adds the byte order mark that Excel needs for UTF-8.
    """
    for number, table in enumerate(tables):
        if number == 0:
            yield (",".join(map(_csv_label, table)) + "\n").encode("utf-8-sig" if marked else "utf-8")
        ends = [","] * (len(table) - 1) + ["\n"]
        pairs = zip(table.values(), ends, strict=True)
        yield from _lines([part for column, end in pairs for part in _parts(column, "", end, _csv_label)], table)


def json_chunks(pages: Iterable[Mapping[str, Column | Table]]) -> Iterator[bytes]:
    """Yield the JSON of a list of objects, one to a line. A nested table gives a nested object."""
    lines = chain.from_iterable(map(_json_lines, pages))
    yield b"[" + next(lines, b"").removeprefix(b",")
    yield from lines
    yield b"\n]"


def _json_lines(rows: Mapping[str, Column | Table]) -> Iterator[bytes]:
    parts: list[Cells] = []
    columns, text = {}, ",\n  {"
    for name, entry in rows.items():
        inner = {name: entry} if isinstance(entry, Column) else entry
        text += "" if isinstance(entry, Column) else f"{json.dumps(name)}: {{"
        for key, column in inner.items():
            parts += _parts(column, f"{text}{json.dumps(key)}: ", "", json.dumps)
            columns[key], text = column, ", "
        text = text if isinstance(entry, Column) else text.removesuffix(", ") + "}, "
    closing = (text.removesuffix(", ") + "}").encode()
    return _lines([*parts, lambda _: closing], columns)


def _lines(parts: Sequence[Cells], table: Table) -> Iterator[bytes]:
    count = len(next(iter(table.values())))
    for first in range(0, count, BATCH):
        rows = slice(first, min(first + BATCH, count))
        pieces = [b""] * (len(parts) * (rows.stop - first))
        for place, part in enumerate(parts):
            cells = part(rows)
            pieces[place :: len(parts)] = [cells] * (rows.stop - first) if isinstance(cells, bytes) else cells
        yield b"".join(pieces)


def _parts(column: Column, before: str, after: str, word: Callable[[Any], str]) -> list[Cells]:
    """Return the pieces that write each cell of a column between the texts `before` and `after`."""
    column = _labelled(column)
    if column.labels is None:
        head, tail = before.encode(), after.encode()
        numbers: Cells = lambda rows: _numbers(column[rows], word)  # noqa: E731
        return [lambda _: head, numbers] if before else [numbers, lambda _: tail]
    texts = _objects([f"{before}{word(label)}{after}".encode() for label in (*column.labels, None)])
    places = column.values if column.empty is None else np.where(column.empty, -1, column.values.astype(np.int64))
    return [lambda rows: texts[places[rows]].tolist()]


def _labelled(column: Column) -> Column:
    """Turn integers of a narrow range into labels, which are quicker to write."""
    if column.labels is None and column.values.dtype.kind == "i" and len(column):
        low, high = int(column.values.min()), int(column.values.max())
        if high - low < len(column) // 8:
            return Column(column.values - low, range(low, high + 1), column.empty)
    return column


def _numbers(column: Column, word: Callable[[Any], str]) -> list[bytes]:
    values = column.values + 0  # -0.0 becomes 0.0
    cells = to_json(values.tolist())[1:-1].split(b",")
    empty = np.isnan(values) if column.empty is None else column.empty
    if np.isfinite(values).all() and not empty.any():
        return cells
    patched = _objects(cells)
    quote = b'"' if word is json.dumps else b""
    patched[values == np.inf], patched[values == -np.inf] = quote + b"inf" + quote, quote + b"-inf" + quote
    patched[empty] = word(None).encode()
    return patched.tolist()


def _csv_label(label: Any) -> str:
    if not isinstance(label, str | list):
        return "" if label is None else json.dumps(label)
    text = as_text(label if isinstance(label, str) else " | ".join(label))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _objects(items: Sequence[Any]) -> np.ndarray:
    return np.fromiter(items, object, len(items))

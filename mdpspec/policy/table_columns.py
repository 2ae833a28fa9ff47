"""Reads the columns of a table as the values of a model's variables, for policy files and for the data of `fit`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mdpspec.diagnostics import SpecError
from mdpspec.results.state_names import TRUTHS
from mdpspec.results.stored_model import StoredModel
from mdpspec.support.accents import composed
from mdpspec.support.cell_numbers import Unreadable
from mdpspec.support.csv_reader import CsvFile
from mdpspec.support.spreadsheet_quoting import as_text
from mdpspec.support.table_file import TableFile
from mdpspec.support.wording import suggest
from mdpspec.tensors.graph import Offsets
from mdpspec.tensors.names import Variable


def distinct_cells(file: TableFile, column: int) -> tuple[Offsets, list[str]]:
    """Return each row's index among the distinct texts of a column, and those texts.

    The cells of a CSV file keep their spaces.
    """
    cells = file.written[column] if isinstance(file, CsvFile) else file.columns[column]
    places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    return np.fromiter(map(places.__getitem__, cells), np.int64, len(cells)), list(places)


def scalars_of(model: StoredModel, file: TableFile, column: int, variable: Variable) -> np.ndarray:
    if variable.kind == "int":
        return integers_of(file, column)
    if variable.kind == "real":
        return np.array(numbers_of(file, column), float)
    codes, cells = distinct_cells(file, column)
    known: Mapping[str, int] = {**TRUTHS, "yes": 1, "no": 0}
    if variable.kind == "bool":
        scalars = [known.get(cell.strip().lower()) for cell in cells]
    else:
        known = {model.compiled.states.symbols[int(symbol)]: int(symbol) for symbol in variable.domain}
        scalars = _symbols(cells, known)
    if None in scalars:
        cell = cells[scalars.index(None)]
        row, message = int(np.argmax(codes == scalars.index(None))), f"`{variable.name}` is never `{cell.strip()}`"
        raise SpecError(file.mistake("policy-bad-state", row, column, message, suggest(cell.strip(), known)))
    return np.array(scalars, np.int64)[codes]


def _symbols(cells: Sequence[str], known: Mapping[str, int]) -> list[int | None]:
    """Return the symbol that each cell names, or None.

    A cell may be spelt as `solve` writes it or as the spec does. Failing that, differences in spaces and line breaks
    are ignored.
    """
    exact = {**known, **{as_text(text): symbol for text, symbol in known.items()}}
    loose: dict[str, int | None] = {}
    for text, symbol in exact.items():
        spelling = composed(" ".join(text.split()))
        loose[spelling] = symbol if loose.get(spelling, symbol) == symbol else None
    return [exact.get(cell, loose.get(" ".join(cell.split()))) for cell in cells]


def numbers_of(file: TableFile, column: int) -> list[Any]:
    numbers = file.numbers(column)
    for number in dict.fromkeys(numbers):
        if isinstance(number, Unreadable):
            raise SpecError(file.unreadable(numbers.index(number), column, number))
    return numbers


def integers_of(file: TableFile, column: int) -> Offsets:
    numbers = numbers_of(file, column)
    for number in dict.fromkeys(numbers):
        if number % 1 or not -(2**63) <= number < 2**63:
            message = f"{number} is not an integer of 64 bits"
            raise SpecError(file.mistake("policy-bad-state", numbers.index(number), column, message))
    return np.fromiter(numbers, np.int64, len(numbers))
